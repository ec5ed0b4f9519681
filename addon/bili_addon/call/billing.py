"""Taking in what a round cost: a row for the ledger, and a new anchor for the meter."""

from dataclasses import replace

from bili_addon.accounting import baseline, pricing
from bili_addon.accounting.sent import Sent
from bili_addon.call.context import CallState, Role
from bili_addon.call.rounds import parts_of
from bili_addon.fold.meter import Meter
from bili_addon.fold.observed import Baseline, CacheRecord
from bili_addon.models.registry import Models
from bili_addon.store.ledger import LedgerRow, Purpose
from bili_addon.wire.base import Reply, Usage
from bili_addon.wire.render import Extras


def bill_round(
    state: CallState, reply: Reply | None, extras: Extras, number: int, models: Models
) -> tuple[CallState, LedgerRow]:
    """The state after a round's usage report, and the round's row. A call's rounds are numbered from 1."""
    usage, measured = _usage(state, reply, state.tokens(extras))
    first_purpose = Purpose.TURN if state.context.role is Role.TURN else Purpose.SIDE
    purpose = first_purpose if number == 1 else Purpose.HIDDEN
    sent, meter = _sent(state), state.meter
    row = pricing.priced(sent, purpose, usage, measured)
    if purpose is Purpose.TURN:
        row = baseline.explained(row, sent, usage)
        meter = _after_first_round(state, row, usage)
    if measured:
        models.accepted(state.model, usage.prompt)
    pricing.log(row, number)
    count = meter.count.after_report(state.nbytes(extras), usage.prompt, measured)
    return replace(state, meter=replace(meter, count=count)), row


def bill_summary(state: CallState, reply: Reply) -> LedgerRow:
    usage, measured = _usage(state, reply, state.meter.count.sent_tokens)
    row = pricing.priced(_sent(state), Purpose.SUMMARY, usage, measured)
    pricing.log(row, 1)
    return row


def _usage(state: CallState, reply: Reply | None, estimate: int) -> tuple[Usage, bool]:
    """The round's usage, and whether the provider reported it."""
    if reply and reply.usage:
        return reply.usage, True
    output = state.limits.to_tokens(sum(part.nbytes for part in parts_of(state.context.wire, reply)))
    return Usage(estimate, output=output, reports_cache=False), False


def _sent(state: CallState) -> Sent:
    context = state.context
    return Sent(
        conversation=context.conversation,
        lane=context.lane,
        at=context.at,
        model=state.model,
        limits=state.limits,
        earlier=context.earlier.meter,
        meter=state.meter,
        folds=state.view.folds,
        client_bytes=context.request.nbytes,
        sent_bytes=state.nbytes(),
        miss_cause=state.miss_cause,
    )


def _after_first_round(state: CallState, row: LedgerRow, usage: Usage) -> Meter:
    context, meter = state.context, state.meter
    hit_expected = meter.count.sent_tokens and not meter.unbilled_fold and not state.cold
    missed = row.measured and usage.reports_cache and hit_expected
    uncached = 0 if usage.cached else meter.cache.uncached + bool(missed)
    return replace(
        meter,
        cache=CacheRecord(context.at, uncached, context.fixed_digest),
        baseline=Baseline(context.request.nbytes, row.alone_tokens),
        unbilled_fold=None,
        output_limit=max(meter.output_limit, context.request.envelope.output_limit),
    )
