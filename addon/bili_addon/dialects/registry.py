"""All known clients. A module of this package that defines `CLIENT` is one, so adding a client edits no list."""

import pkgutil
from importlib import import_module
from pathlib import Path

from bili_addon.dialects.client import Client

_SHARED = ("calls", "client", "logs", "markup", "registry", "sessions", "titles")

_modules = (module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]))
_clients = (import_module(f"{__package__}.{name}").CLIENT for name in _modules if name not in _SHARED)
CLIENTS: dict[str, Client] = {client.name: client for client in _clients}


def named(name: str | None) -> Client:
    """The client of that name, or one of which nothing is known."""
    return CLIENTS.get(name or "") or Client(name or "")
