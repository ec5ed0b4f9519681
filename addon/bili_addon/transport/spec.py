"""What a launcher tells its proxy process, the listening socket included."""

import pickle
import socket
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bili_addon.lane import Lane


@dataclass(frozen=True)
class ProxySpec:
    """Sent down a private pipe rather than as arguments, where other users could read a proxy's password."""

    lane: Lane
    config_file: Path | None
    flags: dict[str, Any]
    hosts: frozenset[str]

    def message_for(self, pid: int, listener: socket.socket) -> bytes:
        if sys.platform == "win32":
            handle = listener.share(pid)
        else:
            handle = listener.fileno()
        return pickle.dumps((self, handle)).hex().encode() + b"\n"

    @staticmethod
    def receive(message: bytes) -> tuple["ProxySpec", socket.socket]:
        spec, handle = pickle.loads(bytes.fromhex(message.decode()))
        if sys.platform == "win32":
            return spec, socket.fromshare(handle)
        return spec, socket.socket(fileno=handle)
