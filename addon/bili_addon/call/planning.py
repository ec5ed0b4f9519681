"""Choosing the view of a call before it is sent. The kernel decides; this gathers what it needs to know."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from datetime import date

from bili_addon.call.context import CallState, Role
from bili_addon.conversations.summary_jobs import SummaryJobs
from bili_addon.fold import policy, tasks
from bili_addon.fold.history import Part
from bili_addon.fold.meter import MODEST_OUTPUT_LIMIT
from bili_addon.fold.policy import Plan, PlanInput
from bili_addon.fold.units import Bytes
from bili_addon.fold.view import View
from bili_addon.models import tokenizer
from bili_addon.models.names import GPT_BYTES_PER_TOKEN
from bili_addon.store import conversations, rules
from bili_addon.store.database import StoreError
from bili_addon.store.workers import Store

_MOST_TURNS_ON_THE_LOOP = 200  # planning over more runs in a thread, so that other streams go on
_LONG_UNREPORTED_BYTES = 200_000
_SAMPLE_TURNS, _SAMPLE_CHARACTERS = 200, 4000


async def plan(state: CallState, store: Store, jobs: SummaryJobs, patience_seconds: float) -> Plan:
    """What to send. At the edge of the window, this waits up to `patience_seconds` for a summary on its way."""
    context = state.context
    # A one-use token holds only with its own request, to which the client may have added the reply's beginning.
    is_prefilled = not context.history[len(context.history) - 1].accepts_text
    resumes_a_reply = context.request.envelope.continuation and (is_prefilled or not context.adds_a_turn)
    if resumes_a_reply or not store.healthy:
        return Plan(state.view, state.meter)
    if not context.adds_a_turn:
        return fit(state, jobs)
    ordered, view = False, _with_tool_names(state)
    with suppress(StoreError):
        ordered = store.peek(lambda db: conversations.fold_is_ordered(db, context.conversation))
        if standing := view.standing:
            view = tasks.without_rules(view, store.peek(lambda db: rules.ended(db, standing)))
    every = state.model.settings.checkpoint_every
    if every is None:
        every = state.view.pack.checkpoint_every
    today = date.fromtimestamp(context.at).isoformat()
    given = replace(state.plan_input(), view=view, ordered=ordered, checkpoint_every=every)
    given = _with_idle_job(replace(given, today=today), jobs)
    chosen = await _decide(given, jobs)
    if chosen.wait:
        await jobs.wait(given.schedule.asked, patience_seconds)
        chosen = await _decide(given, jobs)
    return replace(chosen, ordered=True) if ordered else chosen


def fit(state: CallState, jobs: SummaryJobs, limit: int | None = None) -> Plan:
    """The plan that only makes the request fit. A side request leaves a finished summary to its conversation."""
    draft = jobs.draft(state.meter.summaries.asked) if state.context.role is Role.TURN else None
    return policy.fit(replace(state.plan_input(), draft=draft), limit)


def _with_tool_names(state: CallState) -> View:
    """The view, knowing which of our tools this request declares under another name."""
    renamed = {tool.name: name for name, tool in state.context.tools.items() if name != tool.name}
    return state.view if renamed == state.view.renamed else replace(state.view, renamed=renamed)


def _with_idle_job(given: PlanInput, jobs: SummaryJobs) -> PlanInput:
    """The input with the summary that was written while the conversation was idle, if one was, on standby."""
    if not (name := given.schedule.idle_job):
        return given
    if jobs.pending(name) or jobs.draft(name):
        return given.scheduled(idle_job="", asked=name, standby=True, checkpoint_at=given.meter.turns)
    return given.scheduled(idle_job="")


async def _decide(given: PlanInput, jobs: SummaryJobs) -> Plan:
    job = given.meter.summaries.asked
    given = replace(given, draft=jobs.draft(job), pending=jobs.pending(job))
    unseen_turns = len(given.history) - max(given.meter.turns, given.view.cut)
    if unseen_turns > _MOST_TURNS_ON_THE_LOOP:
        return await asyncio.to_thread(policy.plan, given)
    return policy.plan(given)


async def calibrated(state: CallState) -> CallState:
    """The state with a ratio of bytes to tokens from a counted sample, if no usage report covers a long history."""
    history = state.context.history
    if state.meter.count.sent_tokens or history.spans[-1].nbytes < _LONG_UNREPORTED_BYTES or not tokenizer.present():
        return state
    step = max(1, len(history) // _SAMPLE_TURNS)
    parts = [part for index in range(0, len(history), step) for part in history[index].parts if not part.media]
    sample = [Part(part.kind, part.content[:_SAMPLE_CHARACTERS]) for part in parts]
    tokens = await asyncio.to_thread(tokenizer.count, "\n".join(part.text for part in sample))
    if not tokens:
        return state
    density = sum(part.nbytes for part in sample) / tokens / GPT_BYTES_PER_TOKEN
    return replace(state, prior_ratio=state.prior_ratio * density)


def with_usual_output_limit(state: CallState) -> CallState:
    """The state with room for a whole reply again.

    Some clients limit the reply to what their own history leaves of the window, and do not know that it is folded.
    """
    context = state.context
    asked, usual = context.request.envelope.output_limit, state.meter.output_limit
    squeezed = 0 < asked < min(usual, MODEST_OUTPUT_LIMIT)
    if not (squeezed and state.view.folds and context.wire.reserves_output):
        return state
    window = state.limits.window
    if state.limits.to_tokens(Bytes(context.history.spans[-1].nbytes)) + usual <= window:
        return state
    return replace(state, output_limit=max(asked, min(usual, (window - state.tokens()) // 2)))
