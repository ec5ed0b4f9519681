"""Opening the store."""

import os
import sqlite3
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from bili_addon import paths
from bili_addon.store import upgrading
from bili_addon.store.migrations import MIGRATIONS

BUSY_SECONDS = 5.0
JOURNAL_SUFFIXES = ("-wal", "-shm")
_JOURNAL_BYTES_KEPT = 32_000_000  # after a large write has made it grow
_PAGES_UPGRADED_AT_ONCE = 2000  # a larger store's migration is finished in the background
# What SQLite says when a statement is at fault, and not the file, the disk or another process.
_STATEMENT_ERRORS = ("SQLITE_ERROR", "SQLITE_CONSTRAINT", "SQLITE_TOOBIG", "SQLITE_MISMATCH", "SQLITE_RANGE")


class StoreError(Exception):
    """The store cannot be used. The message names the file and the cause."""

    @property
    def warning(self) -> str:
        """The message as the user of a running proxy is shown it."""
        return f"{self}. Calls go on, but nothing new is folded until it works; see `bili doctor`"

    @property
    def damaged(self) -> bool:
        """Whether the file is corrupt, or no database at all."""
        return _is_damage(self.__cause__)

    @property
    def lasting(self) -> bool:
        """Whether the work itself is at fault, so that it would fail again however well the store is."""
        cause = self.__cause__
        if cause is None or isinstance(cause, OSError | MemoryError | StoreError):
            return False
        return getattr(cause, "sqlite_errorname", "SQLITE_ERROR").startswith(_STATEMENT_ERRORS)


def connect(file: Path, busy_seconds: float = BUSY_SECONDS) -> sqlite3.Connection:
    """Open the store, making or migrating it if need be. `busy_seconds` is the longest wait for another's lock."""
    if not file.exists():
        _create(file)
    db = sqlite3.connect(file, timeout=busy_seconds, isolation_level=None)
    db.row_factory = sqlite3.Row
    try:
        db.execute("PRAGMA secure_delete = ON")
        _migrate(db, busy_seconds)
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute(f"PRAGMA journal_size_limit = {_JOURNAL_BYTES_KEPT}")
    except BaseException:
        db.close()
        raise
    return db


@contextmanager
def explained(file: Path) -> Iterator[None]:
    """Turn the errors of SQLite and of the system into a StoreError that names the file."""
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        cause = f"it is damaged ({error})" if _is_damage(error) else error
        raise StoreError(f"cannot use the store {file}: {cause}") from error


@contextmanager
def opened(file: Path | None = None) -> Iterator[sqlite3.Connection]:
    """A connection for one command."""
    file = file or paths.store_file()
    with explained(file), closing(connect(file)) as db:
        yield db


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    """Commit the block's writes together, or none of them."""
    # Taking the write lock first lets SQLite wait for another lane instead of failing half-way.
    db.execute("BEGIN IMMEDIATE")
    with db:
        _version(db)  # a newer bili may have migrated the file since it was opened
        yield


def _is_damage(error: BaseException | None) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def _create(file: Path) -> None:
    """Make an empty file that only its owner can read. Several lanes may try at once."""
    folder = paths.private_dir(file.parent)
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            lock = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not file.exists():
            # Lanes may still hold the journal of a store that was deleted, and it would corrupt the new one.
            for suffix in JOURNAL_SUFFIXES:
                Path(f"{file}{suffix}").unlink(missing_ok=True)
            file.touch(0o600)  # SQLite gives its journal files the mode of the main one


def _migrate(db: sqlite3.Connection, busy_seconds: float) -> None:
    """Bring the schema up to date, in one transaction."""
    if _version(db) == len(MIGRATIONS):
        return
    if not db.execute("PRAGMA page_count").fetchone()[0]:  # only a new file takes these
        db.execute("PRAGMA page_size = 8192")  # a turn often fills half of a smaller page
        db.execute("PRAGMA auto_vacuum = INCREMENTAL")  # so that the file can shrink in small steps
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
        for statements in MIGRATIONS[_version(db) :]:
            for statement in statements:
                db.execute(statement)
        db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
        while db.execute("PRAGMA page_count").fetchone()[0] < _PAGES_UPGRADED_AT_ONCE and upgrading.is_pending(db):
            upgrading.step(db)


def _version(db: sqlite3.Connection) -> int:
    """The store's format. Raises StoreError if it is newer than this bili knows."""
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > len(MIGRATIONS):
        file = db.execute("PRAGMA database_list").fetchone()["file"]
        raise StoreError(
            f"the store {file} has format {version}, and this bili knows only {len(MIGRATIONS)}; run `bili update`"
        )
    return version
