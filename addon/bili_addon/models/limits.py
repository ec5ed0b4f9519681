"""Turning the user's settings and what is known of a model into the terms that the kernel folds on."""

from bili_addon.fold.limits import Limits, Prices
from bili_addon.fold.meter import Meter
from bili_addon.models.registry import Model
from bili_addon.wire.base import Wire
from bili_addon.wire.request import Request

_UNCACHED_CALLS = 4  # in a row, after which we price folds as if there were no cache
_SHORT_CACHE_SECONDS = 300
_NEVER = 10**12


def limits_for(model: Model, request: Request, static: int, ratio: float, prices: Prices, can_recall: bool) -> Limits:
    settings, wire = model.settings, request.wire
    wanted = settings.budget.of(model.window) if settings.budget else None
    growth = settings.nudge_growth_tokens
    if not can_recall:  # so fold only as far as the window demands
        wanted, growth = wanted or model.window, growth or _NEVER
    return Limits(
        window=model.window,
        static=static,
        reserve=min(request.envelope.output_limit, model.most_reserved) if wire.reserves_output else 0,
        wanted_budget=wanted,
        price_step=min(model.listing.steps, default=None),
        prices=prices,
        bytes_per_token=ratio,
        binds_thinking=wire.binds_thinking(model.name),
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
    )


def prices_for(model: Model, wire: Wire, meter: Meter, cache_seconds: int) -> Prices:
    rates = model.rates(meter.count.sent_tokens)
    if meter.cache.uncached >= _UNCACHED_CALLS:
        return Prices(1, 1, rates.output / rates.input)
    hourly = cache_seconds > _SHORT_CACHE_SECONDS and not wire.reserves_output
    write = rates.cache_write_1h if hourly else rates.cache_write
    return Prices(rates.cache_read / rates.input, write / rates.input, rates.output / rates.input)
