"""Taking in what each upstream request cost: a row for the ledger, and what its usage teaches.

Usage reports are the only evidence of the provider's cache, of a window that is enforced in silence, and of what a
summary call costs. So this is also where the meter and the model's record learn those.
"""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

from cachetools import LRUCache

from bili_addon.accounting import baseline, caching, pricing
from bili_addon.accounting.alone import billed_like
from bili_addon.accounting.sent import Charge, Sent
from bili_addon.call.context import CallState, Role
from bili_addon.call.rounds import Outcome, parts_of
from bili_addon.call.spending import Spending
from bili_addon.fold.arguments import Refused
from bili_addon.fold.counting import TokenCount
from bili_addon.fold.history import Kind
from bili_addon.fold.meter import Meter
from bili_addon.fold.units import Bytes
from bili_addon.models.providers import Quota
from bili_addon.models.registry import Model, Models, Source
from bili_addon.store import ledger
from bili_addon.store.database import StoreError
from bili_addon.store.ledger import Cause, Ending, LedgerRow, Purpose
from bili_addon.store.states import State
from bili_addon.store.workers import Store
from bili_addon.wire.base import MISSHAPEN, Reply, Usage
from bili_addon.wire.render import Extras
from bili_addon.wire.splicing import Splicer

_LIKELY_WINDOWS = (Source.TABLE, Source.REQUEST, Source.SETTING)
_ROOM_ABOVE_STATIC = 1.2  # in a smaller window than this, no fold could make a request fit
_THINKING_TURNS = 3  # how far back to look for thinking that a user message may have made the server drop
_MOST_ASIDES = 64
_SERVER_EDITS = (b'"clear_tool_uses_', b'"compact_20', b'"compact_threshold"')


@dataclass
class SummaryCall:
    """What is known of a summary call so far. Its maker sets `outcome` once the provider has answered."""

    splicer: Splicer
    outcome: Outcome | None = None


