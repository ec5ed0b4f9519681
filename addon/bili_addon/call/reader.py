"""Parsing requests, with a memory of recent ones so that a long history is parsed once."""

import asyncio
import time
from contextlib import suppress

from bili_addon.transport.call import Call
from bili_addon.transport.limits import MAX_BODY_BYTES
from bili_addon.wire import encoding
from bili_addon.wire.base import Wire
from bili_addon.wire.request import Request
from bili_addon.wire.transcript import Lengthy

_MOST_NEW_ON_THE_LOOP = 512 * 1024
_MOST_REQUESTS, _MOST_BYTES, _IDLE_SECONDS = 48, 256 * 1024 * 1024, 3600


class Reader:
    def __init__(self) -> None:
        self._recent: dict[Request, float] = {}

    async def read(self, wire: Wire, call: Call) -> Request:
        body = call.body
        if name := call.content_encoding:
            body = await asyncio.to_thread(encoding.decoded, body, name, MAX_BODY_BYTES)
        earlier = list(reversed(self._recent))
        with suppress(Lengthy):
            return Request(wire, body, earlier, _MOST_NEW_ON_THE_LOOP)
        return await asyncio.to_thread(Request, wire, body, earlier)

    def remember(self, request: Request) -> None:
        now = time.monotonic()
        kept, size = {request: now}, len(request.history.body)
        for other, used in reversed(self._recent.items()):
            if now - used < _IDLE_SECONDS and not request.history.continues(other.history):
                size += len(other.history.body)
                if size <= _MOST_BYTES and len(kept) < _MOST_REQUESTS:
                    kept[other] = used
        self._recent = dict(reversed(kept.items()))
