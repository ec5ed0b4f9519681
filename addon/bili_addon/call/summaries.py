"""The summary call: the request that was just answered, sent again with an instruction at its end."""

import secrets
import time
from dataclasses import replace
from functools import partial
from typing import Any

from bili_addon.call import rounds
from bili_addon.call.billing import Billing
from bili_addon.call.context import CallState
from bili_addon.call.outgoing import upstream_call
from bili_addon.conversations.summary_jobs import SummaryJobs
from bili_addon.fold import summary
from bili_addon.fold.arguments import Refused, arguments_of
from bili_addon.fold.history import Kind
from bili_addon.fold.summary import PendingSummary, SummaryRequest
from bili_addon.fold.tools import compress
from bili_addon.transport.upstream import Upstream
from bili_addon.wire.render import Extras

_SHARE_OF_CACHE_LIFE = 0.85


def take_stock(state: CallState, jobs: SummaryJobs) -> CallState:
    """The state as a new turn begins: it no longer awaits a summary that we have stopped, and may ask again."""
    schedule = state.meter.summaries
    if not jobs.pending(schedule.idle_job):
        jobs.stop(schedule.idle_job)
    if not schedule.asked:
        return state
    # A server with one slot caches one prompt. The request after this call will match it, and the older one will not.
    if state.model.single_slot and state.tokens() <= state.limits.pressure:
        jobs.stop(schedule.asked)
    return _scheduled(state, asked="") if jobs.was_stopped(schedule.asked) else state


def start_summary(
    state: CallState, volunteered: PendingSummary | None, jobs: SummaryJobs, upstream: Upstream, billing: Billing
) -> CallState:
    """Start the summary call that the plan asked for, or keep the summary that the model has `volunteered`.

    The new state names the job, so that the conversation's next call finds its answer.
    """
    context = state.context
    # A sub-agent that falls silent has finished.
    request = state.summary_request or (None if context.parent else state.idle_request)
    if not volunteered and not (request and jobs.has_room(state.model)):
        return state
    name = secrets.token_hex(8)
    if volunteered:
        jobs.keep(name, context.conversation, volunteered)
    elif request:
        write = partial(_summarise, state, request, jobs, upstream, billing)
        if request is state.idle_request:
            jobs.start(name, context.conversation, state.model, write, _seconds_until_idle(state))
            return _scheduled(state, idle_job=name)
        jobs.start(name, context.conversation, state.model, write)
    return _scheduled(state, asked=name, checkpoint_at=len(context.history))


def _scheduled(state: CallState, **changes: Any) -> CallState:
    return replace(state, meter=replace(state.meter, summaries=replace(state.meter.summaries, **changes)))


def _seconds_until_idle(state: CallState) -> float:
    """How long to wait for another call before the cache is used for a summary. Its life began with the request."""
    return max(state.context.at + state.cache_seconds * _SHARE_OF_CACHE_LIFE - time.time(), 1)


async def _summarise(
    state: CallState, request: SummaryRequest, jobs: SummaryJobs, upstream: Upstream, billing: Billing
) -> PendingSummary:
    """Raises `Refused` for any answer but a valid summary. A model with no tools gives it as text."""
    wire = state.context.wire
    tool = next((name for name, ours in state.context.tools.items() if ours.name == compress.TOOL.name), None)
    extras = Extras(turns=request.turns, instruction=request.instruction(tool))
    state = replace(state, view=request.view)
    call = await upstream_call(state, extras)
    with billing.summary_call(state) as booked:
        outcome = booked.outcome = await rounds.exchange(upstream, call, wire, booked.splicer)
        if outcome.status == 429:
            await jobs.throttled(state.model)
        if not outcome.reply:
            raise Refused(f"the provider answered {outcome.status}")
        if outcome.reply.cut_off or outcome.broken or outcome.refusal:
            raise Refused("the reply was cut off")
        parts = rounds.parts_of(wire, outcome.reply, Kind.CALL if tool else Kind.PROSE)
        if not parts or any(part.tool != (tool or "") for part in parts):
            raise Refused("the model did not answer with a summary")
        return summary.accept(request, *map(arguments_of, parts))
