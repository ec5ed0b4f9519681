"""The summary that is printed when the client has ended: what happened, and how to go on."""

import shlex
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from rich.console import Console
from rich.text import Text

from bili_addon import dialects
from bili_addon.accounting.spend_limit import FINISHING, REFUSING
from bili_addon.activity import SIDE_REQUEST
from bili_addon.lane import Lane
from bili_addon.reports.wording import counted, one_line, printable
from bili_addon.transport.addresses import is_loopback
from bili_launcher import shims
from bili_launcher.environment import users_no_proxy
from bili_launcher.keeping import Ending

type Stats = Mapping[str, Any]

SHOWN = 5


def print_summary(lane: Lane, stats: Stats | None, ending: Ending, launch_words: Sequence[str]) -> None:
    """Print it on stderr.

    `stats` is the last proxy process's `/__bili/stats`, or None if it did not answer. `launch_words` are the flags and
    the client's name with which `bili-launch` would start the same way again.
    """
    if stats is None:
        lines = [Text("the proxy did not answer; `bili doctor` may say why", "red")]
    else:
        lines = [*_figures(lane, stats, ending), *_troubles(stats, ending), *_way_back(lane, stats, launch_words)]
    console = Console(stderr=True, soft_wrap=True)
    for line in (*lines, *_still_serving(lane, ending)):
        console.print(Text("bili: ", "dim") + line)


def _figures(lane: Lane, stats: Stats, ending: Ending) -> Iterator[Text]:
    """The calls, folds and saving. The ledger's figures are the whole launch's, across restarts."""
    if (sums := stats.get("totals")) and sums["calls"]:
        counts = f"{counted(sums['calls'], 'model call')}, {counted(sums['folds'], 'fold')}; "
        yield Text.assemble(counts, (sums["headline"], "green" if sums["savedPct"] >= 0 else "yellow"))
    elif calls := stats["modelCalls"]:
        yield Text(counted(calls, "model call") + (" since the proxy's last restart" if ending.restarts else ""))
    elif ending.survivors:
        yield Text(f"no model call has been seen from {lane.client} yet")
    elif not ending.restarts:
        yield from _nothing_seen(lane, stats)


def _nothing_seen(lane: Lane, stats: Stats) -> Iterator[Text]:
    """That no model call came, and the likely reasons."""
    yield Text(f"no model call was seen from {lane.client}, so nothing was folded", "yellow")
    if hosts := stats["blindTunnels"]:
        yield Text(f"tunnelled unread: {_listed(hosts)}; if the model is at one of these, add --mitm-domain HOST")
    if paths := stats["unrecognizedPaths"]:
        yield Text(f"not recognised as model calls: {_listed(paths)}")
    if any(map(is_loopback, users_no_proxy())):
        yield Text("NO_PROXY names loopback, which hides a local model server unless the client's settings name it")


def _troubles(stats: Stats, ending: Ending) -> Iterator[Text]:
    """Restarts, calls that were not folded, what was done about refusals, and the proxy's warnings."""
    if ending.restarts:
        yield Text(f"the proxy was restarted {counted(ending.restarts, 'time')}; the log says why", "yellow")
    passes = dict(stats["passedThrough"])
    if stats["modelCalls"] > sum(passes.values()):
        passes.pop(SIDE_REQUEST, None)  # A title beside a managed conversation is nothing to worry about.
    for reason, count in islice(passes.items(), SHOWN):
        yield Text(f"{counted(count, 'call')} passed through unfolded: {one_line(reason)}", "yellow")
    fallbacks = [each["fallback"] for each in stats.get("sessions", ()) if each.get("fallback")]
    about_spending = (REFUSING, FINISHING)
    # A fallback that still holds is worded as its warning was, and adds when folding is tried again.
    warnings = [each for each in stats["warnings"] if not any(fallback.startswith(each) for fallback in fallbacks)]
    others = dict.fromkeys(remark for remark in (*fallbacks, *warnings) if remark not in about_spending)
    # Why the launch stopped comes last, beside the command that resumes it, and is never crowded out.
    stopped = [remark for remark in about_spending if remark in stats["warnings"]][:1]
    for remark in (*islice(others, SHOWN), *stopped):
        yield Text(one_line(remark), "yellow")


def _way_back(lane: Lane, stats: Stats, launch_words: Sequence[str]) -> Iterator[Text]:
    """How to resume through bili. The client has just printed its own command, which would go round us."""
    mains = [each for each in stats.get("sessions", ()) if not each.get("parent")]
    if not mains or not lane.client:
        return
    main = max(mains, key=lambda each: each["lastSeen"])
    has_shim = lane.client in shims.installed()
    arguments = dialects.named(lane.client).resume_arguments(main.get("clientSession", ""))
    # With a shim, the client's own command comes here too, unless it would lack this launch's flags.
    if arguments and (not has_shim or len(launch_words) > 1):
        yield Text.assemble("to resume with bili: ", (_as_typed(["bili-launch", *launch_words, *arguments]), "bold"))
    if main["needsCompaction"] and not has_shim:
        yield Text(
            f"this history no longer fits the model without bili, so a plain `{lane.client}` cannot resume it. "
            f"`bili plugin install {lane.client}` sends the plain command through bili; "
            "to leave bili instead, first run /compact through it",
            "yellow",
        )


def _still_serving(lane: Lane, ending: Ending) -> Iterator[Text]:
    """That the lane goes on, and for whom."""
    if ending.survivors:
        names = _listed(name if count == 1 else f"{name} ×{count}" for name, count in Counter(ending.survivors).items())
        yield Text(
            f"the lane goes on serving what {lane.client} left running in the background ({names}), "
            "and stops when the last of that has ended; `bili lanes` shows it"
        )


def _as_typed(words: list[str]) -> str:
    """A command line for the user's shell."""
    return printable(subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words))


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - SHOWN} more" if len(names) > SHOWN else ""
    return one_line(", ".join(names[:SHOWN])) + more
