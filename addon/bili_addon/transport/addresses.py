"""Reading and spelling hosts and addresses."""

import ipaddress
import socket
from collections.abc import Iterable
from urllib.parse import urlsplit

type Address = ipaddress.IPv4Address | ipaddress.IPv6Address

DEFAULT_PORTS = {"http": 80, "https": 443}


def canonical(host: str) -> str:
    """One spelling for `*.Example.com`, `.example.com` and `example.com.`, and no brackets on an address."""
    return host.strip().lower().lstrip("*").strip(".[]")


def covers(names: Iterable[str], host: str) -> bool:
    """Whether the host is one of these names, or a subdomain of one."""
    host = canonical(host)
    return any(host == name or host.endswith(f".{name}") for name in names)


def address_of(host: str) -> Address | None:
    """The address that a host spells out in any form the system accepts, or None for a name."""
    try:
        address = ipaddress.ip_address(canonical(host))
    except ValueError:
        try:
            return ipaddress.IPv4Address(socket.inet_aton(host))
        except (OSError, ValueError):
            return None
    return getattr(address, "ipv4_mapped", None) or address


def is_loopback(host: str) -> bool:
    """Whether a name or an address means this machine's loopback."""
    address = address_of(host)
    return address.is_loopback if address else covers(["localhost"], host)


def is_private(url: str) -> bool:
    """Whether the URL leads to this machine or its own network."""
    host = urlsplit(url).hostname or ""
    if address := address_of(host):
        return not address.is_global
    return bool(host) and ("." not in host or host.endswith((".local", ".lan", ".internal", ".localhost")))


def authority(host: str, port: int) -> str:
    """`host:port` as it is written in a URL."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
