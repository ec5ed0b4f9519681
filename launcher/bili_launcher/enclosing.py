"""The launch that a command was given in. Status bars ask often, so this imports next to nothing."""

import json
import socket
from contextlib import suppress

from bili_addon import paths
from bili_addon.lane import enclosing_run

_PATIENCE_SECONDS = 1


def run() -> str:
    """The launch's id, or "" outside one. A shell can outlive its launch, as in tmux, and is then outside it."""
    return enclosing_run() if _port() else ""


def status_line() -> str | None:
    """The line that the launch's proxy gives of itself, or None outside a launch or with no answer."""
    if not (port := _port()):
        return None
    # `http.client` takes longer to import than all the rest of this takes to run.
    with (
        suppress(OSError, ValueError, KeyError),
        socket.create_connection(("127.0.0.1", port), _PATIENCE_SECONDS) as to,
    ):
        to.sendall(b"GET /__bili/line HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")
        with to.makefile("rb") as reply:
            answer = json.loads(reply.read().partition(b"\r\n\r\n")[2])
        if answer["instanceId"] == enclosing_run():
            return str(answer["line"])
    return None


def _port() -> int | None:
    """From the launch's record, which `lanes.registered` keeps while it runs."""
    if wanted := enclosing_run():
        for file in (paths.state_dir() / "instances").glob("*.json"):
            with suppress(OSError, ValueError, KeyError):
                if (record := json.loads(file.read_bytes()))["run"] == wanted:
                    return int(record["port"])
    return None
