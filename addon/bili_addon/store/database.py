"""Opening the store."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from bili_addon import paths
from bili_addon.store.migrations import MIGRATIONS

BUSY_SECONDS = 5.0


class StoreError(Exception):
    """The store cannot be used. The message names the file and the cause."""


def connect(file: Path, busy_seconds: float = BUSY_SECONDS) -> sqlite3.Connection:
    paths.private_dir(file.parent)
    # SQLite gives its journal files the mode of the main one.
    if not file.exists():
        os.close(os.open(file, os.O_CREAT | os.O_RDONLY, 0o600))
    db = sqlite3.connect(file, timeout=busy_seconds, isolation_level=None)
    db.row_factory = sqlite3.Row
    try:
        _migrate(db, file, busy_seconds)
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA secure_delete = ON")
    except BaseException:
        db.close()
        raise
    return db


@contextmanager
def explained(file: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise StoreError(f"cannot use the store {file}: {error}") from error


@contextmanager
def opened(file: Path | None = None) -> Iterator[sqlite3.Connection]:
    """A connection for one command."""
    file = file or paths.store_file()
    with explained(file), closing(connect(file)) as db:
        yield db


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    # Taking the write lock first lets SQLite wait for another lane instead of failing half-way.
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def _migrate(db: sqlite3.Connection, file: Path, busy_seconds: float) -> None:
    if _version(db, file) == len(MIGRATIONS):
        return
    db.execute("PRAGMA page_size = 8192")  # a turn often fills half of a smaller page
    deadline = time.monotonic() + busy_seconds
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            # Lanes that create the store at the same moment collide here, where the busy time-out does not apply.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    with transaction(db):
        for statements in MIGRATIONS[_version(db, file) :]:
            for statement in statements:
                db.execute(statement)
        db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def _version(db: sqlite3.Connection, file: Path) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > len(MIGRATIONS):
        raise StoreError(
            f"the store {file} has format {version}, and this bili knows only {len(MIGRATIONS)}; run `bili update`"
        )
    return version
