"""What the lane's port serves in its own name: `/bili/<upstream URL>` and `/__bili/`."""

import re
from functools import partial

from aiohttp import web
from yarl import URL

from bili_addon.service import Service
from bili_addon.transport.body import Body
from bili_addon.transport.call import Call, call_headers
from bili_addon.transport.replies import error_reply, too_large
from bili_addon.web import endpoints
from bili_addon.web.access import Access
from bili_addon.wire import WIRES

# Clients that join paths often squeeze the two slashes after the scheme into one.
PREFIXED = re.compile(rf"/bili/(?:(?P<protocol>{'|'.join(WIRES)})/)?(?P<scheme>https?):/+(?P<rest>.+)")
USAGE = "put the provider's whole URL after /bili/, as in /bili/https://api.openai.com/v1"


def application(service: Service, access: Access) -> web.Application:
    """The routes of both kinds, behind the access rules."""
    app = web.Application(middlewares=[access.middleware])
    app.router.add_route("*", "/bili/{url:.*}", partial(_forward, service))
    endpoints.mount(app, service)
    return app


async def _forward(service: Service, request: web.Request) -> web.StreamResponse:
    """Serve `/bili/<URL>` as a call to that URL."""
    target = PREFIXED.fullmatch(request.raw_path)
    url = f"{target['scheme']}://{target['rest']}" if target else ""
    if not target or not _has_host(url):
        return error_reply(400, USAGE)
    if request.headers.get("Upgrade", "").lower() == "websocket":
        return error_reply(426, service.decline_websocket())
    caller = service.callers.on(request.transport)
    body = await _read(request)
    if body is None:
        return too_large()
    headers, folder = call_headers(request.headers.items()), await caller.folder()
    call = Call(request.method, url, headers, body, intercepted=False, protocol=target["protocol"], folder=folder)
    return await service.serve(call, request)


def _has_host(url: str) -> bool:
    try:
        parsed = URL(url, encoded=True)
        return bool(parsed.raw_host and parsed.port)
    except ValueError:
        return False


async def _read(request: web.Request) -> bytes | None:
    """The body, or None as soon as it is known to be too large."""
    body = Body(request.content_length or 0)
    while not body.too_large and (piece := await request.content.readany()):
        body.add(piece)
    return body.take()
