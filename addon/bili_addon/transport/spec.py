"""What a launcher tells its keeper, and the keeper its proxy, the listening socket included."""

import os
import pickle
import socket
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bili_addon.lane import Lane


@dataclass(frozen=True)
class ProxySpec:
    """How to run a lane's proxy. It goes down a pipe: in arguments, other users could read a proxy's password."""

    lane: Lane
    config_file: Path | None
    flags: dict[str, Any]
    hosts: frozenset[str]
    last_exit: str = ""  # how the proxy before this one ended, for the log

    def send(self, child: subprocess.Popen[bytes], listening: socket.socket) -> None:
        """Give this spec and the socket to a child that calls `receive`. One that has died is left to its watcher."""
        assert child.stdin and child.stdout
        with suppress(BrokenPipeError, ValueError):
            if sys.platform == "win32":
                # A socket is shared with one pid. In a virtual environment, `child.pid` is only a redirector's.
                handle = listening.share(int(child.stdout.readline()))
            else:
                handle = listening.fileno()
            child.stdin.write(pickle.dumps((self, handle)).hex().encode() + b"\n")

    @staticmethod
    def receive() -> tuple["ProxySpec", socket.socket]:
        """Read what the parent has sent."""
        if sys.platform == "win32":
            print(os.getpid(), flush=True)
        spec, handle = pickle.loads(bytes.fromhex(sys.stdin.buffer.readline().decode()))
        if sys.platform == "win32":
            return spec, socket.fromshare(handle)
        return spec, socket.socket(fileno=handle)
