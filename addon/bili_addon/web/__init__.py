"""The `/__bili/` endpoints."""

import os
from importlib.metadata import version

from aiohttp import web

from bili_addon.transport.service import Service


def routes(service: Service) -> list[web.RouteDef]:
    """Access is settled before any of these runs: see `access.OPEN_PATHS`."""
    lane, activity = service.lane, service.activity
    identity = {
        "version": version("bili-launch"),
        "pid": os.getpid(),
        "instanceId": lane.run,
        "lane": lane.name,
        "startedAt": activity.started_at,
    }

    async def health(_: web.Request) -> web.Response:
        return web.json_response({"ok": True, **identity, "blindTunnels": activity.tunnels})

    async def stats(_: web.Request) -> web.Response:
        return web.json_response({**identity, **activity.snapshot()})

    return [web.get("/__bili/health", health), web.get("/__bili/stats", stats)]
