"""The reply to the client. Its status is not sent until the provider's is known, since retries depend on it."""

import asyncio
import time
from contextlib import suppress

from aiohttp import web
from multidict import CIMultiDict

from bili_addon.wire.splicing import Splicer
from bili_addon.wire.sse import holds_an_event


class ClientStream:
    """Writes one reply, and keeps its connection alive through silences."""

    def __init__(self, request: web.BaseRequest, splicer: Splicer, silence_seconds: float) -> None:
        self._request = request
        self.splicer = splicer
        self._silence_seconds = silence_seconds
        self._response: web.StreamResponse | None = None
        self._unsent = b""
        self._written_at = 0.0
        self._watch: asyncio.Task[None] | None = None
        self.headers: CIMultiDict[str] = CIMultiDict()
        self.emitted = 0  # bytes that a retry could not take back; comments are harmless

    @property
    def begun(self) -> bool:
        """Whether it is too late to answer with the provider's own status."""
        return self.emitted > 0 or self._response is not None

    def expect_stream(self, headers: CIMultiDict[str]) -> None:
        """Start keeping the connection alive: the call is accepted, but its events may be slow or hidden."""
        self.headers = self.headers or headers
        if self._silence_seconds and not self._watch:
            self._written_at = time.monotonic()
            self._watch = asyncio.create_task(self._break_silences())

    async def emit(self, data: bytes, more: bool) -> None:
        """Send these bytes. At the very end of a round (no `more`) they wait, to go in one write with what follows."""
        self.emitted += len(data) if holds_an_event(data) else 0
        self._unsent += data
        if more:
            await self.flush()

    async def flush(self) -> None:
        """Send what is waiting."""
        if not self._unsent:
            return
        data, self._unsent, self._written_at = self._unsent, b"", time.monotonic()
        if not self._response:
            self._response = web.StreamResponse(headers=self.headers)
            await self._response.prepare(self._request)
        await self._response.write(data)

    async def end(self, headers: CIMultiDict[str], data: bytes, status: int = 200) -> web.StreamResponse:
        """Send the last bytes. The headers and the status count only if nothing has been sent yet."""
        self.close()
        if not self._response:
            self._response = web.Response(status=status, headers=headers, body=self._unsent + data)
            await self._response.prepare(self._request)
        await self._response.write_eof(b"" if isinstance(self._response, web.Response) else self._unsent + data)
        return self._response

    def close(self) -> None:
        """Stop the keep-alives."""
        if self._watch:
            self._watch.cancel()
            self._watch = None

    def discard_comments(self) -> None:
        """Forget the keep-alives that are unsent, before a retry whose answer may be no stream at all."""
        if not self.begun:
            self.close()
            self._unsent, self.headers = b"", CIMultiDict()

    async def _break_silences(self) -> None:
        """Send a keep-alive after each silence, until cancelled."""
        with suppress(ConnectionError):
            while True:
                await asyncio.sleep(self._written_at + self._silence_seconds - time.monotonic())
                if time.monotonic() >= self._written_at + self._silence_seconds:
                    if self.emitted:
                        self._unsent = self._unsent or self.splicer.keep_alive()
                    else:  # it may bring the events that open the reply
                        await self.emit(self.splicer.keep_alive(), more=False)
                    await self.flush()
