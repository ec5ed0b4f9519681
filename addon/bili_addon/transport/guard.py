"""Destinations that the proxy refuses before it connects."""

import asyncio
import ipaddress
import socket
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

from bili_addon.transport.addresses import Address, address_of, canonical, is_loopback

# Cloud metadata services hand out credentials. Most are link-local; these are the ones that are not, or have a name.
METADATA_HOSTS = ("metadata.google.internal", "100.100.100.200", "fd00:ec2::254")

type AddressInfo = tuple[int, int, int, str, tuple[Any, ...]]


class Forbidden(OSError):
    """A refused destination. As an OSError, it counts as a failed connection where addresses are tried in turn."""


class Guard:
    """Keeps requests away from metadata services, and from the proxy itself at `own_ports`."""

    def __init__(self) -> None:
        self.own_ports: set[int] = set()

    def check(self, host: str, port: int, path: str = "") -> None:
        """Raise `Forbidden` if this destination is refused. A name is judged as it is, with no lookup."""
        address = address_of(host)
        if (address and address.is_link_local) or str(address or canonical(host)) in METADATA_HOSTS:
            raise Forbidden(f"{host} is a link-local or metadata address, which bili does not forward to")
        if port in self.own_ports and (is_loopback(host) or (address and _is_this_machine(address))):
            raise Forbidden(f"{host}:{port} is this proxy itself; call it directly, not through a proxy setting")
        if unquote(path).lstrip("/").startswith("__bili"):
            raise Forbidden("/__bili/ cannot be reached through a proxy; call it directly")

    def socket_for(self, info: AddressInfo) -> socket.socket:
        """An unconnected socket for an address that a name has resolved to, if that address is allowed."""
        family, kind, protocol, _, address = info
        self.check(*address[:2])
        return socket.socket(family, kind, protocol)

    async def resolve(self, host: str, port: int) -> Sequence[AddressInfo]:
        """A host's addresses, if all of them are allowed."""
        self.check(host, port)
        found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        for info in found:
            self.check(str(info[4][0]), port)
        return found


def _is_this_machine(address: Address) -> bool:
    """Whether the address is this machine's own. Only those can be bound, and binding sends nothing."""
    family = socket.AF_INET if isinstance(address, ipaddress.IPv4Address) else socket.AF_INET6
    try:
        with socket.socket(family) as probe:
            probe.bind((str(address), 0))
    except OSError:
        return False
    return True
