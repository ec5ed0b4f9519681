"""Asking a provider for the window of a model that the price table does not give."""

import asyncio
import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote, urlsplit

import aiohttp

from bili_addon.transport.addresses import is_private
from bili_addon.transport.call import Call
from bili_addon.transport.upstream import Upstream, UpstreamError, whole_body
from bili_addon.wire.base import MISSHAPEN

_PROBE_SECONDS = 2
_OPENAI_CALL = re.compile(r"(.*)/(?:chat/completions|responses)")
_ANTHROPIC_CALL = re.compile(r"(.*)/messages(?:/count_tokens)?")
_GEMINI_CALL = re.compile(r"(.*/models/[^/:]+):\w+")
_WINDOW_KEYS = ("max_input_tokens", "inputTokenLimit", "max_model_len", "context_length", "context_window")


@dataclass(frozen=True)
class Answer:
    window: int | None = None
    single_slot: bool = False  # the server works on one request at a time


NO_ANSWER = Answer()


async def ask(upstream: Upstream, call: Call, model: str) -> Answer:
    """What the server behind `call` says of the model. A server that says nothing in time gives an empty answer."""

    async def get(path: str) -> Any:
        return await _get(upstream, call, path)

    path = urlsplit(call.url).path
    if gemini := _GEMINI_CALL.fullmatch(path):
        return Answer(_window_in(await get(gemini[1])))
    if anthropic := _ANTHROPIC_CALL.fullmatch(path):
        base, page = anthropic[1], f"{anthropic[1]}/models/{quote(model, safe='', errors='replace')}"
    elif openai := _OPENAI_CALL.fullmatch(path):
        base, page = openai[1], f"{openai[1]}/models"
    else:
        return NO_ANSWER
    if not is_private(call.url):
        described = await get(page)
        return Answer(_window_in(described) or _window_in(_entry(described, model)))
    root = base.removesuffix("/v1")
    described, llama, ollama = await asyncio.gather(get(page), get(f"{root}/props"), get(f"{root}/api/ps"))
    windows = (
        _size(_field(llama, "default_generation_settings", "n_ctx")),
        *map(_window_in, (_entry(ollama, model), described, _entry(described, model))),
    )
    single_slot = _field(llama, "total_slots") == 1 or _field(ollama, "models") is not None
    return Answer(next(filter(None, windows), None), single_slot)


async def _get(upstream: Upstream, call: Call, path: str) -> Any:
    """The JSON at another path of the call's host, or None. It carries the client's key, so the host never changes."""
    url = urlsplit(call.url)
    key = "&".join(pair for pair in url.query.split("&") if pair.startswith("key="))  # as Gemini takes it
    headers = call.headers.copy()
    for name in ("Content-Type", "Content-Encoding", "Accept"):
        headers.popall(name, None)
    probe = replace(call, method="GET", url=url._replace(path=path, query=key).geturl(), headers=headers, body=b"")
    with suppress(UpstreamError, aiohttp.ClientError, TimeoutError, ValueError, RecursionError):
        async with asyncio.timeout(_PROBE_SECONDS), upstream.send(probe) as response:
            return json.loads(await whole_body(response)) if response.status == 200 else None
    return None


def _entry(listing: Any, model: str) -> Any:
    """The model's entry in a list of models, as OpenAI's API or Ollama's gives it."""
    with suppress(*MISSHAPEN):
        for entry in listing.get("data") or listing["models"]:
            if (entry.get("id") or entry["name"]) in (model, f"{model}:latest"):
                return entry
    return None


def _window_in(description: Any) -> int | None:
    return next(filter(None, (_size(_field(description, key)) for key in _WINDOW_KEYS)), None)


def _field(value: Any, *path: str) -> Any:
    with suppress(*MISSHAPEN):
        for key in path:
            value = value[key]
        return value
    return None


def _size(value: Any) -> int | None:
    return value if isinstance(value, int) and value > 1 else None
