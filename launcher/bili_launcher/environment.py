"""The variables that send a client through its lane, and the way back out of them."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from urllib.parse import urlsplit

from bili_addon.transport.addresses import DEFAULT_PORTS, is_loopback
from bili_addon.transport.routes import excludes, no_proxy_entries
from bili_certs.bundle import TRUST_VARIABLES

# What a launch changed, as {name: [before, after]}.
CHANGES = "BILI_LAUNCH_CHANGES"
LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
LANE_URL = "BILLION_CONTEXT_PROXY"
# The proxy refuses these, but a cloud SDK in the agent's shell still needs them for its credentials.
METADATA_SERVICES = ("169.254.169.254", "169.254.170.2", "169.254.170.23", "metadata.google.internal")


def proxy_variables(proxy_url: str, bundle: Path, endpoints: Iterable[str]) -> dict[str, str]:
    """The proxy and trust variables. Clients disagree on which case wins, so the former are set in both."""
    proxies = {"HTTPS_PROXY": proxy_url, "HTTP_PROXY": proxy_url, "NO_PROXY": _no_proxy(proxy_url, endpoints)}
    lower_case = {name.lower(): value for name, value in proxies.items()}
    return proxies | lower_case | dict.fromkeys(TRUST_VARIABLES, str(bundle)) | {LANE_URL: proxy_url}


def with_way_back(env: Mapping[str, str]) -> dict[str, str]:
    """Add a record of how `env` differs from our own, with which `leave_outer_lane` undoes it."""
    changes = {name: [os.environ.get(name), value] for name, value in env.items() if os.environ.get(name) != value}
    return {**env, CHANGES: json.dumps(changes)}


def leave_outer_lane() -> None:
    """Undo the launch that this process runs under, if any. Going out through its proxy would fold calls twice."""
    for name, (before, after) in json.loads(os.environ.pop(CHANGES, "") or "{}").items():
        if os.environ.get(name) == after:
            del os.environ[name]
            os.environ.update({} if before is None else {name: before})


def users_no_proxy() -> list[str]:
    """The entries of the user's own NO_PROXY."""
    return no_proxy_entries(os.environ.get("no_proxy") or os.environ.get("NO_PROXY", ""))


def _no_proxy(proxy_url: str, endpoints: Iterable[str]) -> str:
    """The user's list, less what would hide a model from us. The proxy obeys the whole list on its way out."""
    urls = [urlsplit(url) for url in endpoints]
    # A base URL that already leads to a bili is called directly, or two of us would fold it.
    prefixed = [url.netloc.rpartition("@")[2] for url in urls if url.path.startswith("/bili/")]
    models = [
        (url.hostname or "", url.port or DEFAULT_PORTS[url.scheme]) for url in urls if not url.path.startswith("/bili/")
    ]
    # Some clients take any one name for loopback to mean them all.
    models += [(name, port) for host, port in models if is_loopback(host) for name in LOOPBACK_NAMES]
    kept = [entry for entry in users_no_proxy() if not any(excludes(entry, *model) for model in models)]
    return ",".join(dict.fromkeys([*kept, *prefixed, urlsplit(proxy_url).netloc, *METADATA_SERVICES]))
