"""Deleting conversations, in small steps, so that the calls of running lanes can write in between.

A conversation first leaves the list, and is noted in `deletions`. Its records then go from the newest to the oldest,
so that whatever is left is whole at every moment; after a kill, the next proxy or command finishes the job. Turns that
a surviving conversation stands on, such as a fork or a hand-off, are kept until that goes too.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from itertools import batched

from bili_addon.store import segments, space, upgrading
from bili_addon.store.database import transaction
from bili_addon.store.pacing import paced

_ROWS_A_STEP, _TURNS_A_STEP = 500, 50
_NEWEST_TURNS = """SELECT id, EXISTS (SELECT 1 FROM branches WHERE parent_turn = turns.id)
    OR EXISTS (SELECT 1 FROM states WHERE tip = turns.key) AS needed
    FROM turns WHERE branch = ? ORDER BY id DESC LIMIT ?"""


def remove(db: sqlite3.Connection, conversations: Iterable[str], alone: bool = False) -> bool:
    """Delete conversations, overwrite their text and give the space back. `alone` says that no proxy is running.

    Returns False if a long read by another process keeps some of the text in the journal for now.
    """
    paced(_unlisting(db, conversations))
    paced(steps(db))
    space.give_back(db, alone)
    return space.empty_journal(db)


def still_shared(db: sqlite3.Connection, deleted: Iterable[str]) -> list[str]:
    """Those of the deleted conversations that have turns left."""
    return [name for name in deleted if db.execute("SELECT 1 FROM branches WHERE conversation = ?", (name,)).fetchone()]


def is_pending(db: sqlite3.Connection) -> bool:
    """Whether a deletion has been begun and not finished."""
    return bool(db.execute("SELECT 1 FROM deletions").fetchone())


def steps(db: sqlite3.Connection) -> Iterator[None]:
    """Finish the deletions that have been begun."""
    yield from upgrading.steps(db)  # the old index has their words too
    pending = [row["conversation"] for row in db.execute("SELECT conversation FROM deletions")]
    if not pending:
        return
    for conversation in pending:
        while _delete_records(db, conversation):
            yield
        yield
    # Newest first: a branch is always younger than the one that it hangs under.
    orphans = "SELECT id FROM branches WHERE conversation NOT IN (SELECT id FROM conversations) ORDER BY id DESC"
    for (branch,) in db.execute(orphans).fetchall():
        while _trim(db, branch):
            yield
        yield
    with transaction(db):
        db.executemany("DELETE FROM deletions WHERE conversation = ?", zip(pending))


def _unlisting(db: sqlite3.Connection, conversations: Iterable[str]) -> Iterator[None]:
    """Move conversations from the list to `deletions`."""
    for batch in batched(conversations, _ROWS_A_STEP):
        with transaction(db):
            db.executemany("DELETE FROM conversations WHERE id = ?", zip(batch))
            db.executemany("INSERT OR IGNORE INTO deletions VALUES (?)", zip(batch))
        yield


def _delete_records(db: sqlite3.Connection, conversation: str) -> bool:
    """Delete some of a conversation's states, views and ledger rows. Returns whether more may be left."""
    with transaction(db):
        if db.execute("SELECT 1 FROM conversations WHERE id = ?", (conversation,)).fetchone():
            return False  # its client has called again, and its new state may rest on these
        for table in ("states", "texts", "calls"):
            newest = f"SELECT rowid FROM {table} WHERE conversation = ? ORDER BY rowid DESC LIMIT {_ROWS_A_STEP}"
            if db.execute(f"DELETE FROM {table} WHERE rowid IN ({newest})", (conversation,)).rowcount == _ROWS_A_STEP:
                return True
    return False


def _trim(db: sqlite3.Connection, branch: int) -> bool:
    """Delete some turns from the end of a branch, up to one that is still needed. Returns whether more may follow."""
    with transaction(db):
        newest = db.execute(_NEWEST_TURNS, (branch, _TURNS_A_STEP)).fetchall()
        for turn, needed in newest:
            if needed:
                return False
            segments.drop(db, branch, turn)
            db.execute("DELETE FROM blocks WHERE turn = ?", (turn,))
            db.execute("DELETE FROM turns WHERE id = ?", (turn,))
        if len(newest) < _TURNS_A_STEP:
            db.execute("DELETE FROM branches WHERE id = ?", (branch,))
        return len(newest) == _TURNS_A_STEP
