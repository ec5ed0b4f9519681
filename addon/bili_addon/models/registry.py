"""What is known of the model behind a call: its window, with where that figure comes from, and its prices."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from enum import StrEnum

import msgspec
from cachetools import LRUCache

from bili_addon.config import Compress
from bili_addon.models import catalogue, names, probes, providers
from bili_addon.models.catalogue import Listing, Rates
from bili_addon.models.experience import Experience
from bili_addon.models.names import ModelName
from bili_addon.models.providers import HOUR, Provider, Quota
from bili_addon.store import facts, windows
from bili_addon.store.codec import storable
from bili_addon.store.database import StoreError
from bili_addon.store.workers import Store
from bili_addon.transport.addresses import is_private
from bili_addon.transport.call import Call
from bili_addon.transport.upstream import Upstream
from bili_addon.wire import caller
from bili_addon.wire.base import Wire

DEFAULT_WINDOW = 128_000
CLAUDE_CACHE_SECONDS = 300
_LOCAL_RECHECK_SECONDS = 60  # a local server may load the model later, or be restarted with another window
_MOST_MODELS = 256
_NO_EXPERIENCE = Experience()
_EXPERIENCE = "usage of {}"  # the name of a model's fact in the store


class Source(StrEnum):
    """Where the size of a window comes from."""

    OVERFLOW = "overflow error"
    TRUNCATION = "the server silently truncated larger requests"
    PROVIDER = "provider"
    REQUEST = "request"
    TABLE = "price table"
    RELATIVE = "a related model in the price table"
    DEFAULT = "default"
    SETTING = "your setting"


@dataclass(frozen=True)
class Model:
    """One model at one host, under the user's settings."""

    name: str  # as the client asked for it
    upstream: str
    listing: Listing
    settings: Compress
    window: int
    source: Source
    single_slot: bool = False
    provider: Provider = providers.GATEWAY
    experience: Experience = _NO_EXPERIENCE

    @staticmethod
    def from_tables(name: str, url: str, settings: Compress) -> "Model":
        """The model as it is known before any call, with no store and no question to the provider."""
        return _model(("", name), _Known(url, catalogue.lookup(name, url)), settings)

    @property
    def name_parts(self) -> ModelName:
        """The name of the model that really answers, as far as that is known."""
        name = names.parse(self.experience.served_as or self.name)
        is_an_alias = name.family == "claude" and not self.provider.serves_claude
        return names.parse("") if is_an_alias else name

    @property
    def guessed(self) -> bool:
        """Whether nothing at all is known of the window."""
        return self.source is Source.DEFAULT

    @property
    def most_reserved(self) -> int:
        """The most of the window that is kept for the reply."""
        return int(self.window * self.settings.output_headroom_max_pct)

    @property
    def usual_bytes_per_token(self) -> float:
        return self.name_parts.bytes_per_token

    @property
    def binds_thinking(self) -> bool:
        """Whether this host refuses the model's thinking once anything before it has changed."""
        return self.name_parts.binds_thinking and self.provider.checks_thinking

    def binds_thinking_on(self, wire: Wire) -> bool:
        """The same, for a request in this protocol. Only some protocols carry signed thinking."""
        return self.binds_thinking and wire.can_bind_thinking

    @property
    def counts_requests(self) -> bool:
        """Whether each request of ours uses up the user's quota, however small it is."""
        return self.provider.quota is Quota.EVERY_REQUEST

    def expected_cache_seconds(self, asked: int | None) -> int:
        """The life that the cache is said to have. `asked` is what the request asks for, if it does."""
        usual = CLAUDE_CACHE_SECONDS if self.name_parts.family == "claude" else HOUR
        if asked and asked < HOUR and self._caches_unasked:
            asked = None
        return self.provider.cache_seconds or asked or usual

    @property
    def _caches_unasked(self) -> bool:
        """Whether the model has an automatic cache, which a mark for Claude's short-lived one does not shorten."""
        family = self.name_parts.family
        return family not in ("claude", "qwen") if family else not self.provider.serves_claude

    def cache_seconds(self, asked: int | None) -> int:
        """How long after the start of a request its cache entry is gone, by what has been seen so far."""
        return self.experience.cache_seconds(self.expected_cache_seconds(asked))

    def rates(self, prompt_tokens: int) -> Rates:
        """The rates of a request of this size, with the user's own ratios if there are any."""
        rates = self.listing.rates(prompt_tokens)
        if profile := self.settings.price_profile:
            write = rates.input * profile.w
            return Rates(rates.input, rates.input * profile.r, write, write, rates.input * profile.q)
        return rates


@dataclass(frozen=True)
class _Known:
    """What this process knows of a model, whatever the settings."""

    url: str
    listing: Listing
    answer: probes.Answer = probes.NO_ANSWER
    experience: Experience = _NO_EXPERIENCE
    suspected: int | None = None  # from a refusal that gave no number; not worth keeping past this process
    expires: float = math.inf  # when a local server is to be asked again


