"""A lane's proxy process: started, restarted on the same port if it dies, and dismissed."""

import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import IO, Any

from bili_addon.proxy.tether import LINGERING, SERVING
from bili_addon.redaction import redact
from bili_addon.transport.spec import ProxySpec

PROXY_MODULE, KEEPER_MODULE = "bili_addon", "bili_launcher.keeper"

PATIENCE_SECONDS = 10
# The wait before a restart doubles with each death, until a proxy has lived for STEADY_SECONDS.
FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS, STEADY_SECONDS = 0.05, 2, 30
MOST_FAILED_STARTS = 6  # in a row


def start_apart(module: str, spec: ProxySpec, listening: socket.socket, errors: IO[bytes]) -> subprocess.Popen[bytes]:
    """Start `python -m MODULE` out of the terminal's reach, and give it the spec and the socket."""
    apart: dict[str, Any] = {"start_new_session": True, "pass_fds": [listening.fileno()]}
    if sys.platform == "win32":
        apart = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW}
    command = [sys.executable, "-P", "-m", module]  # -P keeps the project's files off its import path.
    child = subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, **apart)
    spec.send(child, listening)
    return child


def how_it_ended(status: int, errors: IO[bytes]) -> str:
    """A process's end in words: the signal that killed it, if one did, and the last line of its stderr."""
    errors.seek(0)
    last_line = redact(errors.read().decode(errors="replace").strip().rpartition("\n")[2])
    if status >= 0:
        return last_line or f"it exited with status {status}"
    killed = f"it was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"{killed}: {last_line}" if last_line else killed


class Supervisor:
    """Keeps one proxy running. The socket stays open between proxies, so a call waits rather than fails."""

    def __init__(self, spec: ProxySpec, listening: socket.socket) -> None:
        self._spec, self._listening = spec, listening
        self._lock = threading.Lock()
        self._dismissed, self._port_released = threading.Event(), threading.Event()
        self.restarts = 0
        self._spawn("")

    def keep_alive(self, give_up: Callable[[str], None]) -> None:
        """Begin to watch the proxy. `give_up` is told why, if it turns out that none can start."""
        # Not a daemon thread: the keeper lives as long as a proxy that is finishing its summaries.
        threading.Thread(target=self._watch, args=(give_up,)).start()

    def dismiss(self) -> None:
        """Tell the proxy to end, and wait until it has done so or stays only for its summaries."""
        with self._lock:
            self._dismissed.set()
            self._close_input()
        if not self._port_released.wait(PATIENCE_SECONDS):
            self._process.kill()

    def _spawn(self, last_exit: str) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (closed when the process has ended)
        spec = replace(self._spec, last_exit=last_exit)
        self._process = start_apart(PROXY_MODULE, spec, self._listening, self._errors)

    def _close_input(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()

    def _watch(self, give_up: Callable[[str], None]) -> None:
        """Restart the proxy each time that it dies, until it is dismissed or cannot start."""
        failed_starts, wait = 0, FIRST_WAIT_SECONDS
        try:
            while True:
                started = time.monotonic()
                served, cause = self._follow()
                failed_starts = 0 if served else failed_starts + 1
                if time.monotonic() - started > STEADY_SECONDS:
                    wait = FIRST_WAIT_SECONDS
                if failed_starts == MOST_FAILED_STARTS:
                    give_up(cause)
                    return
                if not self._restart(wait, cause):
                    return
                wait = min(2 * wait, LONGEST_WAIT_SECONDS)
        except OSError as error:  # The interpreter has been removed, or no process can be made.
            give_up(str(error))
        finally:
            self._port_released.set()

    def _follow(self) -> tuple[bool, str]:
        """Wait for the proxy to end. Returns whether it got as far as serving, and how it ended."""
        assert self._process.stdout
        served = False
        with self._process.stdout as words, self._errors as errors:
            for word in words:
                served = served or word == SERVING
                if word == LINGERING:
                    self._port_released.set()
            return served, how_it_ended(self._process.wait(), errors)

    def _restart(self, wait: float, cause: str) -> bool:
        """Start another proxy after a wait. False if we are dismissed first."""
        self._dismissed.wait(wait)
        with self._lock:
            if self._dismissed.is_set():
                return False
            self._close_input()
            self.restarts += 1
            self._spawn(cause)
            return True
