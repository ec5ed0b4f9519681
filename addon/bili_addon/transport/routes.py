"""The way out: directly, or through the user's own proxy. Model calls and tunnels take the same one."""

import base64
import ipaddress
import re
import urllib.request
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal
from urllib.parse import unquote, urlsplit

from bili_addon.config import Config, ConfigError
from bili_addon.transport.addresses import DEFAULT_PORTS, address_of, authority, canonical, covers, is_loopback


@dataclass(frozen=True)
class Proxy:
    """One of the user's own proxies. It prints without its credentials."""

    scheme: Literal["http", "https"]
    host: str
    port: int
    url: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)

    def __str__(self) -> str:
        return f"{self.scheme}://{authority(self.host, self.port)}"


class Routes:
    """Chooses the proxy for each URL, from the configuration and then the environment."""

    def __init__(self, config: Config) -> None:
        self._config = config
        settings = urllib.request.getproxies()
        self._bypass = no_proxy_entries(settings.get("no", ""))
        self._by_scheme = _from_variables(settings) if config.proxy_for("", True) is None else {}
        configured = [config.proxy_for("", True), *(provider.proxy for provider in config.providers.values())]
        self._proxies = {"the upstream proxy setting": [_parse(url) for url in configured if url]}
        self._proxies |= {f"{scheme.upper()}_PROXY": [proxy] for scheme, proxy in self._by_scheme.items()}

    @property
    def direct(self) -> bool:
        """True if no proxy is set anywhere."""
        return not any(self._proxies.values())

    def proxy_for(self, url: str, intercepted: bool = True) -> Proxy | None:
        """The proxy through which this URL is reached, or None to go directly."""
        if self.direct:
            return None
        target = urlsplit(url)
        host, port = target.hostname or "", target.port or DEFAULT_PORTS[target.scheme]
        if is_loopback(host) or any(excludes(entry, host, port) for entry in self._bypass):
            return None
        configured = self._config.proxy_for(url, intercepted)
        if configured is None:
            return self._by_scheme.get(target.scheme)
        return _parse(configured) if configured else None

    def proxy_at(self, host: str, port: int) -> Proxy | None:
        """The user's proxy that listens at this address, if one does."""
        proxies = (proxy for group in self._proxies.values() for proxy in group)
        return next((proxy for proxy in proxies if (proxy.host, proxy.port) == (host, port)), None)

    def refuse_loop(self, own_port: int) -> None:
        """Raise `ConfigError` if a proxy setting points at our own port."""
        for source, group in self._proxies.items():
            for proxy in group:
                if proxy.port == own_port and is_loopback(proxy.host):
                    raise ConfigError(
                        f"proxy loop: {source} is {proxy}, which is bili itself; "
                        "unset it, or set BILI_UPSTREAM_PROXY_MODE=direct"
                    )

    def describe(self) -> str:
        """The route in words, without credentials."""
        proxies = dict.fromkeys(str(proxy) for group in self._proxies.values() for proxy in group)
        return f"going out through {' and '.join(proxies)}" if proxies else "going out directly"


def no_proxy_entries(text: str) -> list[str]:
    """The entries of a NO_PROXY value."""
    return re.findall(r"[^,;\s]+", text)


def excludes(entry: str, host: str, port: int) -> bool:
    """Whether one entry of NO_PROXY fits: `*`, a name with its subdomains, an address or a network, and a port."""
    if entry == "*":
        return True
    if with_port := re.fullmatch(r"(\[.*\]|[^:]*):(\d+)", entry):
        return int(with_port[2]) == port and excludes(with_port[1], host, port)
    try:
        network = ipaddress.ip_network(canonical(entry), strict=False)
    except ValueError:
        return covers([canonical(entry)], host)
    address = address_of(host)
    return address is not None and address in network


def _from_variables(settings: dict[str, str]) -> dict[str, Proxy]:
    """The proxy for each scheme, with ALL_PROXY as the fallback."""
    proxies = {}
    for scheme in ("https", "http"):
        name = scheme if scheme in settings else "all"
        try:
            if name in settings:
                proxies[scheme] = _parse(settings[name])
        except ValueError as error:
            # A SOCKS ALL_PROXY often stands beside an HTTPS_PROXY that carries everything that matters.
            if name != "all" or not proxies:
                raise ConfigError(f"{name.upper()}_PROXY {error}; name an HTTP proxy there or with -F") from None
    return proxies


@lru_cache
def _parse(text: str) -> Proxy:
    """Read a proxy's URL. A ValueError's text completes a sentence that begins with the setting's name."""
    text = text.strip() if "://" in text else f"http://{text.strip()}"
    try:
        url = urlsplit(text)
        port = url.port
    except ValueError:
        raise ValueError("is not a URL") from None
    if url.scheme.startswith("socks"):
        raise ValueError("is a SOCKS proxy, which bili cannot use")
    if url.scheme not in DEFAULT_PORTS or not url.hostname:
        raise ValueError("is not an http:// or https:// URL")
    credentials = base64.b64encode(unquote(f"{url.username}:{url.password or ''}").encode()).decode()
    headers = {"Proxy-Authorization": f"Basic {credentials}"} if url.username else {}
    scheme: Literal["http", "https"] = "https" if url.scheme == "https" else "http"
    return Proxy(scheme, url.hostname, port or DEFAULT_PORTS[scheme], text, headers)
