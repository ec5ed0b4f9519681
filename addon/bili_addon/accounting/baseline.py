"""Why a call missed the cache, and what the same call would have cost the client without us."""

from dataclasses import replace
from typing import NamedTuple

from bili_addon.accounting.sent import Sent
from bili_addon.fold.limits import Limits
from bili_addon.models.registry import Source
from bili_addon.store.ledger import Cause, LedgerRow
from bili_addon.wire.base import Usage

# How a client behaves alone: near the window it replaces its history with a summary.
_COMPACTS_AT, _COMPACTION_TOKENS = 0.83, 5000
# The price table gives the most that a model takes, which a client or an account may not use. Unless somebody says
# otherwise we assume the ordinary window, which claims the smaller saving.
_ORDINARY_WINDOW = 200_000
_CACHE_GRAIN = 1024  # providers cache in steps, so a miss smaller than this is none


class _Alone(NamedTuple):
    prompt: int
    cached: int
    compaction_usd: float = 0


def explained(row: LedgerRow, sent: Sent, usage: Usage) -> LedgerRow:
    """For the first round of a call, before the meter has taken it in."""
    limits = sent.limits
    grown = _grown(sent, limits, usage, row.measured)
    missed, cause = _miss(sent, usage, grown) if row.measured and usage.reports_cache else (0, Cause.NONE)
    alone = _had_we_not_folded(sent, limits, usage, grown, cause) if sent.folds else _bare(sent, limits, usage)
    rates, theirs = sent.model.rates(usage.prompt), sent.model.rates(alone.prompt)
    uncached = usage.fresh + usage.written
    # What we paid for a token that was not cached, over the list price: writes cost more, and longer ones more again.
    premium = (row.usd - row.output_usd - usage.cached * rates.cache_read) / uncached / rates.input if uncached else 1
    prompt_usd = alone.cached * theirs.cache_read + (alone.prompt - alone.cached) * theirs.input * premium
    step, before, after = sent.meter.unbilled_fold or ("", 0, 0)
    return replace(
        row,
        alone_tokens=alone.prompt,
        alone_usd=prompt_usd + usage.output * theirs.output + alone.compaction_usd,
        missed=missed,
        missed_usd=missed * max(rates.input * premium - rates.cache_read, 0),
        cause=cause,
        fold_step=step,
        fold_before=before,
        fold_after=after,
    )


def _grown(sent: Sent, limits: Limits, usage: Usage, measured: bool) -> int:
    """Tokens that the client added since its last call; all of them, at first sight."""
    meter = sent.meter
    added = sent.client_bytes - meter.baseline.raw_bytes
    if meter.unbilled_fold or not (measured and meter.count.measured):
        return limits.to_tokens(added)
    # The provider also counts what we cannot weigh, such as encrypted reasoning, so only our edits are estimated.
    return usage.prompt - meter.count.sent_tokens + limits.to_tokens(added - (sent.sent_bytes - meter.count.sent_bytes))


def _miss(sent: Sent, usage: Usage, grown: int) -> tuple[int, Cause]:
    previous, folded = sent.earlier.count.sent_tokens, sent.meter.unbilled_fold
    if not previous:
        return 0, Cause.NONE
    sent_before = usage.prompt - max(grown, 0) if folded else min(previous, usage.prompt)
    missed = max(sent_before - usage.cached, 0)
    if folded and sent.miss_cause in (Cause.NONE, Cause.SIGNATURE):
        return missed, Cause.FOLD
    return (missed, sent.miss_cause or Cause.UNKNOWN) if missed >= _CACHE_GRAIN else (0, Cause.NONE)


def _bare(sent: Sent, limits: Limits, usage: Usage) -> _Alone:
    """Until the first fold, the client's request is ours but for our tools, notices and savings on arrival."""
    earlier = sent.earlier
    prompt = max(usage.prompt + limits.to_tokens(sent.client_bytes - sent.sent_bytes), 1)
    cached = usage.cached and usage.cached + earlier.baseline.alone - earlier.count.sent_tokens
    return _Alone(prompt, min(max(cached, 0), prompt))


def _had_we_not_folded(sent: Sent, limits: Limits, usage: Usage, grown: int, cause: Cause) -> _Alone:
    earlier = sent.earlier
    window = min(limits.window, _ORDINARY_WINDOW) if sent.model.source is Source.TABLE else limits.window
    summary = min(_COMPACTION_TOKENS, window // 10)
    restart = limits.static + summary
    if earlier.baseline.alone > max(_COMPACTS_AT * window, restart):
        rates = sent.model.rates(earlier.baseline.alone)
        price = earlier.baseline.alone * (rates.cache_read if usage.cached else rates.input) + summary * rates.output
        return _Alone(restart + max(grown, 0), min(usage.cached, limits.static), price)
    prompt = min(max(earlier.baseline.alone + grown, limits.static, 1), window)
    caches = usage.reports_cache and (usage.cached or not earlier.cache.uncached)
    ours_only = cause in (Cause.NONE, Cause.FOLD, Cause.SIGNATURE)
    return _Alone(prompt, min(earlier.baseline.alone if caches and ours_only else usage.cached, prompt))
