"""Who may use the proxy's port."""

import base64
import hmac
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from bili_addon.secret import SECRET_HEADER
from bili_addon.transport.addresses import is_loopback
from bili_addon.transport.replies import error_reply

# These hold no conversation text and change nothing. Every other endpoint needs the secret.
OPEN_PATHS = frozenset({"/__bili/", "/__bili/health", "/__bili/status", "/__bili/stats"})


class Access:
    def __init__(self, bound_host: str, secret: str) -> None:
        self._exposed = not is_loopback(bound_host)
        self._secret = secret.encode()

    @web.middleware
    async def middleware(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        refusal = self.refusal(request)
        return error_reply(*refusal) if refusal else await handler(request)

    def refusal(self, request: web.BaseRequest) -> tuple[int, str] | None:
        """The status and reason with which a request is turned away, if it is."""
        headers = request.headers
        host, origin = headers.get("Host", ""), headers.get("Origin")
        forwarding = request.path.startswith("/bili/")
        # Sec-Fetch-Mode proves nothing, as Node's fetch sends it too. Only browsers send these two.
        if forwarding and (origin or "Sec-Fetch-Site" in headers):
            return 403, "/bili/ does not serve web pages"
        if origin not in (None, f"http://{host}"):
            return 403, "requests from other sites are refused"
        # A page can make its own name resolve to loopback, but it cannot change the Host that it sends.
        if not self._exposed and not _names_loopback(host):
            return 403, "the Host header must name this machine's loopback address"
        locked = self._exposed or (request.path.startswith("/__bili/") and request.path not in OPEN_PATHS)
        if locked and not self._is_secret(headers.get(SECRET_HEADER, "")):
            return 401, f"this needs the install's secret in the {SECRET_HEADER} header"
        return None

    def admits_proxy_client(self, proxy_authorization: str) -> bool:
        """Beyond loopback, the secret is the proxy's password, with any user name."""
        if not self._exposed:
            return True
        try:
            credentials = base64.b64decode(proxy_authorization.strip().partition(" ")[2])
        except ValueError:
            return False
        return hmac.compare_digest(credentials.partition(b":")[2], self._secret)

    def _is_secret(self, offered: str) -> bool:
        return hmac.compare_digest(offered.encode(errors="replace"), self._secret)


def _names_loopback(host_header: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host_header}").hostname or "")
    except ValueError:
        return False
