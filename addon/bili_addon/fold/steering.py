"""Notices that keep a long task on course. Each is added to the newest turn, so it disturbs no cache."""

from dataclasses import dataclass, replace

from bili_addon.fold.actions import Verb
from bili_addon.fold.history import Exchange, History, Kind
from bili_addon.fold.meter import NoticeRecord
from bili_addon.fold.prompts import FROM_US
from bili_addon.fold.stubs import clip
from bili_addon.fold.view import View

RESTATE_EVERY = 12  # calls
_REPEATS, _TRIED = 3, 5
_WAITING = ("sleep", "wait", "poll", "watch", "status", "output", "tail", "logs", "stdin", "read_bash", "ps ", "curl")


@dataclass(frozen=True)
class Loop:
    call: str
    notice: str  # empty once the model has been told


def with_rules(
    history: History, view: View, record: NoticeRecord, rules: tuple[str, ...], folded: bool
) -> tuple[View, NoticeRecord]:
    """State the pinned rules when they change, after a fold, and every few calls."""
    last = len(history) - 1
    due = rules != view.rules or (rules and (folded or last - record.rules_at >= RESTATE_EVERY))
    if not due or not history[last].accepts_text:
        return view, record
    withdrawn = [rule for rule in view.rules if rule not in rules]
    lines = ["[Rules pinned by the user. They hold until withdrawn. Follow them without remarking on this notice.]"]
    notice = "\n".join((lines if rules else []) + [f"- {rule}" for rule in rules])
    if withdrawn:
        notice += "\n[The user has withdrawn these rules:]\n" + "\n".join(f"- {rule}" for rule in withdrawn)
    if folded and last:
        view = _without_stale_rules(view, lines[0], rules)
    if notice.strip() not in view.patch(last).notices:
        view = view.with_notice(last, notice.strip())
    return replace(view, rules=rules), replace(record, rules_at=last)


def with_checkpoint(history: History, view: View, checkpoint: str) -> View:
    last = len(history) - 1
    notice = f"{FROM_US} Your checkpoint of a few steps ago:]\n{checkpoint}"
    return replace(view.with_notice(last, notice) if history[last].accepts_text else view, checkpoint=checkpoint)


def loop(history: History) -> Loop | None:
    """The same calls with the same results, and nothing else in between."""
    last = len(history) - 1
    if last < _REPEATS or not (exchanges := history[last].exchanges) or not history[last].accepts_text:
        return None
    run = range(last - _REPEATS + 1, last + 1)
    if any(not _same(history[turn].exchanges, exchanges) or history[turn].of(Kind.SAID) for turn in run):
        return None
    if any(map(_is_waiting, exchanges)):
        return None
    call = _described(exchanges[0])
    if _same(history[run.start - 1].exchanges, exchanges) and not history[run.start - 1].of(Kind.SAID):
        return Loop(call, "")
    earlier = (
        exchange for turn in range(max(1, run.start - _TRIED), run.start) for exchange in history[turn].exchanges
    )
    tried = "".join(f"\n- {_described(exchange)} -> {clip(exchange.result.text, 80)}" for exchange in earlier)
    notice = (
        f"{FROM_US} You have made the call `{call}` {_REPEATS} times in a row and got the same result each time. "
        f"Repeating it will not change that: try another way, or tell the user what blocks you.]"
    )
    return Loop(call, notice + (f"\nTried before that:{tried}" if tried else ""))


def _without_stale_rules(view: View, title: str, rules: tuple[str, ...]) -> View:
    """The opening outlives every fold, and must not go on stating a rule after the word of its withdrawal has left."""
    opening = view.patch(0)
    current = "\n".join([title, *(f"- {rule}" for rule in rules)])
    notices = tuple(notice for notice in opening.notices if not notice.startswith(title)) + (
        (current,) if rules else ()
    )
    return view if notices == opening.notices else view.with_patch(0, replace(opening, notices=notices))


def _same(one: list[Exchange], other: list[Exchange]) -> bool:
    return [(e.call.content, e.result.text) for e in one] == [(e.call.content, e.result.text) for e in other]


def _is_waiting(exchange: Exchange) -> bool:
    words = f"{exchange.call.tool} {exchange.action.subject[:200] if exchange.action.verb is Verb.RUN else ''}".lower()
    return not exchange.result.failed and any(word in words for word in _WAITING)


def _described(exchange: Exchange) -> str:
    return f"{exchange.call.tool} {clip(exchange.action.locator, 100)}".strip()
