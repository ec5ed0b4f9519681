"""Turning the user's settings and what is known of a model into the limits and prices that the kernel folds on."""

from dataclasses import replace

from bili_addon.dialects import Client
from bili_addon.fold.limits import Limits, Prices
from bili_addon.fold.meter import Meter
from bili_addon.models.catalogue import Rates
from bili_addon.models.providers import HOUR
from bili_addon.models.registry import Model, Source
from bili_addon.wire.base import Wire

_NEVER = 10**12
_USUAL_COMPACTION_SHARE = 0.83
_ORDINARY_WINDOW = 200_000


def limits_of(
    model: Model,
    wire: Wire,
    output_limit: int,
    static: int,
    ratio: float,
    prices: Prices,
    can_recall: bool = True,
    client: Client | None = None,
) -> Limits:
    """The limits of one request. `output_limit` and `static` are in tokens, and `ratio` in bytes a token."""
    settings = model.settings
    wanted = settings.budget.of(model.window) if settings.budget else None
    growth = settings.nudge_growth_tokens
    # Fold only as far as the window demands where nothing could be got back, or where only our own calls would count.
    if not can_recall or model.counts_requests:
        wanted, growth = wanted or model.window, growth or _NEVER
    return Limits(
        window=model.window,
        static=static,
        reserve=min(output_limit, model.most_reserved) if wire.reserves_output else 0,
        wanted_budget=wanted,
        price_step=min(model.listing.steps, default=None),
        prices=prices,
        bytes_per_token=ratio,
        binds_thinking=model.binds_thinking_on(wire),
        pairs_thinking=wire.pairs_thinking,
        pressure_share=settings.max_context_limit,
        # A protected zone is not given up on a guess: the provider will say if it is too much.
        emergency_share=_NEVER if model.guessed else settings.emergency_threshold_percent,
        growth_step=growth,
        recent_turns=settings.preserve_recent_messages,
        recent_tokens=settings.preserve_recent_tokens,
        protected_tools=settings.protected_tools,
        protected_latest_tools=settings.protected_latest_tools,
        tiers=settings.tiers,
        client_compacts_at=_compaction_point(model, client, output_limit),
    )


def _compaction_point(model: Model, client: Client | None, output_limit: int) -> int:
    """The context size at which the client alone would compact."""
    if seen := model.experience.compaction_point(client.name if client else ""):
        return min(seen, model.window)
    # Some clients give their own idea of the window as the limit on the reply, which is better than our guess.
    tells_its_window = model.source is Source.RELATIVE and _ORDINARY_WINDOW <= output_limit < model.window
    if client and (point := client.compaction_point(output_limit if tells_its_window else model.window)):
        return point
    # A table gives the most that a model takes, which an unknown client may not use. Less claims the smaller saving.
    from_a_table = model.source in (Source.TABLE, Source.RELATIVE)
    return int(_USUAL_COMPACTION_SHARE * (min(model.window, _ORDINARY_WINDOW) if from_a_table else model.window))


def prices_of(rates: Rates, long_lived: bool = False) -> Prices:
    """List prices, in uncached input tokens. `long_lived` says that cache entries are written for an hour or more."""
    write = rates.cache_write_1h if long_lived else rates.cache_write
    return Prices(rates.cache_read / rates.input, write / rates.input, rates.output / rates.input)


def prices_for(model: Model, meter: Meter, asked_cache_seconds: int | None) -> Prices:
    """The prices that this conversation really pays: a resent token costs a write whenever the cache misses."""
    long_lived = (asked_cache_seconds or 0) >= HOUR
    listed = prices_of(model.rates(meter.count.sent_tokens), long_lived)
    hit_rate, seen = meter.cache.hit_rate, model.experience
    write = listed.write if hit_rate else 1  # with no cache, nothing is written to one
    prices = replace(listed, read=hit_rate * listed.read + (1 - hit_rate) * write, write=write)
    if seen.summary_read is None:
        return prices
    return replace(prices, summary_read=seen.summary_read / seen.summary_yield, summary_tokens=seen.summary_tokens)
