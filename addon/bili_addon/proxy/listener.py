"""The lane's one port. The first request on a connection decides who serves it."""

import asyncio
import re
import socket
from collections.abc import Callable
from http import HTTPStatus

from bili_addon.proxy.mitm import Mitm
from bili_addon.service import Service
from bili_addon.transport import tunnel
from bili_addon.transport.addresses import authority
from bili_addon.transport.guard import Forbidden
from bili_addon.transport.limits import CONNECT_SECONDS, MAX_HEADER_BYTES, READ_BYTES
from bili_addon.transport.tunnel import End
from bili_addon.web.access import Access

ORIGIN_FORM = re.compile(rb"[A-Z]{3,7} /")
CONNECT = re.compile(rb"CONNECT (?:\[([0-9a-fA-F:.]+)\]|([\w.-]+)):(\d{1,5}) HTTP/1\.[01]\r\n")
PROXY_AUTHORIZATION = re.compile(rb"\r\nproxy-authorization:([^\r]*)", re.IGNORECASE)
ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"


class Listener:
    """Gives requests for our own paths to aiohttp, carries tunnels itself, and leaves only the rest to mitmproxy."""

    def __init__(self, service: Service, access: Access, mitm: Mitm, site: Callable[[], asyncio.Protocol]) -> None:
        self._service = service
        self._access = access
        self._mitm = mitm
        self._site = site

    def accept(self) -> asyncio.Protocol:
        """The protocol for a new connection."""
        return _Doorway(self._protocol_for)

    def _protocol_for(self, head: bytes) -> asyncio.Protocol:
        if ORIGIN_FORM.match(head):
            return self._site()
        return asyncio.StreamReaderProtocol(asyncio.StreamReader(READ_BYTES), self._serve_as_proxy)

    async def _serve_as_proxy(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Serve a connection that uses the port as an HTTP proxy, if its caller may."""
        client = End(reader, writer)
        try:
            head = await reader.readuntil(b"\r\n\r\n")
            field = PROXY_AUTHORIZATION.search(head)
            credentials = field[1].decode("latin-1") if field else ""
            if not await self._access.admits_proxy_client(credentials, writer.transport):
                _refuse(
                    client, 407, f"{self._access.whom_it_serves}; give the install's secret as the proxy's password"
                )
            elif not head.startswith(b"CONNECT "):
                await self._mitm.serve(client, head)
            elif (target := CONNECT.match(head)) and int(target[3]) < 2**16:
                await self._connect(client, (target[1] or target[2]).decode(), int(target[3]))
            else:
                _refuse(client, 400, "CONNECT needs HOST:PORT")
        except (OSError, asyncio.CancelledError):
            pass  # The client has gone, or the proxy is stopping.
        finally:
            writer.close()

    async def _connect(self, client: End, host: str, port: int) -> None:
        """Open a tunnel: into mitmproxy for a model host or for plain HTTP, and otherwise unread to its host."""
        service = self._service
        if service.decrypts(host):
            client.writer.write(ESTABLISHED)
            await self._mitm.serve(client, b"", (host, port))
            return
        try:
            proxy = service.routes.proxy_for(f"{'http' if port == 80 else 'https'}://{authority(host, port)}")
            server = await tunnel.dial(host, port, proxy, service.guard, service.tls)
        except (OSError, ValueError) as error:
            service.activity.tunnelled(host)
            cause = str(error) or "no answer in time"
            _refuse(client, 403 if isinstance(error, Forbidden) else 502, f"cannot reach {host}:{port}: {cause}")
            return
        client.writer.write(ESTABLISHED)
        # In some protocols the server speaks first, so its side is carried before the client has shown its hand.
        replies = asyncio.create_task(tunnel.pump(server, client))
        try:
            first = await client.reader.read(READ_BYTES)
            if ORIGIN_FORM.match(first):
                # Plain HTTP inside a tunnel is how several clients reach a local model server.
                replies.cancel()
                server.writer.close()
                await self._mitm.serve(client, first, (host, port))
            else:
                service.activity.tunnelled(host)
                await tunnel.pump(client, server, first)
                await replies
        finally:
            replies.cancel()
            server.writer.close()


class _Doorway(asyncio.Protocol):
    """Holds a new connection until its first request's head is in, then hands it over with what was read."""

    def __init__(self, protocol_for: Callable[[bytes], asyncio.Protocol]) -> None:
        self._protocol_for = protocol_for
        self._received = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport
        # Otherwise each small write, which is to say each streamed event, can wait 40 ms for an acknowledgement.
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._deadline = asyncio.get_running_loop().call_later(10 * CONNECT_SECONDS, transport.close)

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()

    def data_received(self, data: bytes) -> None:
        self._received += data
        if b"\r\n\r\n" in self._received:
            self._deadline.cancel()
            protocol = self._protocol_for(self._received)
            self._transport.set_protocol(protocol)
            protocol.connection_made(self._transport)
            protocol.data_received(self._received)
        elif len(self._received) > MAX_HEADER_BYTES or not self._received[:1].isalpha():
            self._transport.close()


def _refuse(client: End, status: int, reason: str) -> None:
    """Answer a proxy request with an error."""
    body = f"bili: {reason}\n".encode()
    challenge = 'Proxy-Authenticate: Basic realm="bili"\r\n' if status == 407 else ""
    head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n{challenge}Content-Length: {len(body)}\r\n"
    client.writer.write(f"{head}Connection: close\r\n\r\n".encode() + body)