class Models:
    """Finds out about each model once, and takes in what errors and usage reports teach later."""

    def __init__(self, store: Store, upstream: Upstream) -> None:
        self._store = store
        self._upstream = upstream
        self._known: LRUCache[tuple[str, str], _Known] = LRUCache(_MOST_MODELS)

    async def describe(self, call: Call, name: str, settings: Compress) -> Model:
        """The model that a call asks for."""
        asked = caller.declared_window(call.headers) if providers.at(call.url).serves_claude else None
        key = (f"{call.provider} (long context)" if asked else call.provider, storable(name))
        known = self._known.get(key)
        if known is None:
            known = self._known[key] = await self._research(call, key)
        elif known.expires < time.monotonic():
            known = self._known[key] = await self._probed(call, name, known)
        learned = None
        with suppress(StoreError):
            learned = self._store.peek(lambda db: windows.learned(db, *key))
        return _model(key, known, settings, learned, asked)

    def learn(self, model: Model, limit: int, stated: bool) -> Model:
        """Take in an overflow. `stated` says that the error gave the limit; otherwise it is the refused size."""
        key = (model.upstream, model.name)
        if known := self._known.get(key):
            self._known[key] = replace(known, suspected=None if stated and self._store.healthy else limit)
        if stated:
            self._store.write_later(lambda db: windows.learn(db, *key, limit))
        return replace(model, window=min(limit, model.window), source=Source.OVERFLOW)

    def accepted(self, model: Model, prompt_tokens: int) -> None:
        """Take in a request that was answered. One larger than a learned window disproves it."""
        if prompt_tokens <= model.window:
            return
        key = (model.upstream, model.name)
        if model.source is Source.OVERFLOW and (known := self._known.get(key)):
            self._known[key] = replace(known, suspected=None)
            self._store.write_later(lambda db: windows.forget(db, *key))
        elif model.source is Source.TRUNCATION:
            self.note(model, lambda seen: replace(seen, truncates_above=prompt_tokens))

    def answered_by(self, model: Model, reply_names: str) -> Model:
        """Take in the name that a reply gives. A deployment or an alias is then priced as the model behind it."""
        known = self._known.get((model.upstream, model.name))
        if not known or not reply_names:
            return model
        served_as = storable(reply_names) if _is_another_model(model.name, reply_names, known.url) else ""
        if served_as == model.experience.served_as:
            return model
        listing = catalogue.lookup(served_as or model.name, known.url)
        self._known[model.upstream, model.name] = replace(known, listing=listing)
        return replace(self.note(model, lambda seen: replace(seen, served_as=served_as)), listing=listing)

    def note(self, model: Model, change: Callable[[Experience], Experience]) -> Model:
        """Change what has been seen of a model, for later calls and later launches."""
        key = (model.upstream, model.name)
        known = self._known.get(key)
        experience = change(known.experience if known else model.experience)
        if known:
            self._known[key] = replace(known, experience=experience)
        self._store.write_later(lambda db: facts.put(db, key[0], _EXPERIENCE.format(key[1]), asdict(experience)))
        return replace(model, experience=experience)

    async def _research(self, call: Call, key: tuple[str, str]) -> _Known:
        (upstream, name), url, experience = key, call.url.partition("?")[0], _NO_EXPERIENCE
        with suppress(StoreError, msgspec.ValidationError):
            stored = await self._store.read(lambda db: facts.get(db, upstream, _EXPERIENCE.format(name)))
            experience = msgspec.convert(stored or {}, Experience)
        listing = await asyncio.to_thread(catalogue.lookup, experience.served_as or name, url)
        known = _Known(url, listing, experience=experience)
        return known if listing.window else await self._probed(call, name, known)

    async def _probed(self, call: Call, name: str, known: _Known) -> _Known:
        answer = await probes.ask(self._upstream, call, name)
        if not is_private(call.url):
            return replace(known, answer=answer)
        not_yet_loaded = answer.single_slot and not answer.window
        return replace(known, answer=answer, expires=0 if not_yet_loaded else time.monotonic() + _LOCAL_RECHECK_SECONDS)


def _model(
    key: tuple[str, str], known: _Known, settings: Compress, learned: int | None = None, asked: int | None = None
) -> Model:
    """The model, with its window from the best source. `learned` is from an error, and `asked` from a header."""
    is_local = known.expires < math.inf
    candidates = (
        (known.suspected, Source.OVERFLOW),
        (known.experience.truncation_limit(time.time()), Source.TRUNCATION),
        # A local server is asked again now and then, so its own word is the newer.
        (known.answer.window if is_local else None, Source.PROVIDER),
        (learned, Source.OVERFLOW),
        (known.answer.window, Source.PROVIDER),
        (asked, Source.REQUEST),
        (known.listing.window, Source.TABLE),
        (known.listing.related_window, Source.RELATIVE),
        (DEFAULT_WINDOW, Source.DEFAULT),
    )
    window, source = next((tokens, source) for tokens, source in candidates if tokens)
    if settings.model_context_limit:
        window, source = settings.model_context_limit.of(window), Source.SETTING
    provider, single_slot = providers.at(known.url), known.answer.single_slot
    return Model(key[1], key[0], known.listing, settings, window, source, single_slot, provider, known.experience)


def _is_another_model(asked: str, answered: str, url: str) -> bool:
    """Whether a reply's name tells more than the request's: it is of another family, or only it has a price."""
    if asked == answered:
        return False
    family = names.parse(answered).family
    if family and family != names.parse(asked).family:
        return True
    return not catalogue.lookup(asked, url).known and catalogue.lookup(answered, url).known
