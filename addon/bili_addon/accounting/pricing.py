"""Pricing each round, as a row of the ledger and a line of the log."""

import logging

from bili_addon.accounting.sent import Charge, Sent
from bili_addon.models.catalogue import Rates
from bili_addon.store.ledger import LedgerRow, Purpose
from bili_addon.wire.base import Usage

logger = logging.getLogger("bili")


def cost(usage: Usage, rates: Rates) -> float:
    """The price of one request, in dollars."""
    long_lived = min(usage.written_for_an_hour, usage.written)
    writes = (usage.written - long_lived) * rates.cache_write + long_lived * rates.cache_write_1h
    return usage.fresh * rates.input + usage.cached * rates.cache_read + writes + usage.output * rates.output


def priced(sent: Sent, purpose: Purpose, charge: Charge) -> LedgerRow:
    """The row of one request, without what it would have cost the client alone."""
    model, lane, usage = sent.model, sent.lane, charge.usage
    rates = model.rates(charge.context)
    usd = cost(usage, rates)
    return LedgerRow(
        conversation=sent.conversation or None,
        run=lane.run,
        lane=lane.name,
        at=sent.at,
        kind=purpose,
        model=model.name,
        fresh=usage.fresh,
        cached=usage.cached,
        written=usage.written,
        output=usage.output,
        measured=charge.reported,
        priced=model.listing.known,
        usd=usd,
        output_usd=usage.output * rates.output,
        read_price=rates.cache_read,
        alone_tokens=usage.prompt if purpose is Purpose.SIDE else 0,
        alone_usd=usd if purpose is Purpose.SIDE else 0,
    )


def log(row: LedgerRow, round_number: int) -> None:
    """Write a request's usage to the log."""
    prompt = row.prompt
    fold = f" fold={row.fold_step}:{row.fold_before}->{row.fold_after}" if row.fold_step else ""
    logger.info(
        "[sess=%s] [acp-usage] round %d input=%d cached=%d (cache hit %d%%) output=%d %s %r%s%s",
        *(row.conversation or "-", round_number, prompt, row.cached, 100 * row.cached // max(prompt, 1)),
        *(row.output, row.kind.value, row.model[:100], fold, "" if row.measured else " estimated"),
    )
