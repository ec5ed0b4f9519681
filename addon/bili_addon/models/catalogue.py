"""Each model's window and prices, from the offline table of genai-prices."""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from bili_addon.models import names, providers
from bili_addon.models.names import ModelName
from bili_addon.transport.addresses import is_private

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

LONG_CONTEXT = 1_000_000
_WITHOUT_BETA_HEADER = 200_000  # Sonnet 4 and 4.5, which routers list with the window that takes the header
_GPT_OUTPUT = 128_000  # from GPT-5 on, the listed window includes this room, which input may not use
_TYPICAL_CACHE_READ = 0.1  # of the input price


@dataclass(frozen=True)
class Rates:
    """US dollars a token."""

    input: float
    cache_read: float
    cache_write: float
    cache_write_1h: float  # for an entry that lives an hour or longer
    output: float


@dataclass(frozen=True)
class Listing:
    """What the table says of one model at one host."""

    window: int | None
    """The most input tokens that the model takes."""
    known: bool
    """Whether the prices are the model's own. If not, they are typical ratios on a nominal input price."""
    bands: tuple[Rates, ...]
    """The rates up to the first step, then above each step."""
    steps: tuple[int, ...] = ()
    """The context sizes above which the whole request costs more."""
    related_window: int | None = None
    """Where the table gives no window: that of the nearest model of the same family."""

    def rates(self, prompt_tokens: int) -> Rates:
        """The rates of a request of this size."""
        return self.bands[bisect_left(self.steps, prompt_tokens)]


_TYPICAL = Rates(input=1e-6, cache_read=0.1e-6, cache_write=1e-6, cache_write_1h=1e-6, output=4e-6)
_TYPICAL_CLAUDE = Rates(input=1e-6, cache_read=0.1e-6, cache_write=1.25e-6, cache_write_1h=2e-6, output=5e-6)
_UNLISTED = Listing(window=None, known=False, bands=(_TYPICAL,))


@lru_cache(maxsize=256)
def lookup(model: str, url: str) -> Listing:
    """The listing of `model` as served at `url`. The first call loads the table, so make it off the event loop."""
    name, provider = names.parse(model), providers.at(url)
    runs_locally = is_private(url) and not name.hosted_only  # with whatever window it was started with
    is_an_alias = name.family == "claude" and not provider.serves_claude
    if runs_locally or is_an_alias:
        return _UNLISTED
    entries = list(_entries(name, url))
    listed = next((entry.context_window for entry in entries if entry.context_window), None)
    window = LONG_CONTEXT if name.asks_for_long_context else _for_input(name, listed)
    related = None if window else _window_of_nearest_relative(name)
    if most := provider.largest_window:
        window, related = min(window or related or most, most), None
    return replace(_priced(name, entries), window=window, related_window=related)


def _entries(name: ModelName, url: str) -> Iterator["ModelInfo"]:
    """Entries for the model, best first: the provider's at `url`, its maker's, then OpenRouter's, which fills gaps."""
    from genai_prices import Usage, calc_price

    makers_spelling = name.bare.replace(".", "-") if name.family == "claude" else name.bare
    for spelling, api_url in ((name.full, url), (name.bare, url), (name.bare, None), (makers_spelling, None)):
        with suppress(LookupError):
            yield calc_price(Usage(), spelling, provider_api_url=api_url).model
    yield from (entry for entry in _models_of("openrouter") if entry.id.rpartition("/")[2] == name.bare)


@cache
def _models_of(provider_id: str) -> list["ModelInfo"]:
    from genai_prices.data import providers as table

    return [model for provider in table if provider.id == provider_id for model in provider.models]


def _for_input(name: ModelName, window: int | None) -> int | None:
    """How much of a listed window an ordinary request's input may use."""
    if not window:
        return None
    if name.family == "claude" and "sonnet" in name.words and not name.is_claude(4, 6):
        return min(window, _WITHOUT_BETA_HEADER)
    if name.is_gpt(5) and window > 2 * _GPT_OUTPUT:
        return window - _GPT_OUTPUT
    return window


def _window_of_nearest_relative(name: ModelName) -> int | None:
    """The window of the family's newest model that is no newer than this one, of the same line if there is one.

    New models come out faster than the table does, and a window seldom shrinks from one to the next.
    """
    if not name.family:
        return None
    best = None
    for entry in _models_of("openrouter"):
        other = names.parse(entry.id)
        if other.family != name.family or not other.version or other.version > (name.version or other.version):
            continue
        if window := _for_input(other, entry.context_window):
            shared, foreign = len(other.words & name.words), len(other.words - name.words)
            nearness = (shared, other.version, -foreign, window)
            best = max(best or nearness, nearness)
    return best[-1] if best else None


def _priced(name: ModelName, entries: "list[ModelInfo]") -> Listing:
    """A listing with prices only. The best entry alone sets them: a model that is free here may cost elsewhere."""
    price_lists = [entry.get_prices(datetime.now(UTC)) for entry in entries]
    if not price_lists or not _price(price_lists[0], "input", 0):
        return replace(_UNLISTED, bands=(_TYPICAL_CLAUDE,)) if name.family == "claude" else _UNLISTED
    prices = price_lists[0]
    steps = sorted({tier.start for tier in getattr(prices.input_mtok, "tiers", ())})
    bands = tuple(_rates(name, prices, step + 1, _read_share(price_lists)) for step in (0, *steps))
    return Listing(None, known=True, bands=bands, steps=tuple(steps))


def _read_share(price_lists: "list[ModelPrice]") -> float:
    """A cached token's price over a fresh one's, from any list that has both. A missing price is no lack of a cache."""
    for prices in price_lists:
        read, fresh = _price(prices, "cache_read", 0), _price(prices, "input", 0)
        if read is not None and fresh:
            return read / fresh
    return _TYPICAL_CACHE_READ


def _price(prices: "ModelPrice", unit: str, prompt_tokens: int) -> float | None:
    """Dollars for one token in a request of this size, if the list has that price."""
    from genai_prices.types import TieredPrices

    price = getattr(prices, f"{unit}_mtok", None)
    if isinstance(price, TieredPrices):
        price = next((tier.price for tier in reversed(price.tiers) if prompt_tokens > tier.start), price.base)
    return None if price is None else float(price / 1_000_000)


def _rates(name: ModelName, prices: "ModelPrice", prompt_tokens: int, read_share: float) -> Rates:
    def price(unit: str, otherwise: float) -> float:
        listed = _price(prices, unit, prompt_tokens)
        return otherwise if listed is None else listed

    fresh = price("input", 0)
    # Where writing has no price of its own, the tokens are still billed as input.
    write = max(price("cache_write", fresh), fresh)
    long_write = 2 * fresh if name.family == "claude" else write
    if name.is_gpt(5, 6):
        long_write = price("cache_write_12h", 2.5 * fresh)
    read = price("cache_read", read_share * fresh)
    return Rates(fresh, read, write, price("cache_write_1h", long_write), price("output", 0))
