"""Giving the space of deleted records back to the disk, and getting their text out of the journal.

SQLite overwrites what it deletes, but keeps the emptied pages for later use, and its journal has older copies.
"""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import suppress

from bili_addon.store.database import transaction
from bili_addon.store.pacing import paced

_INCREMENTAL = 2  # `PRAGMA auto_vacuum` of a store that can shrink in steps
_PAGES_A_STEP = 256
_QUICKLY_REWRITTEN = 32_000_000  # bytes, which take under a second
_WORTH_A_REWRITE = 0.1  # the share of the file that is free
_JOURNAL_SECONDS, _LOCK_MILLISECONDS = 10, 100


def size(db: sqlite3.Connection) -> int:
    """The bytes of the file, without its journal."""
    return _pragma(db, "page_count") * _pragma(db, "page_size")


def unused(db: sqlite3.Connection) -> int:
    """The bytes of the file that hold nothing."""
    return _pragma(db, "freelist_count") * _pragma(db, "page_size")


def give_back(db: sqlite3.Connection, alone: bool = False) -> None:
    """Shrink the file to what it holds: a small one by rewriting it, and a large one in steps.

    A store that began in format 1 cannot shrink in steps until it has been rewritten once. If it is large, that is done
    only when the caller knows that no proxy is running, and enough is to be gained.
    """
    is_small = size(db) - unused(db) < _QUICKLY_REWRITTEN
    is_stuck = _pragma(db, "auto_vacuum") != _INCREMENTAL and unused(db) > _WORTH_A_REWRITE * size(db)
    if is_small or (alone and is_stuck):
        with suppress(sqlite3.OperationalError):  # the disk may have no room for the copy
            rewrite(db)
    paced(steps(db))


def rewrite(db: sqlite3.Connection) -> None:
    """Build the file anew, which also clears the scraps that moved rows leave in pages. Nobody can write meanwhile."""
    db.execute(f"PRAGMA auto_vacuum = {_INCREMENTAL}")
    db.execute("VACUUM")


def steps(db: sqlite3.Connection) -> Iterator[None]:
    """Shrink a file that can, by a little at each step."""
    while _pragma(db, "auto_vacuum") == _INCREMENTAL and unused(db):
        with transaction(db):
            for _ in range(min(_pragma(db, "freelist_count"), _PAGES_A_STEP)):
                db.execute("PRAGMA incremental_vacuum(1)").fetchall()  # Python runs only its first page anyway
        yield


def empty_journal(db: sqlite3.Connection, seconds: float = _JOURNAL_SECONDS) -> bool:
    """Move the journal into the file and cut it to nothing. Returns False if readers were in the way for too long."""
    usual_wait, deadline = _pragma(db, "busy_timeout"), time.monotonic() + seconds
    db.execute(f"PRAGMA busy_timeout = {_LOCK_MILLISECONDS}")  # it holds the write lock while it waits for readers
    try:
        db.execute("PRAGMA wal_checkpoint(PASSIVE)")  # most of the work needs no lock
        while (blocked := _pragma(db, "wal_checkpoint(TRUNCATE)")) and time.monotonic() < deadline:
            time.sleep(3 * _LOCK_MILLISECONDS / 1000)
        return not blocked
    finally:
        db.execute(f"PRAGMA busy_timeout = {usual_wait}")


def _pragma(db: sqlite3.Connection, name: str) -> int:
    return int(db.execute(f"PRAGMA {name}").fetchone()[0])
