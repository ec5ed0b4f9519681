"""Pricing each round, and estimating what the same call would have cost without us."""

import logging
from dataclasses import dataclass, replace

from bili_addon.fold.meter import Meter
from bili_addon.fold.terms import Terms
from bili_addon.lane import Lane
from bili_addon.session.models import Model
from bili_addon.store.ledger import Cause, Line, Purpose
from bili_addon.wire.base import Usage

logger = logging.getLogger("bili")

# How a client behaves alone: near the window it replaces its history with a summary.
_COMPACTS_AT, _COMPACTION_TOKENS = 0.83, 5000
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


def priced(
    lane: Lane, conversation: str | None, at: float, purpose: Purpose, model: Model, usage: Usage, measured: bool
) -> Line:
    rates = model.rates(usage.prompt)
    hourly = min(usage.written_for_an_hour, usage.written)
    output_usd = usage.output * rates.output
    usd = usage.fresh * rates.input + usage.cached * rates.cache_read + output_usd
    usd += (usage.written - hourly) * rates.cache_write + hourly * rates.cache_write_1h
    counts = (usage.fresh, usage.cached, usage.written, usage.output)
    line = Line(
        conversation,
        lane.run,
        lane.name,
        at,
        purpose,
        model.name,
        *counts,
        measured,
        model.listing.known,
        usd,
        output_usd,
        rates.cache_read,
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
        return alone, min(usage.cached, alone), 0
    restart = terms.static + _COMPACTION_TOKENS
    if before > max(_COMPACTS_AT * terms.window, restart):
        rates = model.rates(before)
        price = before * (rates.cache_read if usage.cached else rates.input) + _COMPACTION_TOKENS * rates.output
        return restart + max(now.grown, 0), min(usage.cached, terms.static), price
    alone = min(max(before + now.grown, terms.static, 1), terms.window)
    ours_only = cause in (Cause.NONE, Cause.FOLD, Cause.SIGNATURE) and not now.earlier.uncached
    return alone, min(before if ours_only and usage.reports_cache else usage.cached, alone), 0
