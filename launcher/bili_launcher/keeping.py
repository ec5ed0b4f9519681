"""The launcher's side of its keeper: starting it, hearing from it, and leaving the lane to it."""

import json
import socket
import tempfile
import threading
from dataclasses import dataclass, field
from typing import Self

from bili_addon.transport.spec import ProxySpec
from bili_launcher import lanes
from bili_launcher.options import say
from bili_launcher.supervisor import KEEPER_MODULE, PATIENCE_SECONDS, how_it_ended, start_apart


@dataclass(frozen=True)
class Ending:
    """The state in which the launcher leaves its lane."""

    restarts: int = 0
    survivors: list[str] = field(default_factory=list)  # the names of the processes that the lane goes on serving


class Keeper:
    """A running keeper. After the `with` block, the port is free again unless `ending` has survivors."""

    def __init__(self, spec: ProxySpec, listening: socket.socket) -> None:
        self._listening = listening
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (closed in __exit__)
        self._process = start_apart(KEEPER_MODULE, spec, listening, self._errors)
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self.instance = lanes.register(spec.lane, listening, self._process.pid)
        self.ending = Ending()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        assert self._process.stdin
        self.listen()
        self._process.stdin.close()
        self._listener.join(2 * PATIENCE_SECONDS)
        self._errors.close()

    def listen(self) -> None:
        """Begin to read its reports. Call it once the client has started, since forking beside a thread is unsafe."""
        if self._listener.ident is None:
            self._listener.start()

    def _listen(self) -> None:
        """Read the keeper's reports up to its ending, and tell the user of any failure at once."""
        assert self._process.stdout
        for line in self._process.stdout:
            if not line.startswith(b"{"):
                continue  # printed by the user's sitecustomize, say
            report = json.loads(line)
            if "failure" not in report:
                self.ending = Ending(**report)
                return
            self._fail(f"the proxy cannot start: {report['failure']}")
        self._fail(f"the lane has stopped: {how_it_ended(self._process.wait(), self._errors)}")

    def _fail(self, message: str) -> None:
        say(message)
        self._listening.close()  # While we hold the port, calls would hang rather than fail.
