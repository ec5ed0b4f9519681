"""The simpler forms of a request, and how long a conversation keeps to the one that worked.

Some of what we believe about providers is wrong. When one refuses a request that we changed and we do not know why,
`recovery.py` tries these forms in turn. Each is an ordinary state with a simpler view, so it is sent, billed, stored
and shown like any other. Once one is accepted, nothing new is tried for a while: twice as long after each refusal.
"""

from dataclasses import replace
from enum import StrEnum
from typing import Any

from bili_addon.call.context import CallState
from bili_addon.fold.meter import FallbackRecord, SummarySchedule
from bili_addon.fold.view import TurnPatch, View
from bili_addon.store.ledger import Cause

_FIRST_PAUSE, _LONGEST_PAUSE = 8, 512  # calls


class Form(StrEnum):
    """The values are stored."""

    WITH_THINKING = "thinking"
    PLAIN = "plain"
    LAST_ACCEPTED = "accepted"
    SMALLER = "smaller"
    AS_SENT = "as sent"
    WITHOUT_TOOLS = "no tools"


_WHAT_WORKED = {
    Form.WITH_THINKING: "with the model's thinking kept",
    Form.PLAIN: "with all tools declared in full, and without bili's cache marks",
    Form.LAST_ACCEPTED: "without bili's newest changes",
    Form.SMALLER: "once it was made smaller",
    Form.AS_SENT: "as the client wrote it",
    Form.WITHOUT_TOOLS: "without bili's tools",
}


def has_news(refused: CallState) -> bool:
    """Whether we did something to this request that we did not do to the previous one."""
    return refused.view != refused.context.earlier.view or bool(refused.output_limit)


def unchanged(refused: CallState) -> CallState | None:
    """The same request once more, if its view has been accepted before. One passing error must not cost its folds."""
    view = refused.view
    was_accepted = refused.context.earlier.meter.turns and not has_news(refused)
    return refused if was_accepted and (view.folds or view.dormant or view.bare) else None


def with_thinking(refused: CallState) -> CallState | None:
    """The same view with all of the history's thinking. None if it has that already."""
    if not refused.view.bare:
        return None
    return _in_form(refused.without_thinking_before(0), Form.WITH_THINKING, keeps_thinking=True)


def without_thinking(refused: CallState, turns: int) -> CallState:
    """The same view without the thinking of so many turns, after a signature was refused."""
    state = replace(refused.without_thinking_before(turns), miss_cause=Cause.SIGNATURE)
    return _with_record(state, replace(state.meter.fallback, keeps_thinking=False))


def plain(refused: CallState) -> CallState | None:
    """The same view with no dormant tool, in the layout that asks least of a provider. None if it is that already."""
    if not (refused.view.dormant or (refused.view.layout and refused.view.folds)):
        return None
    view = replace(refused.view, dormant=(), layout=0)
    return _in_form(replace(refused, view=view, summary_request=None, idle_request=None), Form.PLAIN, plain=True)


def last_accepted(refused: CallState) -> CallState | None:
    """The view of the previous call, with the new turns after it. None if that is what was refused."""
    if not has_news(refused):
        return None
    first = CallState.first(refused.context, refused.model)
    return _paused(replace(first, prior_ratio=refused.prior_ratio, miss_cause=refused.miss_cause), Form.LAST_ACCEPTED)


def smaller(shrunk: CallState) -> CallState:
    """A state that has just been made smaller, marked as such."""
    return _in_form(shrunk, Form.SMALLER)


def as_sent(refused: CallState) -> CallState:
    """The client's own bytes. Folding later starts afresh, since the view may be what was refused."""
    view = View(refused.view.pack, (), next_block=refused.view.next_block)
    meter = replace(refused.meter, summaries=SummarySchedule(), unbilled_fold=None)
    return _paused(_with_tools_of(replace(refused, meter=meter, output_limit=None), view), Form.AS_SENT)


def without_tools(refused: CallState) -> CallState | None:
    """The folded view with nothing of ours but its text, for a history that is too long to go as it was sent."""
    view = refused.view
    if not (view.folds and view.tools):
        return None
    patches = {turn: TurnPatch(patch.edits) for turn, patch in view.patches.items() if patch.edits}
    return _paused(_with_tools_of(refused, replace(view, tools=(), patches=patches)), Form.WITHOUT_TOOLS)


def resumed(state: CallState, view: View) -> CallState:
    """The state with its pause ended early, under `view`."""
    return _with_record(_with_tools_of(state, view), replace(state.meter.fallback, paused_until=0))


def after_acceptance(state: CallState) -> CallState:
    """The state after a call that needed no fallback. An accepted fold shows that the trouble is over."""
    record = state.meter.fallback
    if not record.form or state.view.folds <= state.context.earlier.view.folds:
        return state
    return _with_record(state, replace(record, form="", refusals=0, paused_until=0))


def what_happened(form: str) -> str:
    return f"the provider refused a request that bili had changed, and accepted it {_WHAT_WORKED[Form(form)]}"


def status(state: CallState) -> str:
    """For the user: what was done about a refusal, and when folding is tried again. Empty if there was none."""
    record = state.meter.fallback
    if not record.form:
        return ""
    calls_left = record.paused_until - len(state.context.history)
    outlook = f"; folding is tried again in {calls_left} calls" if calls_left > 0 else ""
    return what_happened(record.form) + outlook


def _with_tools_of(state: CallState, view: View) -> CallState:
    """The state under a view with other tools. The context, which knows the request's tools, changes with it."""
    context = replace(state.context, earlier=replace(state.context.earlier, view=view))
    return replace(state, context=context, view=view, miss_cause=Cause.SIGNATURE)


def _paused(state: CallState, form: Form) -> CallState:
    refusals = state.meter.fallback.refusals
    calls = min(_FIRST_PAUSE << min(refusals, _LONGEST_PAUSE.bit_length()), _LONGEST_PAUSE)
    record = replace(
        state.meter.fallback, form=form.value, refusals=refusals + 1, paused_until=len(state.context.history) + calls
    )
    return replace(_with_record(state, record), summary_request=None, idle_request=None)


def _in_form(state: CallState, form: Form, **lessons: Any) -> CallState:
    return _with_record(state, replace(state.meter.fallback, form=form.value, **lessons))


def _with_record(state: CallState, record: FallbackRecord) -> CallState:
    return replace(state, meter=replace(state.meter, fallback=record))
