"""A lane's proxy process: started, restarted on the same port if it dies, and stopped."""

import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from typing import Any, Self

from bili_addon.redaction import redact
from bili_addon.transport.spec import ProxySpec
from bili_launcher.lanes import PROXY_ARGUMENTS
from bili_launcher.options import say

# A proxy that exits with an error this soon, this many times in a row, is not going to start.
QUICK_SECONDS = 5
QUICK_FAILURES = 3
PATIENCE_SECONDS = 10


class Supervisor:
    """The launcher holds the listening socket, so a call made while the proxy starts waits rather than fails."""

    def __init__(self, spec: ProxySpec, listening: socket.socket) -> None:
        self._spec = spec
        self._listening = listening
        self._lock = threading.Lock()
        self._stopping = False
        self.restarts = 0

    def __enter__(self) -> Self:
        self._errors = tempfile.TemporaryFile()
        self._process = self._spawn()
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._stopping = True
        self._dismiss()
        try:
            self._process.wait(PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
        self._errors.close()

    def keep_alive(self) -> None:
        """Begin to watch. Call it once the client has started, since forking beside a thread is unsafe."""
        threading.Thread(target=self._watch, daemon=True).start()

    def _spawn(self) -> subprocess.Popen[bytes]:
        # A group of its own keeps Ctrl-C from it. -P keeps the project's files off its import path.
        apart: dict[str, Any] = {"start_new_session": True, "pass_fds": [self._listening.fileno()]}
        if sys.platform == "win32":
            apart = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
        command = [sys.executable, "-P", *PROXY_ARGUMENTS]
        process = subprocess.Popen(
            command, bufsize=0, stdin=subprocess.PIPE, stdout=self._errors, stderr=self._errors, **apart
        )
        assert process.stdin
        with suppress(BrokenPipeError):
            process.stdin.write(self._spec.message_for(process.pid, self._listening))
        return process

    def _dismiss(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()

    def _watch(self) -> None:
        failures = 0
        while True:
            started = time.monotonic()
            status = self._process.wait()
            failures = failures + 1 if status > 0 and time.monotonic() - started < QUICK_SECONDS else 0
            with self._lock:
                if self._stopping:
                    return
                if failures == QUICK_FAILURES:
                    self._give_up()
                    return
                self._dismiss()
                self.restarts += 1
                self._process = self._spawn()

    def _give_up(self) -> None:
        self._errors.seek(0)
        last_line = self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        say(f"the proxy cannot start: {redact(last_line)}")
        # Calls that are waiting for it should fail rather than hang.
        self._listening.close()
