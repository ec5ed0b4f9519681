"""The mitmproxy addon: what to decrypt, and what to hand to the relay. Loads with `mitmdump -s`."""

from mitmproxy import connection, ctx, http, tcp, tls
from mitmproxy.proxy.server_hooks import ServerConnectionHookData

from bili_addon import config  # mitmproxy would take a module-level name `load` for a hook.
from bili_addon.lane import Lane
from bili_addon.service import Service
from bili_addon.transport import flows
from bili_addon.transport.addresses import is_loopback
from bili_addon.transport.callers import Caller
from bili_addon.transport.guard import Forbidden
from bili_addon.transport.tickets import Ticket

DAY_SECONDS = 24 * 60 * 60


class Intercept:
    """mitmproxy's hooks. Our own process passes its service in; under mitmdump or mitmweb the addon starts one."""

    service: Service

    def __init__(self, service: Service | None = None) -> None:
        self._standalone = service is None
        if service:
            self.service = service

    async def running(self) -> None:
        """Set the options that relaying needs, and start the service if it is ours to start."""
        # One HTTP/2 client connection would get only five relay connections at a time.
        ctx.options.http2 = False
        ctx.options.connection_strategy = "lazy"
        ctx.options.tcp_timeout = DAY_SECONDS
        if self._standalone:
            self.service = Service(config.load(), Lane("mitmproxy"))
            await self.service.start()
        if not ctx.options.ssl_verify_upstream_trusted_ca:
            ctx.options.ssl_verify_upstream_trusted_ca = str(self.service.roots)

    async def done(self) -> None:
        """Close the service if it is ours."""
        if self._standalone:
            await self.service.close()

    async def client_connected(self, client: connection.Client) -> None:
        """Under mitmdump, turn other accounts away. In our own process the listener has done so already."""
        if self._standalone and not await self._caller(client).is_owner():
            client.error = "bili serves only its owner's programs"

    def _caller(self, client: connection.Client) -> Caller:
        return self.service.callers.at(client, client.peername, client.sockname)

    def tls_clienthello(self, data: tls.ClientHelloData) -> None:
        """Decrypt a connection to a model host, and leave any other unread."""
        assert data.context.server.address
        host = data.context.server.address[0]
        # gRPC offers only HTTP/2, which we do not speak.
        if not self.service.decrypts(host) or b"http/1.1" not in (data.client_hello.alpn_protocols or [b"http/1.1"]):
            data.ignore_connection = True
            self.service.activity.tunnelled(host)
        # Given no name, mitmproxy would add its own address to the certificate, outside the CA's constraints.
        data.context.client.sni = data.context.client.sni or host

    def tls_failed_client(self, data: tls.TlsData) -> None:
        """Tell the user of a program that does not trust our CA."""
        if "does not trust" in (data.conn.error or ""):
            remedy = (
                "" if self.service.lane.client else "; `bili cert` names the CA, which changes with the model hosts"
            )
            self.service.activity.warn(f"a program did not trust bili's certificate for {data.conn.sni}{remedy}")

    async def requestheaders(self, flow: http.HTTPFlow) -> None:
        """Decide a request's fate: refused, handed to the relay as a model call, or streamed on as it is."""
        request, service = flow.request, self.service
        try:
            service.guard.check(request.host, request.port, request.path)
        except Forbidden as refusal:
            flows.answer(flow, 403, str(refusal))
            return
        url = flows.url_of(request)
        model_path = service.is_model_path(url, intercepted=True)
        if model_path and request.method == "POST":
            flows.hand_over(flow, service.tickets, await self._caller(flow.client_conn).folder())
        elif model_path and request.headers.get("upgrade", "").lower() == "websocket":
            flows.answer(flow, 426, service.decline_websocket())
        else:
            service.activity.unrecognised(url)
            flows.send_on(flow, service.routes)

    def request(self, flow: http.HTTPFlow) -> None:
        """Tell the relay that a model call's body is complete."""
        if isinstance(flow.request.stream, Ticket):
            flow.request.stream.complete()

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        """Stream every reply."""
        assert flow.response
        flow.response.stream = True

    def error(self, flow: http.HTTPFlow) -> None:
        """Drop the flow's ticket, and pass a failure to reach a local port on as a closed connection."""
        self.service.tickets.cancel(flow.id)
        # The agent's shell comes through us too, and `curl localhost:3000` must still fail when nothing listens there.
        if flow.killable and not flow.response and is_loopback(flow.request.host):
            flow.kill()  # type: ignore[no-untyped-call]

    def websocket_message(self, flow: http.HTTPFlow) -> None:
        """Forget all but the newest message."""
        # mitmproxy keeps every message until the connection ends, and a dev server's socket can last for days.
        assert flow.websocket
        del flow.websocket.messages[:-1]

    def tcp_message(self, flow: tcp.TCPFlow) -> None:
        """Forget all but the newest message."""
        del flow.messages[:-1]

    def http_connect_upstream(self, flow: http.HTTPFlow) -> None:
        """Sign in to the user's own proxy."""
        flows.sign_in_to_proxy(flow, self.service.routes)

    async def server_connect(self, data: ServerConnectionHookData) -> None:
        """Check a destination again once its name has been resolved."""
        assert data.server.address
        if data.server.address == self.service.tickets.address:
            return
        try:
            await self.service.guard.resolve(*data.server.address)
        except OSError as error:
            data.server.error = str(error)


addons = [Intercept()]
