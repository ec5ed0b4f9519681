"""The logs that clients keep of their sessions.

A client whose logs can be read has a module `logs` in its dialect, with a function `find`. That reads only enough of
each log to tell whose it is, and yields a `Log`, whose `read` gives the whole `Session`. Nothing is ever written.
"""

from collections.abc import Iterator
from importlib import import_module

from bili_addon.dialects.logs.records import Log, UnreadableLog

CLIENTS = ("claude", "codex", "opencode", "pi")


def find(client: str) -> Iterator[Log | UnreadableLog]:
    """Every log of this client's, in any project. A file that is no log is yielded as an error, not raised."""
    yield from import_module(f"bili_addon.dialects.{client}.logs").find()
