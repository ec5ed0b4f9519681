"""What a proxy does for the store in the background: finish a migration or a deletion, and index new turns."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from bili_addon.store import indexing, removal, space
from bili_addon.store.database import StoreError, opened
from bili_addon.store.pacing import paced

logger = logging.getLogger("bili")

_FIRST_AFTER_SECONDS, _EVERY_SECONDS = 3, 30
_EVERY_WRITES = 64  # so that a search never has many turns to read by itself
_LULL_SECONDS, _MOST_WRITES_WITHOUT_LULL = 0.5, 1024
_LONGER_PAUSES = 4  # than a command makes: the proxy's calls share this interpreter


class Upkeep:
    """A thread that works in small steps while `is_wanted` holds, and stops between two of them."""

    def __init__(self, file: Path, is_wanted: Callable[[], bool]) -> None:
        self._file = file
        self._is_wanted = is_wanted
        self._due, self._stopped = threading.Event(), threading.Event()
        self._writes, self._written_at = 0, 0.0
        self._thread = threading.Thread(target=self._run, name="store-upkeep", daemon=True)

    def note_write(self) -> None:
        """Count a commit. The first starts the thread."""
        self._writes += 1
        self._written_at = time.monotonic()
        if self._writes == 1:
            self._thread.start()
        elif self._writes % _EVERY_WRITES == 0:
            self._due.set()

    def stop(self) -> None:
        """Ask the thread to end. Nobody need wait for it: a step that is cut off is rolled back."""
        self._stopped.set()
        self._due.set()

    def _run(self) -> None:
        self._due.wait(_FIRST_AFTER_SECONDS)
        while not self._stopped.is_set():
            self._wait_for_a_lull()
            self._due.clear()
            try:
                if self._is_wanted() and self._file.exists():
                    with opened(self._file) as db:
                        paced(_steps(db), self._pause)
            except StoreError as error:  # the calls meet the same fault, and tell the user
                logger.debug("the store's upkeep must wait: %s", error)
            except Exception:
                logger.exception("a fault in the store's upkeep")
            self._due.wait(_EVERY_SECONDS)

    def _wait_for_a_lull(self) -> None:
        """Let a burst of calls pass, since work in this thread slows them. A model's next reply leaves time enough."""
        most_writes = self._writes + _MOST_WRITES_WITHOUT_LULL
        while time.monotonic() - self._written_at < _LULL_SECONDS and self._writes < most_writes:
            if self._stopped.wait(_LULL_SECONDS):
                return

    def _pause(self, seconds: float) -> bool:
        return self._stopped.wait(_LONGER_PAUSES * seconds) or not self._is_wanted()


def _steps(db: sqlite3.Connection) -> Iterator[None]:
    was_deleting = removal.is_pending(db)
    yield from removal.steps(db)
    if was_deleting:
        yield from space.steps(db)
        space.empty_journal(db)
    yield from indexing.steps(db)
