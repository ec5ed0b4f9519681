"""The two pipes between a lane's proxy and the keeper that started it.

The keeper dismisses the proxy by closing its stdin. The proxy answers on stdout, with one word a line.
"""

import os
import sys
import threading
import time
from contextlib import suppress

SERVING = b"serving\n"
LINGERING = b"lingering\n"  # The port is free, and the process stays only to finish its summaries.

GRACE_SECONDS = 5
LINGER_SECONDS = 15 * 60


class Tether:
    """The proxy's end. A dismissed proxy that does not end in time is ended from here."""

    def __init__(self) -> None:
        self.dismissed = threading.Event()
        self._lingering = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def say_serving(self) -> None:
        """Tell the keeper that the start has succeeded."""
        _tell(SERVING)

    def linger(self) -> None:
        """Let the launcher exit without waiting for this process."""
        self._lingering.set()
        _tell(LINGERING)

    def _watch(self) -> None:
        wait_for_end_of_input()
        self.dismissed.set()
        if self._lingering.wait(GRACE_SECONDS):
            time.sleep(LINGER_SECONDS)
        os._exit(1)


def wait_for_end_of_input() -> None:
    """Return when the parent has closed our stdin. The system does that however the parent ends, `kill -9` included."""
    while os.read(sys.stdin.fileno(), 1):
        pass


def _tell(word: bytes) -> None:
    with suppress(OSError):
        os.write(sys.stdout.fileno(), word)
