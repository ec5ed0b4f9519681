"""The record of a conversation's newest upstream request, which `reports/sent.py` writes and reads."""

import sqlite3
from typing import Any

from bili_addon.store import codec

_KEY = b"request"


def save(db: sqlite3.Connection, conversation: str, record: Any) -> None:
    """Replace the conversation's record. Nothing is kept of one that has been deleted since its call."""
    insert = "INSERT OR REPLACE INTO texts (conversation, key, data) SELECT id, ?, ? FROM conversations WHERE id = ?"
    db.execute(insert, (_KEY, codec.pack(record), conversation))


def load(db: sqlite3.Connection, conversation: str) -> Any:
    """The record as JSON values, or None."""
    row = db.execute("SELECT data FROM texts WHERE key = ? AND conversation = ?", (_KEY, conversation)).fetchone()
    return codec.unpack(row["data"]) if row else None
