"""The proxy's access to the store: work runs in threads, so a slow or locked file holds up no stream."""

import asyncio
import logging
import os
import sqlite3
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from bili_addon.chores import Chores
from bili_addon.store.database import BUSY_SECONDS, StoreError, connect, explained, opened, transaction
from bili_addon.store.upkeep import Upkeep

type Work[T] = Callable[[sqlite3.Connection], T]

logger = logging.getLogger("bili")

_BUSY_SECONDS_AFTER_FAILURE = 0.02
_CATCH_UP_SECONDS = 1
MOST_OWED = 10_000  # failed writes that wait for another try
_MOST_PASSED_OVER = 3


class _Connection(threading.local):
    """A thread's own connection.

    It is opened again when the file at the path is another: one that was deleted or
    replaced would go on taking writes.
    """

    _db: sqlite3.Connection | None = None
    _opened_as: tuple[int | None, float] | None = None

    def to(self, file: Path, busy_seconds: float) -> sqlite3.Connection:
        """The connection to the file that is at this path now."""
        if self._db is None or self._opened_as != (_inode(file), busy_seconds):
            self.close()
            self._db = connect(file, busy_seconds)
            self._opened_as = (_inode(file), busy_seconds)
        return self._db

    def close(self) -> None:
        if db := self._db:
            self._db = None
            db.close()


class Store:
    """Runs work on the store in one reading and one writing thread.

    Every method raises StoreError when its work cannot be done, and tries the file again the next time. Writes may be
    waiting among the `chores`, so those are done before anything else is handed to a thread.
    """

    def __init__(self, file: Path, warn: Callable[[str], None]) -> None:
        self.chores = Chores()
        self._file = file
        self._warn = warn
        self._connection = _Connection()
        self._writer = ThreadPoolExecutor(1, "store-writer")
        self._reader = ThreadPoolExecutor(1, "store-reader")
        self._damaged_as: tuple[int, int] | None = None
        self._owed: deque[Work[None]] = deque(maxlen=MOST_OWED)  # oldest first; only the writer touches it
        self.healthy = True  # whether a write is likely to succeed
        self._upkeep = Upkeep(file, lambda: self.healthy and not self._is_known_as_damaged())

    def peek[T](self, work: Work[T]) -> T:
        """Run a very small read in the caller's thread, which costs less than a change of thread. It never waits."""
        return self._run(work, patient=False)

    async def read[T](self, work: Work[T]) -> T:
        """Run a read in the reading thread."""
        return await asyncio.wrap_future(self._submit(self._reader, self._run, work))

    async def write[T](self, work: Work[T]) -> T:
        """Commit a write. Returns when it, and so every earlier one, is done."""
        return await asyncio.shield(asyncio.wrap_future(self.write_later(work)))

    def write_later[T](self, work: Work[T]) -> Future[T]:
        """Queue a write. If it fails, it is not tried again."""
        return self._submit(self._writer, self._commit_in_order, work, None)

    def write_eventually(self, work: Work[None], lighter: Work[None] | None = None) -> Future[None]:
        """Queue a write that is tried again if it fails. `lighter`, which holds less memory, then takes its place."""
        return self._submit(self._writer, self._commit_in_order, work, lighter or work)

    async def caught_up(self, patience_seconds: float | None = _CATCH_UP_SECONDS) -> None:
        """Wait for the writes that have been queued, whether they succeed or not."""
        await asyncio.wait([asyncio.wrap_future(self._submit(self._writer, lambda: None))], timeout=patience_seconds)

    async def close(self) -> None:
        """Finish the queued writes, try those that are owed once more, and close every connection."""
        self._upkeep.stop()
        self._submit(self._writer, self._retry_owed)
        for executor in (self._reader, self._writer):
            await asyncio.wrap_future(executor.submit(self._connection.close))
            executor.shutdown()
        self._connection.close()

    def _submit[**P, T](
        self, thread: ThreadPoolExecutor, job: Callable[P, T], *arguments: P.args, **named: P.kwargs
    ) -> Future[T]:
        self.chores.run()
        return thread.submit(job, *arguments, **named)

    def _commit_in_order[T](self, work: Work[T], owed_on_failure: Work[None] | None) -> T:
        """Commit a write after those that are owed. If it fails, `owed_on_failure` joins them."""
        self._retry_owed()
        try:
            return self._commit(work)
        except StoreError:
            if owed_on_failure:
                self._owed.append(owed_on_failure)
            raise

    def _retry_owed(self) -> None:
        """Do the writes that failed earlier, in order. One that goes on failing must not hold up the others.

        A write that is itself at fault is dropped. While other writes succeed, a few more are passed over and kept: one
        may be too large for what is left of the disk.
        """
        passed_over, most_passed_over = 0, _MOST_PASSED_OVER if self.healthy else 0
        while passed_over <= most_passed_over and passed_over < len(self._owed):
            try:
                self._commit(self._owed[passed_over])
            except StoreError as error:
                if not error.lasting:
                    passed_over += 1
                    continue
                logger.warning("a write to the store was given up: %s", error)
            del self._owed[passed_over]

    def _commit[T](self, work: Work[T]) -> T:
        """Run a write in a transaction, and note whether the store works."""

        def committed(db: sqlite3.Connection) -> T:
            with transaction(db):
                return work(db)

        try:
            # Writes that miss the damaged pages would succeed, and a fold would then rest on them.
            if self._is_known_as_damaged():
                raise StoreError(f"the store {self._file} is damaged")
            result = self._run(committed)
        except StoreError:
            self.healthy = False
            raise
        self.healthy = True
        self._upkeep.note_write()
        return result

    def _is_known_as_damaged(self) -> bool:
        """Whether damage was found, and the file has not changed since."""
        return self._damaged_as is not None and self._damaged_as == _revision(self._file)

    def _run[T](self, work: Work[T], patient: bool = True) -> T:
        """Run work on this thread's connection. A failure becomes a StoreError, and a warning for the user."""
        longest_wait = BUSY_SECONDS if self.healthy else _BUSY_SECONDS_AFTER_FAILURE
        try:
            with explained(self._file):
                return work(self._connection.to(self._file, longest_wait if patient else 0))
        except StoreError as error:
            self._connection.close()
            if error.damaged:
                self._damaged_as, self.healthy = _revision(self._file), False
            if patient or error.damaged:
                self._warn(error.warning)
            raise
        except Exception as error:
            logger.exception("a fault in bili's use of its store")
            self._warn("a fault in bili kept it from using its store; the log has the details")
            raise StoreError(f"a fault in bili ({type(error).__name__})") from error


async def in_thread[T](work: Work[T]) -> T:
    """Run work on a connection of its own, so that no model call queues behind a report or a clean-up."""

    def run() -> T:
        with opened() as db:
            return work(db)

    return await asyncio.to_thread(run)


def _stat(file: Path) -> os.stat_result | None:
    try:
        return file.stat()
    except OSError:
        return None


def _inode(file: Path) -> int | None:
    return status.st_ino if (status := _stat(file)) else None


def _revision(file: Path) -> tuple[int, int] | None:
    """Changes when the file is written or replaced."""
    return (status.st_ino, status.st_mtime_ns) if (status := _stat(file)) else None
