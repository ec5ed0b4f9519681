"""Deleting conversations. Turns that a surviving fork still stands on are kept."""

import sqlite3
from collections.abc import Iterable

from bili_addon.store import words
from bili_addon.store.database import transaction
from bili_addon.store.originals import read_document


def remove(db: sqlite3.Connection, conversations: Iterable[str]) -> None:
    with transaction(db):
        for conversation in conversations:
            db.execute("DELETE FROM conversations WHERE id = ?", (conversation,))
            for table in ("states", "texts", "calls"):
                db.execute(f"DELETE FROM {table} WHERE conversation = ?", (conversation,))
        # Newest first: a branch is always younger than the one that it leaves.
        orphans = "SELECT id FROM branches WHERE conversation NOT IN (SELECT id FROM conversations) ORDER BY id DESC"
        for (branch,) in db.execute(orphans).fetchall():
            _trim(db, branch)
        # Until its segments are merged, the index still holds the deleted words.
        db.execute("INSERT INTO words (words) VALUES ('optimize')")
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _trim(db: sqlite3.Connection, branch: int) -> None:
    needed = """SELECT coalesce(max(id), 0) FROM turns WHERE branch = ?
        AND (id IN (SELECT parent_turn FROM branches) OR key IN (SELECT tip FROM states))"""
    last = db.execute(needed, (branch,)).fetchone()[0]
    for (turn,) in db.execute("SELECT id FROM turns WHERE branch = ? AND id > ?", (branch, last)).fetchall():
        blocks = [-row[0] for row in db.execute("SELECT id FROM blocks WHERE turn = ?", (turn,))]
        for number in (turn, *blocks):
            text = words.indexed(read_document(db, number))
            db.execute("INSERT INTO words (words, rowid, text) VALUES ('delete', ?, ?)", (number, text))
        db.execute("DELETE FROM blocks WHERE turn = ?", (turn,))
        db.execute("DELETE FROM turns WHERE id = ?", (turn,))
    if not last:
        db.execute("DELETE FROM branches WHERE id = ?", (branch,))