class Billing:
    """Books the requests of one proxy process."""

    def __init__(self, store: Store, models: Models, spending: Spending, warn: Callable[[str], None]) -> None:
        self._store, self._models, self._spending, self._warn = store, models, spending, warn
        self._last_asides: LRUCache[str, int] = LRUCache(_MOST_ASIDES)  # by conversation, its context at the time

    def opened(self, state: CallState) -> CallState:
        """The state with what has happened since the conversation's last call, and why its cache may now miss."""
        context, before = state.context, state.context.earlier.meter
        if not before.cache.at:
            return state
        meter = state.meter
        with suppress(StoreError):
            meter = self._with_calls_between(state)
        changed = context.rewritten or before.cache.fixed_digest != context.fixed_digest
        before = replace(meter, model=before.model)
        cause = caching.expected_cause(before, state.model.name, context.at, state.cache_seconds, changed)
        return replace(state, meter=meter, miss_cause=cause)

    def round(self, state: CallState, reply: Reply | None, extras: Extras, number: int) -> tuple[CallState, LedgerRow]:
        """The state after a round's usage report, and the round's row. A call's rounds are numbered from 1."""
        if reply and (model := self._models.answered_by(state.model, reply.model)) is not state.model:
            state = replace(state, model=model)
        nbytes, sent = state.nbytes(extras), _sent(state, state.context.at)
        charge = _charge(state, sent, reply, nbytes, state.tokens(extras))
        meter = state.meter
        if number > 1:
            row = _own(pricing.priced(sent, Purpose.HIDDEN, charge), state.model)
        elif state.context.role is Role.TURN:
            row, meter = self._turn(state, sent, charge)
        else:
            row = baseline.compare_aside(pricing.priced(sent, Purpose.SIDE, charge), sent, charge)
            row = _clients(row, state)
            self._note_aside(state.transcript_of or state.context.earlier)
        count = self._counted(state, charge, nbytes)
        self._booked(row, number)
        return replace(state, meter=replace(_with_costs(meter, row, state.model), count=count)), row

    @contextmanager
    def summary_call(self, state: CallState) -> Iterator[SummaryCall]:
        """Books the summary call that is made inside the block, however it ends. An exception means no summary."""
        if self._spending.is_spent:
            raise Refused("the launch has reached its --max-spend")
        call, began = SummaryCall(state.context.wire.splicer(())), time.time()
        ending = Ending.FAILED
        try:
            yield call
            ending = Ending.ANSWERED
        except asyncio.CancelledError:
            ending = Ending.CANCELLED
            raise
        finally:
            self._book_summary(state, call, began, ending)

    def _with_calls_between(self, state: CallState) -> Meter:
        """The meter with the calls that leave no state: summaries, and the client's own that keep the cache warm."""
        meter, model = state.meter, state.model
        rows = self._store.peek(lambda db: ledger.since(db, state.context.conversation, meter.baseline.ledger_row))
        between = [row for row in rows if row["kind"] in (Purpose.SUMMARY, Purpose.SIDE)]
        refreshes = (row for row in between if row["model"] == model.name)
        warmed_at = [row["at"] for row in refreshes if 2 * row["in_cache"] > meter.count.sent_tokens]
        summaries_usd = sum(row["usd"] for row in between if row["kind"] == Purpose.SUMMARY)
        # A balance that has not begun takes in nothing from before it.
        spent = meter.baseline.spent and meter.baseline.spent + _in_tokens(summaries_usd, model)
        newest = rows[-1]["id"] if rows else meter.baseline.ledger_row
        return replace(
            meter,
            cache=replace(meter.cache, at=max([meter.cache.at, *warmed_at])),
            baseline=replace(meter.baseline, spent=spent, ledger_row=newest),
        )

    def _turn(self, state: CallState, sent: Sent, charge: Charge) -> tuple[LedgerRow, Meter]:
        """The row of a call's first round, and the meter after it."""
        context, meter = state.context, state.meter
        compared = baseline.compare_turn(pricing.priced(sent, Purpose.TURN, charge), sent, charge)
        self._watch_compactions(state)
        if (lasted := caching.outlasted_pause(sent, charge)) is not None:
            life, pause = state.model.expected_cache_seconds(context.asked_cache_seconds), sent.at - meter.cache.at
            self._models.note(state.model, lambda seen: seen.after_pause(life, pause, lasted))
        return _clients(compared.row, state, compared.compacted), replace(
            meter,
            cache=caching.record_after(sent, charge, compared.miss, context.fixed_digest),
            baseline=replace(meter.baseline, raw_bytes=sent.client_bytes, alone=compared.alone),
            unbilled_fold=None,
            output_limit=max(meter.output_limit, context.request.envelope.output_limit),
        )

    def _note_aside(self, summarised: State) -> None:
        """Remember the size of a history that a side request has seen, in case its answer replaces that history."""
        if summarised.meter.count.measured:
            self._last_asides[summarised.key.conversation] = summarised.meter.count.sent_tokens

    def _watch_compactions(self, state: CallState) -> None:
        """Learn where the client compacts, which its own settings may have moved."""
        meter, client, seen = state.meter, state.context.client.name, state.model.experience
        size = self._last_asides.pop(state.context.conversation, None)
        begins_anew = meter.follows and not meter.baseline.raw_bytes
        if size and begins_anew:
            self._models.note(state.model, lambda known: known.after_compaction(client, size))
        elif seen.after_going_on(client, meter.count.sent_tokens) is not seen:
            self._models.note(state.model, lambda known: known.after_going_on(client, meter.count.sent_tokens))

    def _counted(self, state: CallState, charge: Charge, nbytes: int) -> TokenCount:
        """The count after a round. A report also shows whether the window is what it was taken to be."""
        count = state.meter.count
        if not charge.sized:
            return count.after_estimate(nbytes, charge.context)
        self._models.accepted(state.model, charge.context)
        stalled = count.is_stall(nbytes, charge.context, state.limits.bytes_per_token) and not _may_shrink(state)
        count = count.after_report(nbytes, charge.context, measured=True, stalled=stalled)
        # Usage that has never grown may be a gateway's placeholder, which is no reason to doubt a known window.
        if stalled and count.truncated and (count.grown_tokens or state.model.source not in _LIKELY_WINDOWS):
            self._take_in_truncation(state, count.peak_tokens)
        return count

    def _take_in_truncation(self, state: CallState, window: int) -> None:
        """Keep later requests within the largest that the server has taken whole, and tell the user."""
        model = state.model
        seen = f"{model.upstream} silently truncates requests to {model.name[:60]} above about {window:,} tokens"
        if window < state.limits.static * _ROOM_ABOVE_STATIC:
            self._warn(f"{seen}, which the system prompt and tools already fill; give the server a larger context")
        elif model.source is Source.SETTING:
            self._warn(f"{seen}; lower modelContextLimit, or give the server a larger context")
        else:
            self._warn(f"{seen}, so bili now keeps them smaller; a larger context on the server would help")
            self._models.note(model, lambda known: replace(known, truncates_above=window, truncated_at=time.time()))

    def _book_summary(self, state: CallState, call: SummaryCall, began: float, ending: Ending) -> None:
        outcome, reply = call.outcome, call.outcome.reply if call.outcome else None
        if not outcome:
            with suppress(*MISSHAPEN):
                reply = replace(state.context.wire.reply(call.splicer.body()), unfinished=True)
        sent = replace(_sent(state, began), cold=False)
        processed = outcome.status == 200 if outcome else ending is Ending.CANCELLED
        charge = _charge(state, sent, reply, state.nbytes(), state.tokens()) if processed else Charge(Usage(0), 0)
        row = replace(pricing.priced(sent, Purpose.SUMMARY, charge), outcome=ending)
        row = _own(row, state.model) if processed else row
        self._booked(row, 1)
        self._store.write_eventually(lambda db: ledger.add(db, row))
        if outcome and row.prompt and charge.reported:
            read = _price_of_resending(state, charge.usage)
            self._models.note(state.model, lambda seen: seen.after_summary(read, row.output, ending is Ending.ANSWERED))

    def _booked(self, row: LedgerRow, number: int) -> None:
        self._spending.add(row)
        self._store.chores.add(partial(pricing.log, row, number))


