"""Calls to the provider: the request as the client meant it, sent by the user's own route."""

import ssl
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from types import SimpleNamespace

import aiohttp
from aiohttp import web
from aiohttp.abc import AbstractStreamWriter
from multidict import CIMultiDict
from yarl import URL

from bili_addon.transport.call import Call, end_to_end
from bili_addon.transport.guard import Forbidden, Guard
from bili_addon.transport.limits import CONNECT_SECONDS, MAX_HEADER_BYTES, MAX_REPLY_BYTES, READ_BYTES
from bili_addon.transport.routes import Routes

DECODABLE = frozenset({"gzip", "deflate", "br", "zstd"})  # by aiohttp, with the libraries that we depend on
# Load balancers commonly drop a connection that has been idle for a minute.
KEEP_ALIVE_SECONDS = 55
STALE_SECONDS = 2  # a connection that is dropped later than this was working on the request
SLICE_BYTES = 512 * 1024


class UpstreamError(Exception):
    """No reply came. The text names the host and the cause, never a key or a query."""

    def __init__(self, message: str, status: int = 502) -> None:
        super().__init__(message)
        self.status = status


def reply_headers(response: aiohttp.ClientResponse) -> CIMultiDict[str]:
    """The provider's headers that still hold once its body is decompressed and framed anew."""
    headers = end_to_end(response.headers)
    if headers.get("Content-Encoding", "").lower() in DECODABLE:
        del headers["Content-Encoding"]
    return headers


async def whole_body(response: aiohttp.ClientResponse) -> bytes:
    """The body of a reply that is not streamed."""
    body = bytearray()
    try:
        async for chunk in response.content.iter_any():
            body += chunk
            if len(body) > MAX_REPLY_BYTES:
                raise UpstreamError(f"the provider's reply is larger than {MAX_REPLY_BYTES // 2**20} MB")
    except aiohttp.ClientError as error:
        raise UpstreamError(f"the provider's reply was cut short ({type(error).__name__})") from None
    return bytes(body)


class Upstream:
    """One pool of connections for every model call, summary call and hidden round."""

    def __init__(self, routes: Routes, guard: Guard, tls: ssl.SSLContext, silence_seconds: float) -> None:
        self._routes = routes
        self._guard = guard
        # Told of each request whose reply has been read: the call, the status, and the text of any error.
        self.on_answer: Callable[[Call, int, str], None] = lambda *_: None
        tracing = aiohttp.TraceConfig()
        tracing.on_connection_reuseconn.append(_note_reuse)
        self._session = aiohttp.ClientSession(
            trace_configs=[tracing],
            connector=aiohttp.TCPConnector(
                ssl=tls, limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS, socket_factory=guard.socket_for
            ),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=silence_seconds),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            read_bufsize=READ_BYTES,
            max_line_size=MAX_HEADER_BYTES,
            max_field_size=MAX_HEADER_BYTES,
        )

    async def close(self) -> None:
        await self._session.close()

    @asynccontextmanager
    async def send(self, call: Call) -> AsyncIterator[aiohttp.ClientResponse]:
        """Send a call and yield its reply, decompressed. Leaving early closes the connection.

        A failure before the headers is an UpstreamError. One while reading the body is an aiohttp.ClientError.
        """
        async with await self._request(call) as response:
            yield response

    async def pass_through(self, call: Call, request: web.BaseRequest) -> web.StreamResponse:
        """Relay a call and its reply unchanged, each piece as it arrives."""
        async with self.send(call) as response:
            reply = web.StreamResponse(status=response.status, reason=response.reason, headers=reply_headers(response))
            if "Content-Encoding" not in response.headers:
                reply.content_length = response.content_length
            try:
                await reply.prepare(request)
                async for chunk in response.content.iter_any():
                    await reply.write(chunk)
            except (aiohttp.ClientError, ConnectionError):
                # Ending the reply in good order would make half an answer look whole.
                if request.transport:
                    request.transport.close()
            return reply

    async def _request(self, call: Call) -> aiohttp.ClientResponse:
        """Send a call by its route, again if a kept connection was stale, and wait for the reply's headers."""
        url = URL(call.url, encoded=True)
        host, port = url.raw_host or "", url.port or 0
        proxy = self._routes.proxy_for(call.url, call.intercepted)
        where = f"{host}:{port}" + (f" through the proxy {proxy}" if proxy else "")
        try:
            self._guard.check(host, port, url.raw_path)
            while True:
                attempt = SimpleNamespace(reused_at=0)
                try:
                    return await self._session.request(
                        call.method,
                        url,
                        headers=_asking_for_decodable(call.headers),
                        data=_Body(call.body) if call.body else None,
                        proxy=proxy.url if proxy else None,
                        allow_redirects=False,
                        trace_request_ctx=attempt,
                    )
                except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError):
                    # A server may close an idle connection just as we use it again; llama.cpp does after each stream.
                    if not attempt.reused_at or time.monotonic() > attempt.reused_at + STALE_SECONDS:
                        raise
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise _explain(error, where) from None


async def _note_reuse(_session: object, context: SimpleNamespace, _parameters: object) -> None:
    context.trace_request_ctx.reused_at = time.monotonic()


def _asking_for_decodable(headers: CIMultiDict[str]) -> CIMultiDict[str]:
    """The headers, accepting only those of the client's encodings that we can read."""
    offered = headers.get("Accept-Encoding", "identity").split(",")
    kept = [offer for offer in offered if offer.partition(";")[0].strip().lower() in {*DECODABLE, "identity"}]
    if kept != offered:
        headers = headers.copy()
        headers["Accept-Encoding"] = ",".join(kept).strip() or "identity"
    return headers


def _explain(error: Exception, where: str) -> UpstreamError:
    """Put a failure in our own words, because aiohttp's may quote the URL with its query."""
    match error:
        case aiohttp.ClientConnectorCertificateError():
            cause = f"its certificate is not trusted ({error.certificate_error}); name your own root in SSL_CERT_FILE"
        case aiohttp.ClientConnectorError():
            return _explain(error.os_error, where)
        case Forbidden():
            return UpstreamError(str(error), 403)
        case TimeoutError():
            return UpstreamError(f"no answer in time from {where}", 504)
        case aiohttp.ClientHttpProxyError():
            cause = f"the proxy answered {error.status}"
        case aiohttp.ClientError() | ValueError():
            cause = type(error).__name__
        case _:
            cause = str(error)
    return UpstreamError(f"cannot reach {where}: {cause}")


class _Body(aiohttp.Payload):
    """Bytes sent in slices: no copy is made, and encrypting a huge body holds up no other stream."""

    def __init__(self, body: bytes) -> None:
        self._content = memoryview(body)
        super().__init__(self._content)

    @property
    def size(self) -> int:
        return len(self._content)

    @property
    def autoclose(self) -> bool:
        return True

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return str(self._content, encoding, errors)

    async def write(self, writer: AbstractStreamWriter) -> None:
        for start in range(0, len(self._content), SLICE_BYTES):
            await writer.write(self._content[start : start + SLICE_BYTES])
