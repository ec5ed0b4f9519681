"""Pricing each round, and estimating what the same call would have cost without us."""

import logging
from dataclasses import dataclass, replace

from bili_addon.fold.meter import Meter
from bili_addon.fold.terms import Terms
from bili_addon.session.models import Model, Source
from bili_addon.session.rounds import parts_of
from bili_addon.session.visit import Visit
from bili_addon.store.ledger import Cause, Line, Purpose
from bili_addon.wire.base import Reply, Usage

logger = logging.getLogger("bili")

# How a client behaves alone: near the window it replaces its history with a summary.
_COMPACTS_AT, _COMPACTION_TOKENS = 0.83, 5000
# The price table gives the most that a model takes, which a client or an account may not use. Unless somebody says
# otherwise we assume the ordinary window, which claims the smaller saving.
_ORDINARY_WINDOW = 200_000
_CACHE_GRAIN = 1024  # providers cache in steps, so a miss smaller than this is none


@dataclass(frozen=True)
class Circumstances:
    """Of the first round of a call in a conversation."""

    earlier: Meter
    terms: Terms
    unfolded_extra: int | None  # before any fold: tokens that the client's own request had more than ours
    grown: int  # tokens that the client added since its last call; all of them, at first sight
    fold: tuple[str, int, int] | None
    upset: Cause  # what, other than a fold, we know to have cost the cache


def usage_of(visit: Visit, reply: Reply | None, estimate: int) -> tuple[Usage, bool]:
    """With whether the provider reported it."""
    if reply and reply.usage:
        return reply.usage, True
    output = visit.terms().tokens(sum(part.weight for part in parts_of(visit.wire, reply)))
    return Usage(estimate, output=output, reports_cache=False), False


def priced(visit: Visit, purpose: Purpose, usage: Usage, measured: bool) -> Line:
    model, lane = visit.model, visit.services.lane
    rates = model.rates(usage.prompt)
    hourly = min(usage.written_for_an_hour, usage.written)
    output_usd = usage.output * rates.output
    usd = usage.fresh * rates.input + usage.cached * rates.cache_read + output_usd
    usd += (usage.written - hourly) * rates.cache_write + hourly * rates.cache_write_1h
    line = Line(
        conversation=visit.conversation or None,
        run=lane.run,
        lane=lane.name,
        at=visit.at,
        kind=purpose,
        model=model.name,
        fresh=usage.fresh,
        cached=usage.cached,
        written=usage.written,
        output=usage.output,
        measured=measured,
        priced=model.listing.known,
        usd=usd,
        output_usd=output_usd,
        read_price=rates.cache_read,
    )
    return replace(line, alone_tokens=usage.prompt, alone_usd=usd) if purpose is Purpose.SIDE else line


def explained(line: Line, model: Model, usage: Usage, now: Circumstances) -> Line:
    """Add why the cache missed, and the comparison with the client alone."""
    missed, cause = _miss(usage, now) if line.measured and usage.reports_cache else (0, Cause.NONE)
    uncached = usage.fresh + usage.written
    rates = model.rates(usage.prompt)
    # What we paid for a token that was not cached, over the list price: writes cost more, and longer ones more again.
    premium = (line.usd - line.output_usd - usage.cached * rates.cache_read) / uncached / rates.input if uncached else 1
    alone, cached, compaction_usd = _alone(model, usage, now, cause)
    theirs = model.rates(alone)
    alone_usd = cached * theirs.cache_read + (alone - cached) * theirs.input * premium + usage.output * theirs.output
    step, before, after = now.fold or ("", 0, 0)
    return replace(
        line,
        alone_tokens=alone,
        alone_usd=alone_usd + compaction_usd,
        missed=missed,
        missed_usd=missed * max(rates.input * premium - rates.cache_read, 0),
        cause=cause,
        fold_step=step,
        fold_before=before,
        fold_after=after,
    )


def log(line: Line, round_number: int) -> None:
    prompt = line.fresh + line.cached + line.written
    fold = f" fold={line.fold_step}:{line.fold_before}->{line.fold_after}" if line.fold_step else ""
    logger.info(
        "[sess=%s] [acp-usage] round %d input=%d cached=%d (cache hit %d%%) output=%d %s %r%s%s",
        *(line.conversation or "-", round_number, prompt, line.cached, 100 * line.cached // max(prompt, 1)),
        *(line.output, line.kind.value, line.model[:100], fold, "" if line.measured else " estimated"),
    )


def _miss(usage: Usage, now: Circumstances) -> tuple[int, Cause]:
    if not now.earlier.sent_tokens:
        return 0, Cause.NONE
    sent_before = usage.prompt - max(now.grown, 0) if now.fold else min(now.earlier.sent_tokens, usage.prompt)
    missed = max(sent_before - usage.cached, 0)
    if now.fold and now.upset in (Cause.NONE, Cause.SIGNATURE):
        return missed, Cause.FOLD
    return (missed, now.upset or Cause.UNKNOWN) if missed >= _CACHE_GRAIN else (0, Cause.NONE)


def _alone(model: Model, usage: Usage, now: Circumstances, cause: Cause) -> tuple[int, int, float]:
    """The client's own prompt, how much of it would have been cached, and the price of a compaction if one is due."""
    before, terms = now.earlier.alone, now.terms
    if now.unfolded_extra is not None:
        alone = max(usage.prompt + now.unfolded_extra, 1)
        cached = usage.cached and usage.cached + before - now.earlier.sent_tokens
        return alone, min(max(cached, 0), alone), 0
    window = min(terms.window, _ORDINARY_WINDOW) if model.source is Source.TABLE else terms.window
    restart = terms.static + _COMPACTION_TOKENS
    if before > max(_COMPACTS_AT * window, restart):
        rates = model.rates(before)
        price = before * (rates.cache_read if usage.cached else rates.input) + _COMPACTION_TOKENS * rates.output
        return restart + max(now.grown, 0), min(usage.cached, terms.static), price
    alone = min(max(before + now.grown, terms.static, 1), window)
    caches = usage.reports_cache and (usage.cached or not now.earlier.uncached)
    ours_only = cause in (Cause.NONE, Cause.FOLD, Cause.SIGNATURE)
    return alone, min(before if caches and ours_only else usage.cached, alone), 0
