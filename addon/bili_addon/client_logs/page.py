"""An estimate for people to read: the totals, a plot by the length of sessions, and the small print."""

import time
from bisect import bisect_right
from collections.abc import Iterator
from itertools import groupby

from rich.console import Group, RenderableType
from rich.text import Text

from bili_addon.accounting.dormant_tools import IDLE_CALLS
from bili_addon.client_logs.replay import RECALL_TOKENS
from bili_addon.client_logs.totals import ABOUT_THE_SAME, Costs, Estimate, SessionCosts, together
from bili_addon.fold.stubs import clip
from bili_addon.reports.layout import Cell, line, table
from bili_addon.reports.wording import counted, dollars, tokens

_LENGTHS = (1, 10, 25, 50, 100, 200, 400)  # calls, at which each row of the plot begins
_BAR_WIDTH = 30
_LONGEST_TITLE = 40
_SHORT_ID = 8


def page(estimate: Estimate, most_listed: int) -> RenderableType:
    total = estimate.total
    verdict = (
        f"{dollars(abs(total.saved_usd))} ({abs(total.saved_share):.0%}) {'more' if total.saved_usd < 0 else 'less'}"
    )
    amounts: list[list[Cell]] = [
        ["As logged", dollars(total.logged_usd), f"{tokens(total.logged_input_tokens)} input tokens", ""],
        [
            "Through bili",
            dollars(total.bili_usd),
            f"{tokens(total.bili_input_tokens)} input tokens",
            line(verdict, "bold"),
        ],
    ]
    gaining, losing = estimate.gaining, estimate.losing
    same = total.sessions - gaining - losing
    return Group(
        line(f"{counted(total.sessions, 'session')}, {counted(total.calls, 'call')}, at list prices", "bold"),
        table(["", ">", ">", ""], amounts),
        line(f"Sessions that gain: {gaining:,}. Within {ABOUT_THE_SAME:.0%}: {same:,}. That lose: {losing:,}."),
        line(""),
        _plot(estimate.sessions),
        line(""),
        *_listing(estimate.sessions, most_listed),
        line("What this assumes", "bold"),
        table(["", "…"], (["-", sentence] for sentence in estimate.assumptions)),
    )


def _plot(sessions: list[SessionCosts]) -> RenderableType:
    """A bar for the sessions of each length: their cost through bili, and then what they would save."""
    by_length = sorted((session.costs for session in sessions), key=_row)
    rows = {row: together(list(costs)) for row, costs in groupby(by_length, key=_row)}
    top = max(max(costs.logged_usd, costs.bili_usd) for costs in rows.values())
    cells = ([_lengths(row), f"{costs.sessions:,}", *_amounts(costs), _bar(costs, top)] for row, costs in rows.items())
    return table(["Calls", ">Sessions", ">Logged", ">With bili", ">Saved", "█ with bili  ░ saved  ▒ lost"], cells)


def _row(costs: Costs) -> int:
    return bisect_right(_LENGTHS, costs.calls) - 1


def _lengths(row: int) -> str:
    return f"{_LENGTHS[row]}–{_LENGTHS[row + 1] - 1}" if row + 1 < len(_LENGTHS) else f"{_LENGTHS[row]}+"


def _amounts(costs: Costs) -> list[Cell]:
    return [dollars(costs.logged_usd), dollars(costs.bili_usd), f"{round(100 * costs.saved_share)}%"]


def _bar(costs: Costs, top: float) -> Text:
    logged, ours = (round(_BAR_WIDTH * usd / (top or 1)) for usd in (costs.logged_usd, costs.bili_usd))
    return Text.assemble("█" * min(logged, ours), ("░" * (logged - ours), "green"), ("▒" * (ours - logged), "red"))


def _listing(sessions: list[SessionCosts], most: int) -> Iterator[RenderableType]:
    """The sessions whose bill changes most, be it for better or for worse."""
    shown = {session.id for session in sorted(sessions, key=lambda each: -abs(each.costs.saved_usd))[:most]}
    if not shown:
        return
    rows = (
        [
            session.id[:_SHORT_ID],
            time.strftime("%Y-%m-%d", time.localtime(session.started_at)),
            f"{session.costs.calls:,}",
            *_amounts(session.costs),
            clip(f"{session.client}: {session.title}", _LONGEST_TITLE),
        ]
        for session in sessions
        if session.id in shown
    )
    yield table(["Session", "Began", ">Calls", ">Logged", ">With bili", ">Saved", "…"], rows)
    if len(shown) < len(sessions):
        yield line(f"and {len(sessions) - len(shown):,} more; `-n N` lists N", "dim")
    yield line("")


def assumptions(estimate: Estimate) -> list[str]:
    """What the estimate takes for granted, and what these logs lack."""
    sentences = [
        "Today's list prices apply. On a subscription the share saved says more than the dollars do.",
        "The model would have made the same calls, and the cache would have missed wherever it did.",
        "Each summary is as long as bili asks, no task is reported as finished, and after each fold the model "
        f"spends one more round on recalling {RECALL_TOKENS:,} tokens.",
        "The client does not compact by itself where bili's prompt is clearly smaller.",
        "Logs lack the system prompt's size, which is taken from the first call, and some calls: for titles, "
        "and Claude Code's for compactions.",
        _on_dormant_tools(estimate),
    ]
    if estimate.estimated_outputs:
        calls = counted(estimate.estimated_outputs, "call")
        sentences.append(f"For {calls} the log has no final count of output, so it is estimated from the text.")
    if estimate.unreplayed_calls:
        calls = counted(estimate.unreplayed_calls, "call")
        sentences.append(f"Not replayed, such as those that were rewound: {calls}.")
    if unpriced := estimate.unpriced_calls:
        sentences.append(
            f"Left out, with no known price: {counted(sum(unpriced.values()), 'call')} to {', '.join(unpriced)}."
        )
    if check := estimate.model_check:
        sentences.append(
            f"On these logs, the model of the client alone behind bili's own reports is off by "
            f"{check.cache_reads_error:+.1%} in cache reads, {check.cache_writes_error:+.1%} in writes and "
            f"{check.input_usd_error:+.1%} in the price of input ({check.median_session_error:.1%} for the median "
            "session). The figures above use the logged usage instead."
        )
    return sentences


def _on_dormant_tools(estimate: Estimate) -> str:
    lacking = estimate.total.sessions - estimate.sessions_with_tool_definitions
    if lacking == estimate.total.sessions:
        return "These logs lack tool definitions, so what dormant tools would save is not counted."
    return (
        f"Large tools that none of these logs ever calls are dormant, as after `bili import`, once a client has made "
        f"{IDLE_CALLS} calls. That counts in {counted(estimate.sessions_with_dormant_tools, 'session')}; "
        f"{lacking:,} lack tool definitions."
    )
