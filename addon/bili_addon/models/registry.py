"""What is known of the model behind a call: its window, with where that figure comes from, and its prices."""

import asyncio
import json
import math
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from cachetools import LRUCache

from bili_addon.config import Compress
from bili_addon.models import catalogue
from bili_addon.models.catalogue import Listing, Rates
from bili_addon.store import windows
from bili_addon.store.codec import storable
from bili_addon.store.database import StoreError
from bili_addon.store.workers import Store
from bili_addon.transport.addresses import is_private
from bili_addon.transport.call import Call
from bili_addon.transport.upstream import Upstream, UpstreamError, whole_body
from bili_addon.wire import caller
from bili_addon.wire.base import MISSHAPEN

DEFAULT_WINDOW = 128_000
_PROBE_SECONDS = 2
_LOCAL_RECHECK_SECONDS = 60  # a local server may load the model later, or be restarted with another window
_MOST_MODELS = 256


class Source(StrEnum):
    """Of a window's size."""

    OVERFLOW = "overflow error"
    PROVIDER = "provider"
    REQUEST = "request"
    TABLE = "price table"
    DEFAULT = "default"
    SETTING = "your setting"


@dataclass(frozen=True)
class Model:
    name: str
    upstream: str
    listing: Listing
    settings: Compress
    window: int
    source: Source
    single_slot: bool = False

    @property
    def guessed(self) -> bool:
        return self.source is Source.DEFAULT

    @property
    def most_reserved(self) -> int:
        """Of the window, for the reply."""
        return int(self.window * self.settings.output_headroom_max_pct)

    @property
    def usual_bytes_per_token(self) -> float:
        older = any(version in self.name for version in ("-3", "4-0", "4-1", "4-2", "4-5", "4-6", "4.5", "4.6"))
        if "claude" in self.name:
            return 2.8 if older else 2.3
        return 2.8 if "gemini" in self.name else 3.3

    def rates(self, prompt_tokens: int) -> Rates:
        rates = self.listing.rates(prompt_tokens)
        if profile := self.settings.price_profile:
            write = rates.input * profile.w
            return Rates(rates.input, rates.input * profile.r, write, write, rates.input * profile.q)
        return rates


@dataclass(frozen=True)
class _Facts:
    listing: Listing
    declared: int | None = None
    single_slot: bool = False
    suspected: int | None = None  # from a refusal that gave no number; not worth keeping past this process
    expires: float = math.inf


class Models:
    def __init__(self, store: Store, upstream: Upstream) -> None:
        self._store = store
        self._upstream = upstream
        self._facts: LRUCache[tuple[str, str], _Facts] = LRUCache(_MOST_MODELS)

    async def describe(self, call: Call, name: str, settings: Compress) -> Model:
        asked = caller.declared_window(call.headers)
        key = (call.provider + " (long context)" * bool(asked), storable(name))
        facts = self._facts.get(key)
        if facts is None or facts.expires < time.monotonic():
            facts = replace(await self._research(call, name), suspected=facts.suspected if facts else None)
            self._facts[key] = facts
        learned = None
        with suppress(StoreError):
            learned = self._store.peek(lambda db: windows.learned(db, *key))
        candidates = (
            (facts.suspected, Source.OVERFLOW),
            # A local server is asked again now and then, so its own word is the newer.
            (facts.declared if facts.expires < math.inf else None, Source.PROVIDER),
            (learned, Source.OVERFLOW),
            (facts.declared, Source.PROVIDER),
            (asked, Source.REQUEST),
            (facts.listing.window, Source.TABLE),
            (DEFAULT_WINDOW, Source.DEFAULT),
        )
        window, source = next((tokens, source) for tokens, source in candidates if tokens)
        if settings.model_context_limit:
            window, source = settings.model_context_limit.of(window), Source.SETTING
        return Model(key[1], key[0], facts.listing, settings, window, source, facts.single_slot)

    def learn(self, model: Model, limit: int, stated: bool) -> Model:
        key = (model.upstream, model.name)
        if facts := self._facts.get(key):
            self._facts[key] = replace(facts, suspected=None if stated and self._store.healthy else limit)
        if stated:
            self._store.write_later(lambda db: windows.learn(db, *key, limit))
        return replace(model, window=min(limit, model.window), source=Source.OVERFLOW)

    def accepted(self, model: Model, prompt_tokens: int) -> None:
        """A larger request that succeeds disproves what an error taught."""
        key = (model.upstream, model.name)
        if model.source is Source.OVERFLOW and prompt_tokens > model.window and (facts := self._facts.get(key)):
            self._facts[key] = replace(facts, suspected=None)
            self._store.write_later(lambda db: windows.forget(db, *key))

    async def _research(self, call: Call, name: str) -> _Facts:
        listing = await asyncio.to_thread(catalogue.lookup, name, call.url.partition("?")[0])
        # A probe carries the client's key, so only the path is ever changed.
        base, chat, _ = urlsplit(call.url).path.rpartition("/chat/completions")
        if listing.window or not chat:
            return _Facts(listing)
        if not is_private(call.url):
            return _Facts(listing, _listed_window(await self._get(call, f"{base}/models"), name))
        root = base.removesuffix("/v1")
        listed, llama, ollama = await asyncio.gather(
            *(self._get(call, path) for path in (f"{base}/models", f"{root}/props", f"{root}/api/ps"))
        )
        window = _field(llama, "default_generation_settings", "n_ctx") or _listed_window(ollama, name)
        single_slot = _field(llama, "total_slots") == 1 or _field(ollama, "models") is not None
        expires = time.monotonic() + _LOCAL_RECHECK_SECONDS * (1 if window or not single_slot else 0)
        return _Facts(listing, _size(window) or _listed_window(listed, name), single_slot, expires=expires)

    async def _get(self, call: Call, path: str) -> Any:
        url = urlsplit(call.url)._replace(path=path, query="").geturl()
        headers = call.headers.copy()
        for name in ("Content-Type", "Content-Encoding", "Accept"):
            headers.popall(name, None)
        with suppress(UpstreamError, aiohttp.ClientError, TimeoutError, ValueError, RecursionError):
            probe = replace(call, method="GET", url=url, headers=headers, body=b"")
            async with asyncio.timeout(_PROBE_SECONDS), self._upstream.send(probe) as response:
                return json.loads(await whole_body(response)) if response.status == 200 else None
        return None


def _field(value: Any, *path: str) -> Any:
    with suppress(*MISSHAPEN):
        for key in path:
            value = value[key]
        return value
    return None


def _size(value: Any) -> int | None:
    return value if isinstance(value, int) and value > 0 else None


def _listed_window(listing: Any, name: str) -> int | None:
    with suppress(*MISSHAPEN):
        for entry in listing.get("data") or listing["models"]:
            if (entry.get("id") or entry["name"]) in (name, f"{name}:latest"):
                return _size(entry.get("max_model_len") or entry.get("context_length") or entry.get("context_window"))
    return None
