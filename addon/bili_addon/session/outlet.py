"""The reply to the client. Its status is not sent until the provider's is known, since retries depend on it."""

import asyncio
import time
from contextlib import suppress

from aiohttp import web
from multidict import CIMultiDict

from bili_addon.wire.base import Splicer


class Outlet:
    def __init__(self, request: web.BaseRequest, splicer: Splicer, silence_seconds: float) -> None:
        self._request = request
        self.splicer = splicer
        self._silence_seconds = silence_seconds
        self._response: web.StreamResponse | None = None
        self._unsent = b""
        self._written_at = 0.0
        self._watch: asyncio.Task[None] | None = None
        self.headers: CIMultiDict[str] = CIMultiDict()
        self.emitted = 0

    @property
    def begun(self) -> bool:
        return self.emitted > 0

    async def emit(self, headers: CIMultiDict[str], data: bytes, more: bool) -> None:
        """What comes at the very end of a round goes out with whatever follows it, in one write."""
        self.headers = self.headers or headers
        self.emitted += len(data)
        self._unsent += data
        if more:
            await self.flush()

    async def flush(self) -> None:
        if not self._unsent:
            return
        response, data, self._unsent = await self._open(), self._unsent, b""
        self._written_at = time.monotonic()
        await response.write(data)
        if self._silence_seconds and not self._watch:
            self._watch = asyncio.create_task(self._break_silences(response))

    async def end(self, headers: CIMultiDict[str], data: bytes, status: int = 200) -> web.StreamResponse:
        self.close()
        if not self._response:
            self._response = web.Response(status=status, headers=headers, body=self._unsent + data)
            await self._response.prepare(self._request)
        await self._response.write_eof(b"" if isinstance(self._response, web.Response) else self._unsent + data)
        return self._response

    def close(self) -> None:
        if self._watch:
            self._watch.cancel()
            self._watch = None

    async def _open(self) -> web.StreamResponse:
        if not self._response:
            self._response = web.StreamResponse(headers=self.headers)
            await self._response.prepare(self._request)
        return self._response

    async def _break_silences(self, response: web.StreamResponse) -> None:
        with suppress(ConnectionError):
            while True:
                await asyncio.sleep(self._written_at + self._silence_seconds - time.monotonic())
                if time.monotonic() >= self._written_at + self._silence_seconds:
                    self._written_at = time.monotonic()
                    data, self._unsent = self._unsent, b""
                    await response.write(data or self.splicer.keep_alive())
