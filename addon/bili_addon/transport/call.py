"""A client's request, whichever way it came in."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from multidict import CIMultiDict, CIMultiDictProxy

from bili_addon.secret import SECRET_HEADER

_HOP_BY_HOP = frozenset(
    {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "content-length"}
    | {"proxy-authenticate", "proxy-authorization", "proxy-connection"}
)


@dataclass(frozen=True)
class Call:
    """One request. The URL is exactly the client's, and the body still has its content encoding."""

    method: str
    url: str
    headers: CIMultiDict[str]
    body: bytes
    intercepted: bool
    protocol: str | None = None
    folder: Path | None = None  # in which the calling program works, if that is known

    @property
    def provider(self) -> str:
        """The host that the call goes to, with its port if the URL gives one."""
        return urlsplit(self.url).netloc.rpartition("@")[2]

    @property
    def content_encoding(self) -> str:
        """The body's encoding in lower case, or "" for none."""
        name = self.headers.get("Content-Encoding", "").strip().lower()
        return "" if name == "identity" else name


def call_headers(fields: Iterable[tuple[str, str]]) -> CIMultiDict[str]:
    """A client's headers, without those that were meant for us."""
    return end_to_end(CIMultiDict(fields), "host", "expect", SECRET_HEADER)


def end_to_end(headers: CIMultiDict[str] | CIMultiDictProxy[str], *also: str) -> CIMultiDict[str]:
    """The headers that a proxy passes on, less those in `also`."""
    dropped = _HOP_BY_HOP.union(also, (name.strip() for name in headers.get("Connection", "").lower().split(",")))
    return CIMultiDict((name, value) for name, value in headers.items() if name.lower() not in dropped)