def _sent(state: CallState, at: float) -> Sent:
    context = state.context
    return Sent(
        conversation=context.conversation,
        lane=context.lane,
        at=at,
        model=state.model,
        limits=state.limits,
        meter=state.meter,
        client_bytes=context.request.nbytes,
        client_static_bytes=context.request.fixed_bytes + context.history.spans[0].nbytes,
        sent_bytes=state.nbytes(),
        miss_cause=state.miss_cause,
        cold=state.cold,
    )


def _charge(state: CallState, sent: Sent, reply: Reply | None, nbytes: int, estimate: int) -> Charge:
    """What a request of `nbytes` was billed for. `estimate` is its size in tokens, for where none is reported."""
    count, usage = state.meter.count, reply.usage if reply else None
    interrupted = not reply or reply.unfinished
    # A stream's first report may give the prompt's size without saying how much of it was cached.
    if not usage or (interrupted and not usage.cached and not usage.written):
        output = state.limits.to_tokens(Bytes(sum(part.nbytes for part in parts_of(state.context.wire, reply))))
        likely = caching.likely_usage(sent, usage.prompt if usage else estimate, output)
        return Charge(likely, likely.prompt, reported=False, sized=bool(usage), interrupted=interrupted)
    if usage.summed or count.is_too_many(nbytes, usage.prompt):
        # Even the last inner round holds more than the request did, so neither figure is an anchor for it.
        return Charge(usage, min(estimate, usage.context or usage.prompt), sized=False, interrupted=interrupted)
    return Charge(usage, usage.prompt, interrupted=interrupted)


def _price_of_resending(state: CallState, usage: Usage) -> float:
    """What a summary call paid for each token of the history, in uncached tokens. The instruction is always new."""
    if not usage.reports_cache:
        return state.limits.prices.read
    history = billed_like(replace(usage, output=0), max(min(usage.prompt, state.tokens()), 1), usage.cached)
    rates = state.model.rates(usage.prompt)
    return pricing.cost(history, rates) / history.prompt / rates.input


def _may_shrink(state: CallState) -> bool:
    """Whether a report may have fallen for an ordinary reason: an edit, or thinking that a user message ends."""
    context, history = state.context, state.context.history
    if state.meter.unbilled_fold or state.miss_cause in (Cause.PREFIX, Cause.MODEL, Cause.SIGNATURE):
        return True
    if any(edit in context.request.envelope.raw for edit in _SERVER_EDITS):
        return True
    recent = [history[turn] for turn in range(max(len(history) - _THINKING_TURNS, 0), len(history))]
    return bool(recent[-1].of(Kind.SAID)) and any(turn.of(Kind.THINKING) for turn in recent)


def _clients(row: LedgerRow, state: CallState, compacted: bool = False) -> LedgerRow:
    """The row of a request that the client made, as a plan that counts requests counts it."""
    quota = state.model.provider.quota
    if quota is Quota.EVERY_REQUEST:
        return replace(row, plan_requests=1, alone_plan_requests=1 + compacted)
    if quota is Quota.USER_REQUESTS and state.context.call.headers.get("x-initiator", "").lower() == "user":
        return replace(row, plan_requests=1, alone_plan_requests=1)
    return row


def _own(row: LedgerRow, model: Model) -> LedgerRow:
    """The same for a request that only we make."""
    return replace(row, plan_requests=1) if model.counts_requests else row


def _with_costs(meter: Meter, row: LedgerRow, model: Model) -> Meter:
    """The meter with a row in its running balance."""
    account = meter.baseline
    spent, alone = _in_tokens(row.usd, model), _in_tokens(row.alone_usd, model)
    return replace(meter, baseline=replace(account, spent=account.spent + spent, alone_cost=account.alone_cost + alone))


def _in_tokens(usd: float, model: Model) -> int:
    return round(usd / model.rates(0).input)
