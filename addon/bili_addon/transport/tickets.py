"""How an intercepted call reaches the relay.

mitmproxy's streaming callback is synchronous and cannot wait for a second upstream round. So the flow is pointed at a
loopback server in this process, with a ticket that is good once, and the relay's reply streams back through mitmproxy.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from aiohttp import web

from bili_addon.transport.body import Body
from bili_addon.transport.call import Call
from bili_addon.transport.replies import error_reply, too_large

type Serve = Callable[[Call, web.BaseRequest], Awaitable[web.StreamResponse]]

# A hang-up must cancel the handler, which closes the upstream request. Access logs would hold queries, hence keys.
SERVER_OPTIONS: dict[str, Any] = {"handler_cancellation": True, "access_log": None, "auto_decompress": False}


class Ticket:
    """A call whose body is still arriving. mitmproxy calls it with each piece, and is given nothing to forward."""

    def __init__(self, call: Call, declared_size: int) -> None:
        self._call = call
        self._body = Body(declared_size)
        self._settled = asyncio.Event()
        self(b"")

    def __call__(self, piece: bytes) -> tuple[()]:
        self._body.add(piece)
        if self._body.too_large:
            self._settled.set()
        return ()

    def complete(self) -> None:
        """Note that the whole body has arrived."""
        self._settled.set()

    async def redeem(self) -> Call | None:
        """The whole call, or None as soon as it is known to be too large."""
        await self._settled.wait()
        body = self._body.take()
        return None if body is None else replace(self._call, body=body)


class Tickets:
    """The loopback server at which tickets are redeemed."""

    address: tuple[str, int]

    def __init__(self, serve: Serve) -> None:
        self._serve = serve
        self._issued: dict[str, Ticket] = {}
        self._runner = web.ServerRunner(web.Server(self._handle, **SERVER_OPTIONS), shutdown_timeout=0.1)

    async def start(self) -> None:
        """Listen on a free port, which `address` then gives."""
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.address = self._runner.addresses[0]

    async def close(self) -> None:
        await self._runner.cleanup()

    def issue(self, number: str, call: Call, declared_size: int) -> Ticket:
        """Make the ticket for a call. Its number must be unguessable: any local process can connect to this server."""
        ticket = self._issued[number] = Ticket(call, declared_size)
        return ticket

    def cancel(self, number: str) -> None:
        """Forget the ticket of a flow that has failed."""
        self._issued.pop(number, None)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        ticket = self._issued.pop(request.raw_path[1:], None)
        if ticket is None:
            return error_reply(404, "no such ticket")
        call = await ticket.redeem()
        return await self._serve(call, request) if call else too_large()
