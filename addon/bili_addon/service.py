"""The parts of one running proxy that every way in shares."""

import ssl
from functools import partial

from aiohttp import web

from bili_addon import paths
from bili_addon.activity import Activity
from bili_addon.call import classify
from bili_addon.call.pipeline import Pipeline
from bili_addon.config import Config
from bili_addon.lane import Lane
from bili_addon.reports import request_shapes
from bili_addon.transport.addresses import covers
from bili_addon.transport.call import Call
from bili_addon.transport.callers import Callers
from bili_addon.transport.guard import Guard
from bili_addon.transport.hosts import model_hosts
from bili_addon.transport.replies import error_reply
from bili_addon.transport.routes import Routes
from bili_addon.transport.tickets import Tickets
from bili_addon.transport.upstream import Upstream, UpstreamError
from bili_certs.bundle import trust_bundle


class Service:
    """Holds the pipeline, and the way out to providers. Intercepted and `/bili/` calls both end in `serve`."""

    def __init__(self, config: Config, lane: Lane, hosts: frozenset[str] | None = None) -> None:
        self.config = config
        self.lane = lane
        self.hosts = hosts or model_hosts(config)
        self.activity = Activity()
        self.guard = Guard()
        self.callers = Callers(lane)
        self.routes = Routes(config)
        self.roots = trust_bundle(paths.ca_dir())
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.tls.load_verify_locations(self.roots)
        self.upstream = Upstream(self.routes, self.guard, self.tls, config.network.upstream_timeout_ms / 1000)
        if lane.shapes_file:
            self.upstream.on_answer = partial(request_shapes.append, lane.shapes_file)
        self.pipeline = Pipeline(config, self.upstream, lane, self.activity)
        self.tickets = Tickets(self.serve)

    async def start(self) -> None:
        """Start the pipeline, and the relay for intercepted calls."""
        await self.pipeline.start()
        await self.tickets.start()
        self.guard.own_ports.add(self.tickets.address[1])

    async def close(self) -> None:
        """Stop taking calls, then write what is left to the store."""
        await self.tickets.close()
        await self.pipeline.close()
        await self.upstream.close()

    def decrypts(self, host: str) -> bool:
        """Whether TLS connections to this host are decrypted."""
        return self.config.mitm.enabled and covers(self.hosts, host)

    def is_model_path(self, url: str, intercepted: bool) -> bool:
        """Whether a POST to this URL would be a model call."""
        return classify.wire_at(self.config, url, intercepted) is not None

    def decline_websocket(self) -> str:
        """Count a declined WebSocket, and give the text for its 426, on which clients fall back to HTTP at once.

        A WebSocket carries only the new messages, so there would be nothing to fold.
        """
        self.activity.declined_websockets += 1
        return "WebSocket is not offered here; use HTTP"

    async def serve(self, call: Call, request: web.BaseRequest) -> web.StreamResponse:
        """Count a call and run it through the pipeline. A provider that cannot be reached gives an error reply."""
        if classify.wire_of(self.config, call):
            self.activity.model_calls += 1
        else:
            self.activity.unrecognised(call.url)
        try:
            with self.activity.serving():
                return await self.pipeline.serve(call, request)
        except UpstreamError as error:
            self.activity.warn(str(error))
            return error_reply(error.status, str(error))
