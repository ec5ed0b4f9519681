"""Reading usage reports for what they say of the provider's cache: what it missed, why, and how long it lasts."""

from dataclasses import replace
from typing import NamedTuple

from bili_addon.accounting.sent import Charge, Sent
from bili_addon.fold.meter import Meter
from bili_addon.fold.observed import CacheRecord
from bili_addon.store.ledger import Cause
from bili_addon.wire.base import Usage

CACHE_GRAIN = 1024  # providers cache in steps, so a miss smaller than this is none
_SHORTEST_LIFE = 60  # seconds; a miss after a shorter pause says nothing about the cache's life
_RELIABLE = 0.7  # a cache that hits less often misses after pauses by chance too
_LEAST_HISTORY = 0.25  # of the static part, which other conversations keep in the cache
_OUR_CAUSES = (Cause.NONE, Cause.SIGNATURE)


class Miss(NamedTuple):
    """Tokens that had been sent before, and were not read from the cache."""

    tokens: int = 0
    cause: Cause = Cause.NONE


def expected_cause(before: Meter, model: str, at: float, life: int, prefix_changed: bool) -> Cause:
    """Why a request that begins at `at` will probably miss the cache, if it will. `life` is in seconds."""
    if not before.cache.at:
        return Cause.NONE
    if before.model != model:
        return Cause.MODEL
    if at - before.cache.at > life:
        return Cause.EXPIRY
    return Cause.PREFIX if prefix_changed else Cause.NONE


def likely_usage(sent: Sent, prompt: int, output: int) -> Usage:
    """The usage of a request that the provider did not report, if its cache behaves as it has so far."""
    meter, hit_rate = sent.meter, sent.meter.cache.hit_rate
    unchanged = min(meter.count.sent_tokens, sent.limits.static if meter.unbilled_fold else prompt)
    cached = 0 if sent.cold else int(min(unchanged, prompt) * hit_rate)
    if not meter.cache.chances or not hit_rate:  # nothing shows that this provider bills writes
        return Usage(prompt - cached, cached, output=output, reports_cache=False)
    return Usage(0, cached, prompt - cached, output, reports_cache=False)


def miss_of(sent: Sent, charge: Charge, grown: int) -> Miss:
    """The miss of a call's first round. `grown` is what the client has added since its last call."""
    previous, folded, usage = sent.meter.count.sent_tokens, sent.meter.unbilled_fold, charge.usage
    if not (previous and usage.reports_cache):
        return Miss()
    resent = charge.context - max(grown, 0) if folded else min(previous, charge.context)
    missed = max(resent - usage.cached, 0)
    if folded and sent.miss_cause in _OUR_CAUSES:
        return Miss(missed, Cause.FOLD)
    return Miss(missed, sent.miss_cause or Cause.UNKNOWN) if missed >= CACHE_GRAIN else Miss()


def record_after(sent: Sent, charge: Charge, miss: Miss, fixed_digest: int) -> CacheRecord:
    """The conversation's record of the cache, with one more call."""
    meter, usage = sent.meter, charge.usage
    record = replace(meter.cache, at=sent.at, fixed_digest=fixed_digest)
    previous = meter.count.sent_tokens
    changed_by_us = meter.unbilled_fold or sent.miss_cause is Cause.SIGNATURE
    if not (usage.reports_cache and previous) or changed_by_us or sent.cold:
        return replace(record, uncached=0) if usage.cached else record
    return record.after_chance(miss.tokens / previous, read_nothing=not usage.cached)


def outlasted_pause(sent: Sent, charge: Charge) -> bool | None:
    """Whether the cache outlasted the pause before this call. None if the call shows nothing about that."""
    meter, static = sent.meter, sent.limits.static
    previous = meter.count.sent_tokens
    same_prefix = sent.miss_cause in (Cause.NONE, Cause.EXPIRY) and not meter.unbilled_fold
    long_pause = meter.cache.at and sent.at - meter.cache.at >= _SHORTEST_LIFE
    has_history = previous - static >= max(2 * CACHE_GRAIN, _LEAST_HISTORY * static)
    if not (charge.usage.reports_cache and charge.sized and same_prefix and long_pause and has_history):
        return None
    if charge.usage.cached > (static + previous) / 2:
        return True
    return False if meter.cache.chances and meter.cache.hit_rate >= _RELIABLE else None
