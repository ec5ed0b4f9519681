"""One client call in, one reply out."""

from aiohttp import web

from bili_addon.activity import Activity
from bili_addon.config import Config
from bili_addon.lane import Lane
from bili_addon.upstream import Call, Upstream


class Relay:
    def __init__(self, config: Config, upstream: Upstream, lane: Lane, activity: Activity) -> None:
        self._upstream = upstream

    async def start(self) -> None:
        pass

    async def close(self) -> None:
        pass

    async def serve(self, call: Call, request: web.BaseRequest) -> web.StreamResponse:
        return await self._upstream.pass_through(call, request)
