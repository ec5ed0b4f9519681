"""Notices that keep a long task on course. Each is added to the newest turn, so it disturbs no cache."""

from collections.abc import Sequence
from dataclasses import replace

from bili_addon.fold.history import History, byte_size
from bili_addon.fold.meter import NoticeRecord
from bili_addon.fold.prompts import FROM_US
from bili_addon.fold.units import Allowance, Bytes
from bili_addon.fold.view import View

_RESTATED = Bytes(4000)  # of the rules that the user stated; pins have no limit
_PINNED = "[Rules pinned by the user. They hold until withdrawn. Follow them without remarking on this notice.]"
_STATED = "[Rules that the user gave earlier, word for word. Follow them without remarking on this notice.]"
_WITHDRAWN = "[The user has withdrawn these rules:]"


def with_rules(
    history: History, view: View, record: NoticeRecord, pins: tuple[str, ...], folded: bool, every: int
) -> tuple[View, NoticeRecord]:
    """State the pins and the user's lasting rules when they change, after a fold, and after `every` calls."""
    last = len(history) - 1
    stated = tuple(rule.text for rule in view.standing if rule.text not in pins)
    rules = pins + stated
    is_time = folded or last - record.rules_at >= every
    due = rules != view.rules or (rules and is_time)
    if not due or not history[last].accepts_text:
        return view, record
    withdrawn = [rule for rule in view.rules if rule not in rules]
    notice = "\n".join([*_listed(_PINNED, pins), *_listed(_STATED, _newest(stated)), *_listed(_WITHDRAWN, withdrawn)])
    if folded and last:
        view = _with_current_pins_in_opening(_without_restatements(view), pins)
    if notice not in view.patch(last).notices:
        view = view.with_notice(last, notice)
    return replace(view, rules=rules), replace(record, rules_at=last)


def with_checkpoint(history: History, view: View, checkpoint: str) -> View:
    """The view with a new checkpoint, which is also shown in the newest turn if that can take text."""
    last = len(history) - 1
    if history[last].accepts_text:
        view = view.with_notice(last, f"{FROM_US} Your checkpoint of a few steps ago:]\n{checkpoint}")
    return replace(view, checkpoint=checkpoint)


def _newest(rules: tuple[str, ...]) -> list[str]:
    """As many of the newest rules as are worth repeating so often. The head of the view states the others too."""
    allowance = Allowance(_RESTATED)
    return [rule for rule in reversed(rules) if allowance.take(byte_size(rule))][::-1]


def _listed(title: str, rules: Sequence[str]) -> list[str]:
    return [title, *(f"- {rule}" for rule in rules)] if rules else []


def _without_restatements(view: View) -> View:
    """The view without the lists of rules in its later turns. They may be out of date, and at a fold this is free."""
    for turn, patch in view.patches.items():
        notices = tuple(each for each in patch.notices if _WITHDRAWN in each or not each.startswith((_PINNED, _STATED)))
        if turn and notices != patch.notices:
            view = view.with_patch(turn, replace(patch, notices=notices))
    return view


def _with_current_pins_in_opening(view: View, pins: tuple[str, ...]) -> View:
    """Bring the opening's notice up to date. It outlives every fold, and the word of a rule's withdrawal does not."""
    opening = view.patch(0)
    notices = tuple(notice for notice in opening.notices if not notice.startswith((_PINNED, _STATED)))
    if pins:
        notices += ("\n".join(_listed(_PINNED, pins)),)
    return view if notices == opening.notices else view.with_patch(0, replace(opening, notices=notices))
