"""The summary that is printed when the client has ended."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from rich.console import Console
from rich.text import Text

from bili_addon.activity import SIDE_REQUEST
from bili_addon.lane import Lane
from bili_addon.reports.wording import NEEDS_COMPACTION, counted, one_line
from bili_addon.transport.addresses import is_loopback
from bili_launcher.environment import users_no_proxy

SHOWN = 5


def print_summary(lane: Lane, stats: Mapping[str, Any] | None, restarts: int) -> None:
    """`stats` is the last proxy process's `/__bili/stats`, or None if it did not answer."""
    console = Console(stderr=True, soft_wrap=True)
    for line in _lines(lane, stats, restarts):
        console.print(Text("bili: ", "dim") + line)


def _lines(lane: Lane, stats: Mapping[str, Any] | None, restarts: int) -> Iterator[Text]:
    if stats is None:
        yield Text("the proxy did not answer; `bili doctor` may say why", "red")
        return
    if restarts:
        yield Text(f"the proxy was restarted {counted(restarts, 'time')}", "yellow")
    if (sums := stats.get("totals")) and sums["calls"]:
        # The ledger's figures are the whole launch's, across restarts.
        figures = f"{counted(sums['calls'], 'model call')}, {counted(sums['folds'], 'fold')}, {sums['input']}; "
        yield Text.assemble(figures, (sums["saving"], "green" if sums["savedPct"] >= 0 else "yellow"), ", estimated")
        if any(session["needsCompaction"] for session in stats["sessions"]):
            yield Text(NEEDS_COMPACTION, "yellow")
    elif calls := stats["modelCalls"]:
        yield Text(counted(calls, "model call") + (" since then" if restarts else ""))
    elif not restarts:
        yield from _nothing_seen(lane, stats)
    passes = dict(stats["passedThrough"])
    if stats["modelCalls"] > sum(passes.values()):
        passes.pop(SIDE_REQUEST, None)  # A title beside a managed conversation is nothing to worry about.
    for reason, count in islice(passes.items(), SHOWN):
        yield Text(f"{counted(count, 'call')} passed through unfolded: {one_line(reason)}", "yellow")
    for warning in stats["warnings"][:SHOWN]:
        yield Text(one_line(warning), "yellow")


def _nothing_seen(lane: Lane, stats: Mapping[str, Any]) -> Iterator[Text]:
    yield Text(f"no model call was seen from {lane.client}, so nothing was folded", "yellow")
    if hosts := stats["blindTunnels"]:
        yield Text(f"tunnelled unread: {_listed(hosts)}; if the model is at one of these, add --mitm-domain HOST")
    if paths := stats["unrecognizedPaths"]:
        yield Text(f"not recognised as model calls: {_listed(paths)}")
    if any(map(is_loopback, users_no_proxy())):
        yield Text("NO_PROXY names loopback, which hides a local model server unless the client's settings name it")


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - SHOWN} more" if len(names) > SHOWN else ""
    return one_line(", ".join(names[:SHOWN])) + more
