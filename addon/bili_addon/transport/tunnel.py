"""Connections that are carried unread."""

import asyncio
import ssl
from typing import NamedTuple

from aiohappyeyeballs import start_connection

from bili_addon.transport.addresses import authority
from bili_addon.transport.guard import Guard
from bili_addon.transport.limits import CONNECT_SECONDS, READ_BYTES
from bili_addon.transport.routes import Proxy

NEXT_ADDRESS_SECONDS = 0.25


class End(NamedTuple):
    """One side of a tunnel."""

    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter


async def dial(host: str, port: int, proxy: Proxy | None, guard: Guard, tls: ssl.SSLContext) -> End:
    """Connect to a host, through the user's proxy if there is one. Any failure is an OSError."""
    guard.check(host, port)
    async with asyncio.timeout(CONNECT_SECONDS):
        if proxy is None:
            return await _open(host, port, guard, None)
        end = await _open(proxy.host, proxy.port, guard, tls if proxy.scheme == "https" else None)
        try:
            await _ask_for_tunnel(end, proxy, authority(host, port))
        except BaseException:
            end.writer.close()
            raise
        return end


async def _open(host: str, port: int, guard: Guard, tls: ssl.SSLContext | None) -> End:
    addresses = await guard.resolve(host, port)
    connected = await start_connection(addresses, happy_eyeballs_delay=NEXT_ADDRESS_SECONDS)
    name = host if tls else None
    return End(*await asyncio.open_connection(sock=connected, ssl=tls, server_hostname=name, limit=READ_BYTES))


async def _ask_for_tunnel(end: End, proxy: Proxy, target: str) -> None:
    """Send CONNECT to the user's proxy, and raise ConnectionError unless it agrees."""
    fields = "".join(f"{name}: {value}\r\n" for name, value in {"Host": target, **proxy.headers}.items())
    end.writer.write(f"CONNECT {target} HTTP/1.1\r\n{fields}\r\n".encode())
    try:
        head = await end.reader.readuntil(b"\r\n\r\n")
    except (asyncio.IncompleteReadError, asyncio.LimitOverrunError):
        raise ConnectionError(f"the proxy {proxy} gave no answer") from None
    status = head.partition(b" ")[2][:3].decode("latin-1")
    if not status.startswith("2"):
        raise ConnectionError(f"the proxy {proxy} answered {status}")


async def pump(source: End, sink: End, first: bytes = b"") -> None:
    """Copy one direction. Its end is passed on as a half close, since the other direction may have more to say."""
    try:
        sink.writer.write(first)
        while data := await source.reader.read(READ_BYTES):
            sink.writer.write(data)
            await sink.writer.drain()
        if sink.writer.can_write_eof():
            sink.writer.write_eof()
            return
    except OSError:
        source.writer.close()
    sink.writer.close()
