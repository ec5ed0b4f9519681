"""Work that follows a reply and that nobody waits for: writing to the store, the log, the tallies.

A reply's last bytes may still be on their way through this process, and after a quick tool the next request comes at
once. Either would wait behind that work. So it is put off until a call is waiting for its provider, or for a moment.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable

logger = logging.getLogger("bili")

_LONGEST_DELAY_SECONDS = 0.02


class Chores:
    """A queue of small jobs, which are done in order on the event loop."""

    def __init__(self) -> None:
        self._waiting: deque[Callable[[], object]] = deque()
        self._timer: asyncio.TimerHandle | None = None
        self._running = False

    def add(self, chore: Callable[[], object]) -> None:
        self._waiting.append(chore)
        self._timer = self._timer or asyncio.get_running_loop().call_later(_LONGEST_DELAY_SECONDS, self.run)

    def run(self) -> None:
        """Do all that is waiting. A chore that fails is logged, and stops no other."""
        if self._running or not self._timer:
            return
        self._running = True
        while self._waiting:
            try:
                self._waiting.popleft()()
            except Exception:
                logger.exception("a fault in bili's work after a reply")
        self._timer.cancel()
        self._timer, self._running = None, False
