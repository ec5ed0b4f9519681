"""Pricing each round, as a line of the ledger and of the log."""

import logging
from dataclasses import replace

from bili_addon.session.rounds import parts_of
from bili_addon.session.visit import Visit
from bili_addon.store.ledger import Line, Purpose
from bili_addon.wire.base import Reply, Usage

logger = logging.getLogger("bili")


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


def log(line: Line, round_number: int) -> None:
    prompt = line.fresh + line.cached + line.written
    fold = f" fold={line.fold_step}:{line.fold_before}->{line.fold_after}" if line.fold_step else ""
    logger.info(
        "[sess=%s] [acp-usage] round %d input=%d cached=%d (cache hit %d%%) output=%d %s %r%s%s",
        *(line.conversation or "-", round_number, prompt, line.cached, 100 * line.cached // max(prompt, 1)),
        *(line.output, line.kind.value, line.model[:100], fold, "" if line.measured else " estimated"),
    )
