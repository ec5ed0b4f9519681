"""Why a call missed the cache, and what the same call would have cost the client without us."""

from dataclasses import replace
from typing import NamedTuple

from bili_addon.fold.terms import Terms
from bili_addon.session.models import Source
from bili_addon.session.visit import Visit
from bili_addon.store.ledger import Cause, Line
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


def explained(line: Line, visit: Visit, usage: Usage) -> Line:
    """For the first round of a call, before the visit's meter has taken it in."""
    terms = visit.terms()
    grown = _grown(visit, terms, usage, line.measured)
    missed, cause = _miss(visit, usage, grown) if line.measured and usage.reports_cache else (0, Cause.NONE)
    alone = _had_we_not_folded(visit, terms, usage, grown, cause) if visit.view.folds else _bare(visit, terms, usage)
    rates, theirs = visit.model.rates(usage.prompt), visit.model.rates(alone.prompt)
    uncached = usage.fresh + usage.written
    # What we paid for a token that was not cached, over the list price: writes cost more, and longer ones more again.
    premium = (line.usd - line.output_usd - usage.cached * rates.cache_read) / uncached / rates.input if uncached else 1
    prompt_usd = alone.cached * theirs.cache_read + (alone.prompt - alone.cached) * theirs.input * premium
    step, before, after = visit.meter.unbilled_fold or ("", 0, 0)
    return replace(
        line,
        alone_tokens=alone.prompt,
        alone_usd=prompt_usd + usage.output * theirs.output + alone.compaction_usd,
        missed=missed,
        missed_usd=missed * max(rates.input * premium - rates.cache_read, 0),
        cause=cause,
        fold_step=step,
        fold_before=before,
        fold_after=after,
    )


def _grown(visit: Visit, terms: Terms, usage: Usage, measured: bool) -> int:
    """Tokens that the client added since its last call; all of them, at first sight."""
    meter = visit.meter
    added = visit.request.weight - meter.raw_weight
    if meter.unbilled_fold or not (measured and meter.measured):
        return terms.tokens(added)
    # The provider also counts what we cannot weigh, such as encrypted reasoning, so only our edits are estimated.
    return usage.prompt - meter.sent_tokens + terms.tokens(added - (visit.weight() - meter.sent_weight))


def _miss(visit: Visit, usage: Usage, grown: int) -> tuple[int, Cause]:
    sent, folded = visit.earlier.meter.sent_tokens, visit.meter.unbilled_fold
    if not sent:
        return 0, Cause.NONE
    sent_before = usage.prompt - max(grown, 0) if folded else min(sent, usage.prompt)
    missed = max(sent_before - usage.cached, 0)
    if folded and visit.upset in (Cause.NONE, Cause.SIGNATURE):
        return missed, Cause.FOLD
    return (missed, visit.upset or Cause.UNKNOWN) if missed >= _CACHE_GRAIN else (0, Cause.NONE)


def _bare(visit: Visit, terms: Terms, usage: Usage) -> _Alone:
    """Until the first fold, the client's request is ours but for our tools, notices and savings on arrival."""
    earlier = visit.earlier.meter
    prompt = max(usage.prompt + terms.tokens(visit.request.weight - visit.weight()), 1)
    cached = usage.cached and usage.cached + earlier.alone - earlier.sent_tokens
    return _Alone(prompt, min(max(cached, 0), prompt))


def _had_we_not_folded(visit: Visit, terms: Terms, usage: Usage, grown: int, cause: Cause) -> _Alone:
    earlier = visit.earlier.meter
    window = min(terms.window, _ORDINARY_WINDOW) if visit.model.source is Source.TABLE else terms.window
    summary = min(_COMPACTION_TOKENS, window // 10)
    restart = terms.static + summary
    if earlier.alone > max(_COMPACTS_AT * window, restart):
        rates = visit.model.rates(earlier.alone)
        price = earlier.alone * (rates.cache_read if usage.cached else rates.input) + summary * rates.output
        return _Alone(restart + max(grown, 0), min(usage.cached, terms.static), price)
    prompt = min(max(earlier.alone + grown, terms.static, 1), window)
    caches = usage.reports_cache and (usage.cached or not earlier.uncached)
    ours_only = cause in (Cause.NONE, Cause.FOLD, Cause.SIGNATURE)
    return _Alone(prompt, min(earlier.alone if caches and ours_only else usage.cached, prompt))
