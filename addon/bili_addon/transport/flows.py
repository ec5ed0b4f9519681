"""The three things that the addon does to a flow: answer it, hand it to the relay, or send it on."""

from pathlib import Path

from mitmproxy import connection, http
from mitmproxy.net.server_spec import ServerSpec

from bili_addon.transport.addresses import DEFAULT_PORTS, authority
from bili_addon.transport.call import Call, call_headers
from bili_addon.transport.replies import error_body
from bili_addon.transport.routes import Routes
from bili_addon.transport.tickets import Tickets


def answer(flow: http.HTTPFlow, status: int, message: str) -> None:
    """Reply with an error of our own."""
    flow.response = http.Response.make(status, error_body(message), {"Content-Type": "application/json"})


def hand_over(flow: http.HTTPFlow, tickets: Tickets, folder: Path | None) -> None:
    """Point the flow at the relay. Only a ticket crosses that connection; the body stays in memory."""
    original = flow.request
    headers = call_headers(original.headers.items(multi=True))  # type: ignore[no-untyped-call]
    call = Call(original.method, url_of(original), headers, b"", intercepted=True, folder=folder)
    relay = authority(*tickets.address)
    flow.request = http.Request.make("POST", f"http://{relay}/{flow.id}", headers=http.Headers(host=relay))
    flow.request.http_version = original.http_version
    if "expect" in original.headers:
        flow.request.headers["expect"] = original.headers["expect"]
    flow.request.stream = tickets.issue(flow.id, call, int(original.headers.get("content-length", "0")))
    _go_via(flow, None)


def send_on(flow: http.HTTPFlow, routes: Routes) -> None:
    """Let mitmproxy stream the request to where it was going, by the user's route."""
    request = flow.request
    request.stream = True
    request.headers.pop("proxy-authorization", None)
    request.headers.pop("proxy-connection", None)
    proxy = routes.proxy_for(url_of(request))
    if proxy and request.scheme == "http":
        # Proxies expect plain HTTP as an absolute URL, and most refuse a tunnel to port 80.
        request.path = url_of(request)
        request.scheme, request.data.host, request.data.port = proxy.scheme, proxy.host, proxy.port
        request.headers.update(proxy.headers)
        proxy = None
    _go_via(flow, (proxy.scheme, (proxy.host, proxy.port)) if proxy else None)


def sign_in_to_proxy(flow: http.HTTPFlow, routes: Routes) -> None:
    """Add the user's credentials to the CONNECT that mitmproxy sends to their proxy."""
    if flow.server_conn.address and (proxy := routes.proxy_at(*flow.server_conn.address)):
        flow.request.headers.update(proxy.headers)


def _go_via(flow: http.HTTPFlow, via: ServerSpec | None) -> None:
    # An open connection cannot change its route; mitmproxy finds or opens one that matches this description.
    if flow.server_conn.via != via:
        flow.server_conn = connection.Server(address=flow.server_conn.address, via=via)


def url_of(request: http.Request) -> str:
    """The request's whole URL, with no default port."""
    host = authority(request.host, request.port).removesuffix(f":{DEFAULT_PORTS[request.scheme]}")
    return f"{request.scheme}://{host}{request.path}"
