"""The summary call: the request that was just answered, sent again with an instruction at its end."""

import secrets
from dataclasses import replace
from functools import partial

from bili_addon.call import billing, rounds
from bili_addon.call.context import CallState
from bili_addon.call.outgoing import upstream_call
from bili_addon.conversations.summary_jobs import SummaryJobs
from bili_addon.fold import summary
from bili_addon.fold.arguments import Refused, arguments_of
from bili_addon.fold.history import Kind
from bili_addon.fold.summary import PendingSummary, SummaryRequest
from bili_addon.fold.tools import compress
from bili_addon.store import ledger
from bili_addon.store.workers import Store
from bili_addon.transport.upstream import Upstream
from bili_addon.wire.render import Extras


def start_summary(
    state: CallState, volunteered: PendingSummary | None, jobs: SummaryJobs, upstream: Upstream, store: Store
) -> CallState:
    """Start the summary call that the plan asked for, or keep the summary that the model has `volunteered`.

    The new state names the job, so that the conversation's next call finds its answer.
    """
    context, name = state.context, secrets.token_hex(8)
    if volunteered:
        jobs.keep(name, context.conversation, volunteered)
    elif (request := state.summary_request) and _may_ask(state, jobs):
        jobs.start(name, context.conversation, state.model, partial(_summarise, state, request, jobs, upstream, store))
    else:
        return state
    schedule = replace(state.meter.summaries, asked=name, checkpoint_at=len(context.history))
    return replace(state, meter=replace(state.meter, summaries=schedule))


def _may_ask(state: CallState, jobs: SummaryJobs) -> bool:
    request = state.context.request
    return not jobs.is_throttled(state.model) and not request.wire.forces_a_tool(request.envelope.fields)


async def _summarise(
    state: CallState, request: SummaryRequest, jobs: SummaryJobs, upstream: Upstream, store: Store
) -> PendingSummary:
    """Raises `Refused` for any answer but a valid summary. A model with no tools gives it as text."""
    wire = state.context.wire
    tool = next((name for name, ours in state.context.tools.items() if ours.name == compress.TOOL.name), None)
    extras = Extras(turns=request.turns, instruction=request.instruction(tool))
    call = await upstream_call(replace(state, view=request.view), extras)
    outcome = await rounds.exchange(upstream, call, wire, wire.splicer(()))
    if outcome.status == 429:
        jobs.throttled(state.model)
    if not outcome.reply:
        raise Refused(f"the provider answered {outcome.status}")
    row = billing.bill_summary(state, outcome.reply)
    store.write_eventually(lambda db: ledger.add(db, row))
    if outcome.reply.cut_off or outcome.broken or outcome.refusal:
        raise Refused("the reply was cut off")
    parts = rounds.parts_of(wire, outcome.reply, Kind.CALL if tool else Kind.PROSE)
    if not parts or any(part.tool != (tool or "") for part in parts):
        raise Refused("the model did not answer with a summary")
    return summary.accept(request, *map(arguments_of, parts))
