"""What the same call would have cost the client without us.

The client alone has a context of its own. It grows by what the client adds, and falls back when the client would have
compacted. Its cache fares as ours did, except where we caused the miss. Where a call has no counterpart, or there is
doubt, the choice is the one that claims the smaller saving.
"""

from dataclasses import replace
from typing import NamedTuple

from bili_addon.accounting import caching
from bili_addon.accounting.alone import OwnCompaction, billed_like
from bili_addon.accounting.caching import CACHE_GRAIN, Miss
from bili_addon.accounting.pricing import cost
from bili_addon.accounting.sent import Charge, Sent
from bili_addon.fold.units import Bytes
from bili_addon.store.ledger import Cause, LedgerRow
from bili_addon.wire.base import Usage

_CACHE_GONE = (Cause.EXPIRY, Cause.MODEL)
_NEAR_THRESHOLD = 0.85
_STATIC_ERROR = 1.15  # the static part's size is an estimate


class Comparison(NamedTuple):
    row: LedgerRow
    miss: Miss
    alone: int  # the tokens of context that the client would now have had
    compacted: bool  # it would have compacted before this call


def compare_turn(row: LedgerRow, sent: Sent, charge: Charge) -> Comparison:
    """The first round of a call beside the same call without us."""
    usage, previous = charge.usage, sent.meter.baseline.alone
    grown = _grown(sent, charge)
    miss = caching.miss_of(sent, charge, grown)
    static = _to_tokens(sent, sent.client_static_bytes)
    compaction = OwnCompaction(sent.limits.client_compacts_at or sent.limits.window, static)
    least_before = compaction.context_after if previous else 0
    if least_before + grown > sent.limits.window:
        # No window would take this. The client alone gets an error, which has no price to compare with.
        grown = _grown_in_view(sent, charge)
    cached = _cached_alone(sent, charge, miss, static)
    # The client sees our usage. Where that is near its threshold too, it will soon compact for real, and that call is
    # booked on both sides; or else it is not one that compacts there.
    ours_is_near = sent.meter.count.sent_tokens > _NEAR_THRESHOLD * compaction.threshold
    past_threshold = compaction.is_due(previous) and not ours_is_near
    overflows = previous + grown > sent.limits.window >= charge.context and previous > compaction.context_after
    compacts = past_threshold or overflows
    compaction_usd = 0.0
    if compacts:
        request = replace(billed_like(usage, previous, cached), output=compaction.summary_tokens)
        compaction_usd = cost(request, sent.model.rates(previous))
        previous, cached = compaction.context_after, min(cached, static)
    prompt = max(previous + grown, min(static, charge.context), 1)
    row = _beside(row, sent, charge, billed_like(usage, prompt, cached))
    step, before, after = sent.meter.unbilled_fold or ("", 0, 0)
    row = replace(
        row,
        alone_usd=row.alone_usd + compaction_usd,
        missed=miss.tokens,
        missed_usd=_price_of_miss(sent, charge, miss),
        cause=miss.cause,
        fold_step=step,
        fold_before=before,
        fold_after=after,
    )
    return Comparison(row, miss, prompt, compacts)


def compare_aside(row: LedgerRow, sent: Sent, charge: Charge) -> LedgerRow:
    """A warm-up or a compaction that the client made with the conversation's history, which alone is longer."""
    usage, meter = charge.usage, sent.meter
    spared = meter.baseline.alone - meter.count.sent_tokens
    holds_the_history = sent.client_bytes >= meter.baseline.raw_bytes > 0
    if not holds_the_history or charge.context + spared <= 0:
        return row
    cached = usage.cached + spared * (not sent.cold and usage.cached > 0)
    return _beside(row, sent, charge, billed_like(usage, charge.context + spared, cached))


def _beside(row: LedgerRow, sent: Sent, charge: Charge, alone: Usage) -> LedgerRow:
    """The row with the client's own request. Rounds that the provider ran itself are taken to cost the same."""
    if charge.interrupted:
        return replace(row, alone_tokens=alone.prompt, alone_usd=row.usd)
    ours = charge.usage
    if ours.prompt > charge.context:
        ours = billed_like(ours, charge.context, min(ours.cached, sent.meter.count.sent_tokens))
    difference = cost(alone, sent.model.rates(alone.prompt)) - cost(ours, sent.model.rates(charge.context))
    return replace(row, alone_tokens=alone.prompt + row.prompt - ours.prompt, alone_usd=row.usd + difference)


def _grown(sent: Sent, charge: Charge) -> int:
    """The tokens that the client has added since its last call; all of them, at first sight."""
    meter = sent.meter
    if not meter.baseline.raw_bytes:
        # One report is all that is known of this model's ratio, and it covers the tools that we have left out.
        return charge.context * sent.client_bytes // max(sent.sent_bytes, 1)
    added = sent.client_bytes - meter.baseline.raw_bytes
    if added < 0:
        # What the client has dropped may be gone from its context already, by a compaction that it would have made.
        return max(_to_tokens(sent, added), min(_to_tokens(sent, sent.client_bytes) - meter.baseline.alone, 0))
    if meter.unbilled_fold or not (charge.sized and meter.count.measured):
        return _to_tokens(sent, added)
    # The provider also counts what we cannot weigh, such as encrypted reasoning, so only our edits are estimated.
    left_out = added - (sent.sent_bytes - meter.count.sent_bytes)
    return charge.context - meter.count.sent_tokens + _to_tokens(sent, left_out)


def _grown_in_view(sent: Sent, charge: Charge) -> int:
    """How much our own request has grown."""
    previous = sent.meter.count.sent_tokens if sent.meter.baseline.alone else 0
    return max(charge.context - previous, 0)


def _cached_alone(sent: Sent, charge: Charge, miss: Miss, static: int) -> int:
    """How much of its previous request the client alone would have read from the cache."""
    meter, cached = sent.meter, charge.usage.cached
    previous = meter.baseline.alone
    # Other conversations keep the static part in the cache, and the client's is larger by its dormant tools.
    static_only = cached * static // max(sent.limits.static, 1)
    if not previous or (sent.miss_cause in _CACHE_GONE and (miss.tokens or not cached)):
        return static_only
    if meter.unbilled_fold or sent.miss_cause is Cause.SIGNATURE or not charge.reported:
        return int(previous * meter.cache.hit_rate) if charge.usage.reports_cache or not charge.reported else 0
    if not cached or (miss.tokens and cached <= sent.limits.static * _STATIC_ERROR + CACHE_GRAIN):
        return static_only
    return previous - max(meter.count.sent_tokens - cached, 0)


def _price_of_miss(sent: Sent, charge: Charge, miss: Miss) -> float:
    """What the missed tokens cost above the price of reading them."""
    usage, rates = charge.usage, sent.model.rates(charge.context)
    uncached = replace(usage, cached=0, output=0)
    each = cost(uncached, rates) / uncached.prompt if uncached.prompt else rates.input
    return miss.tokens * max(each - rates.cache_read, 0)


def _to_tokens(sent: Sent, nbytes: int) -> int:
    return sent.limits.to_tokens(Bytes(nbytes))
