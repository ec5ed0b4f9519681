"""Each model's window and prices, from the offline table of genai-prices."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING

from bili_addon.transport.addresses import is_private

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

_LONG_SUFFIX = "[1m]"
# Routers list these with the window that takes a beta header.
_LONG_ONLY_IN_BETA = re.compile(r"claude-(sonnet-4(?![.-][6-9])|4(\.5)?-sonnet)")
# From GPT-5 on, the listed window includes room for output that input may not use.
_OUTPUT_IN_WINDOW = re.compile(r"gpt-([5-9]|\d\d)\b")
_GPT_OUTPUT = 128_000
# Nobody runs these at home, so a private address that serves one is a gateway to the real thing.
_HOSTED_ONLY = re.compile(r"claude|gemini|grok|codex|gpt-\d|(^|/)o\d")


@dataclass(frozen=True)
class Rates:
    """US dollars a token."""

    input: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    output: float


@dataclass(frozen=True)
class Listing:
    window: int | None
    """The most input tokens that the model takes."""
    known: bool
    """Whether the prices are the model's own. If not, they are typical ratios on a nominal input price."""
    bands: tuple[Rates, ...]
    """The rates up to the first step, then above each step."""
    steps: tuple[int, ...] = ()
    """The context sizes above which the whole request costs more."""

    def rates(self, prompt_tokens: int) -> Rates:
        return self.bands[bisect_left(self.steps, prompt_tokens)]


_TYPICAL = Rates(input=1e-6, cache_read=0.1e-6, cache_write=1e-6, cache_write_1h=1e-6, output=4e-6)
_TYPICAL_CLAUDE = Rates(input=1e-6, cache_read=0.1e-6, cache_write=1.25e-6, cache_write_1h=2e-6, output=5e-6)


@lru_cache(maxsize=256)
def lookup(model: str, url: str) -> Listing:
    """The listing of `model` as served at `url`. The first call loads the table, so make it off the event loop."""
    name = model.strip().lower().removesuffix(_LONG_SUFFIX)
    # A local server's window is whatever it was started with, whatever the model could do.
    found = [] if is_private(url) and not _HOSTED_ONLY.search(name) else list(_matches(name, url))
    window = 1_000_000 if model.lower().endswith(_LONG_SUFFIX) else _window(name, found)
    # The best match alone sets prices: a model that is free here may cost money elsewhere.
    prices = found[0].get_prices(datetime.now(UTC)) if found else None
    if prices is None or not _price(prices, "input", 0):
        return Listing(window, known=False, bands=(_TYPICAL_CLAUDE if "claude" in name else _TYPICAL,))
    steps = sorted({tier.start for tier in getattr(prices.input_mtok, "tiers", ())})
    bands = tuple(_rates(name, prices, step + 1) for step in (0, *steps))
    return Listing(window, known=True, bands=bands, steps=tuple(steps))


def _matches(name: str, url: str) -> Iterator["ModelInfo"]:
    """Entries for the model, best first: the provider's at `url`, its maker's, then OpenRouter's, which fills gaps."""
    from genai_prices.data_snapshot import get_snapshot

    table = get_snapshot()
    # Routers decorate names: "anthropic/claude-x:beta", "us.anthropic.claude-x-v1:0", "claude-x@20250929".
    bare = re.sub(r"^(\w+\.)*anthropic\.|(-v\d+)?[:@].*", "", name.rpartition("/")[2])
    for ref, api_url in ((name, url), (bare, url), (bare, None)):
        with suppress(LookupError):
            yield table.find_provider_model(ref, None, None, api_url)[1]
    router = table.find_provider(None, "openrouter", None)
    yield from (entry for entry in router.models if entry.id.rpartition("/")[2] == bare)


def _window(name: str, found: "list[ModelInfo]") -> int | None:
    window = next((entry.context_window for entry in found if entry.context_window), None)
    if window and _LONG_ONLY_IN_BETA.search(name):
        return min(window, 200_000)
    if window and window > 2 * _GPT_OUTPUT and _OUTPUT_IN_WINDOW.search(name):
        return window - _GPT_OUTPUT
    return window


def _price(prices: "ModelPrice", unit: str, prompt_tokens: int) -> float | None:
    from genai_prices.types import calc_unit_price

    price = getattr(prices, f"{unit}_mtok")
    return None if price is None else float(calc_unit_price(price, 1, prompt_tokens, 1_000_000))


def _rates(name: str, prices: "ModelPrice", prompt_tokens: int) -> Rates:
    def price(unit: str, otherwise: float) -> float:
        listed = _price(prices, unit, prompt_tokens)
        return otherwise if listed is None else listed

    fresh = price("input", 0)
    # Where writing has no price of its own, the tokens are still billed as input.
    write = max(price("cache_write", fresh), fresh)
    write_1h = price("cache_write_1h", 2 * fresh if "claude" in name else write)
    return Rates(fresh, price("cache_read", fresh), write, write_1h, price("output", 0))
