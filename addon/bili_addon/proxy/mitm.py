"""mitmproxy, cut down to the addons that interception needs and fed connections by our listener."""

import asyncio
from pathlib import Path
from typing import cast

from mitmproxy import options
from mitmproxy.addons import next_layer, proxyserver, tlsconfig
from mitmproxy.master import Master
from mitmproxy.proxy.layers import modes
from mitmproxy.proxy.mode_servers import ProxyConnectionHandler
from mitmproxy.proxy.mode_specs import ProxyMode

from bili_addon.transport.limits import READ_BYTES
from bili_addon.transport.tunnel import End


class Mitm:
    """A mitmproxy with no port of its own."""

    def __init__(self, addon: object, ca_folder: Path) -> None:
        self._master = Master(options.Options(confdir=str(ca_folder), mode=[]))
        self._master.addons.add(proxyserver.Proxyserver(), next_layer.NextLayer(), tlsconfig.TlsConfig(), addon)  # type: ignore[no-untyped-call]

    async def start(self) -> None:
        await self._master.running()

    async def close(self) -> None:
        await self._master.done()

    async def serve(self, client: End, already_read: bytes, destination: tuple[str, int] | None = None) -> None:
        """Serve one connection: a tunnel that is open to a destination, or else requests with absolute URLs."""
        reader = cast(asyncio.StreamReader, _Reader(client.reader, already_read))
        handler = ProxyConnectionHandler(  # type: ignore[no-untyped-call]
            self._master, reader, client.writer, self._master.options, ProxyMode.parse("regular")
        )
        context = handler.layer.context
        context.server.address = destination
        handler.layer = modes.TransparentProxy(context) if destination else modes.HttpProxy(context)
        await handler.handle_client()


class _Reader:
    """Replays what the listener read, then gives all that is waiting: mitmproxy's cost is mostly per read."""

    def __init__(self, reader: asyncio.StreamReader, already_read: bytes) -> None:
        self._reader = reader
        self._already_read = already_read

    async def read(self, _size: int) -> bytes:
        data, self._already_read = self._already_read, b""
        return data or await self._reader.read(READ_BYTES)
