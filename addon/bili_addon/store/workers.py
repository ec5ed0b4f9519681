"""The proxy's access to the store: work runs in threads, so a slow or locked file holds up no stream."""

import asyncio
import sqlite3
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from bili_addon.store.database import BUSY_SECONDS, StoreError, connect, explained, transaction

type Work[T] = Callable[[sqlite3.Connection], T]

_BUSY_SECONDS_AFTER_FAILURE = 0.05


class Store:
    """Every method raises StoreError when the file cannot be used, and tries again the next time."""

    def __init__(self, file: Path, warn: Callable[[str], None]) -> None:
        self._file = file
        self._warn = warn
        self._local = threading.local()
        self._writer = ThreadPoolExecutor(1, "store-writer")
        self._reader = ThreadPoolExecutor(1, "store-reader")
        self.healthy = True  # whether the last write succeeded

    def peek[T](self, work: Work[T]) -> T:
        """For the smallest reads, which cost less than a change of thread. In WAL mode they never wait."""
        return self._run(work, busy_seconds=0)

    async def read[T](self, work: Work[T]) -> T:
        return await asyncio.wrap_future(self._reader.submit(self._run, work))

    async def write[T](self, work: Work[T]) -> T:
        """Returns when this write, and so every earlier one, is committed."""
        return await asyncio.shield(asyncio.wrap_future(self.write_later(work)))

    def write_later[T](self, work: Work[T]) -> Future[T]:
        return self._writer.submit(self._commit, work)

    async def close(self) -> None:
        for executor in (self._reader, self._writer):
            await asyncio.wrap_future(executor.submit(self._disconnect))
            executor.shutdown()
        self._disconnect()

    def _commit[T](self, work: Work[T]) -> T:
        def committed(db: sqlite3.Connection) -> T:
            with transaction(db):
                return work(db)

        try:
            result = self._run(committed, BUSY_SECONDS if self.healthy else _BUSY_SECONDS_AFTER_FAILURE)
        except StoreError:
            self.healthy = False
            raise
        if not self.healthy:
            self._disconnect()  # to wait the full time again
        self.healthy = True
        return result

    def _run[T](self, work: Work[T], busy_seconds: float = BUSY_SECONDS) -> T:
        try:
            with explained(self._file):
                if not getattr(self._local, "db", None):
                    self._local.db = connect(self._file, busy_seconds)
                return work(self._local.db)
        except StoreError as error:
            self._disconnect()
            if busy_seconds:
                self._warn(f"{error}. Calls go on, but nothing new is folded until it works; see `bili doctor`")
            raise

    def _disconnect(self) -> None:
        if db := getattr(self._local, "db", None):
            self._local.db = None
            db.close()
