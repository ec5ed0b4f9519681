"""Who may use the proxy's port.

| Caller | Proxy | `/bili/`, `health`, `status`, `stats` | Other `/__bili/` data |
|---|---|---|---|
| The owner's programs, on a loopback bind | yes | yes | with the secret |
| Anyone else | with the secret | with the secret | with the secret |

Under `/__bili/`, the dashboard's key stands in for the secret: see `dashboard_key`.
"""

import asyncio
import base64
import hmac
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from bili_addon.lane import Lane
from bili_addon.secret import SECRET_HEADER, dashboard_key
from bili_addon.transport.addresses import is_loopback
from bili_addon.transport.callers import Callers
from bili_addon.transport.replies import error_reply

# These hold no conversation text and change nothing, so the owner needs no secret for them.
OPEN_PATHS = frozenset({"/__bili/health", "/__bili/status", "/__bili/stats", "/__bili/line"})
KEY_PATH = "/__bili/key"
# The dashboard's own files hold no data. A browser cannot send the secret for them, and under WSL is not the owner's.
PAGE_PATHS, PAGE_ASSETS = ("/", "/__bili/"), "/assets/"


class Access:
    """The rules of the table above, for one port."""

    def __init__(self, bound_host: str, secret: str, callers: Callers | None = None) -> None:
        callers = callers or Callers(Lane("dashboard"))  # `bili web` serves the page with no proxy behind it.
        self._exposed = not is_loopback(bound_host)
        self._callers = callers
        self._secret = secret.encode()
        self._dashboard_key = dashboard_key(secret, callers.lane.run)

    @property
    def whom_it_serves(self) -> str:
        """Why a caller without the secret was turned away."""
        if self._exposed:
            return "this proxy listens beyond loopback"
        return "this proxy serves only the account that started it"

    @web.middleware
    async def middleware(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Apply the rules to every request for one of our own paths."""
        if refusal := await self.refusal(request):
            return error_reply(*refusal)
        if request.path == KEY_PATH:
            return web.json_response({"key": ".".join(self._dashboard_key)}, headers={"Cache-Control": "no-store"})
        return await handler(request)

    async def refusal(self, request: web.BaseRequest) -> tuple[int, str] | None:
        """The status and reason with which a request is turned away, if it is."""
        if reason := self._against_web_pages(request):
            return 403, reason
        offered, path = request.headers.get(SECRET_HEADER, ""), request.path
        if hmac.compare_digest(offered.encode(errors="replace"), self._secret):
            return None
        if not self._exposed and (path in PAGE_PATHS or path.startswith(PAGE_ASSETS)):
            return None
        if path.startswith("/__bili/") and await self._is_dashboard_key(offered, request.transport):
            return None
        needs_secret = f"this needs the install's secret in the {SECRET_HEADER} header"
        if path.startswith("/__bili/") and path not in OPEN_PATHS:
            return 401, needs_secret
        if not await self._is_trusted(request.transport):
            return 401, f"{self.whom_it_serves}, so {needs_secret}"
        return None

    async def admits_proxy_client(self, proxy_authorization: str, connection: asyncio.BaseTransport) -> bool:
        """Whether a connection may use the port as a proxy. The secret is the password, with any user name."""
        try:
            offered = base64.b64decode(proxy_authorization.strip().partition(" ")[2]).partition(b":")[2]
        except ValueError:
            offered = b""
        if hmac.compare_digest(offered, self._secret):
            return True
        return await self._is_trusted(connection)

    async def _is_dashboard_key(self, offered: str, connection: asyncio.BaseTransport | None) -> bool:
        for_this_run, _, for_the_owner = offered.encode(errors="replace").partition(b".")
        if hmac.compare_digest(for_this_run, self._dashboard_key[0].encode()):
            return True
        is_the_owners = hmac.compare_digest(for_the_owner, self._dashboard_key[1].encode())
        return is_the_owners and await self._is_trusted(connection)

    async def _is_trusted(self, connection: asyncio.BaseTransport | None) -> bool:
        return not self._exposed and await self._callers.on(connection).is_owner()

    def _against_web_pages(self, request: web.BaseRequest) -> str:
        """Why this looks like a request that some site has made the owner's browser send, or "" if it does not."""
        headers = request.headers
        host, origin = headers.get("Host", ""), headers.get("Origin")
        # Sec-Fetch-Mode proves nothing, as Node's fetch sends it too. Only browsers send these two.
        if request.path.startswith("/bili/") and (origin or "Sec-Fetch-Site" in headers):
            return "/bili/ does not serve web pages"
        if origin not in (None, f"http://{host}"):
            return "requests from other sites are refused"
        # A page can make its own name resolve to loopback, but it cannot change the Host that it sends.
        if not self._exposed and not _names_loopback(host):
            return "the Host header must name this machine's loopback address"
        return ""


def _names_loopback(host_header: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host_header}").hostname or "")
    except ValueError:
        return False
