"""Small things that were learned and must outlast the process, such as what a provider refuses."""

import json
import sqlite3
from typing import Any

from bili_addon.store.codec import storable


def get(db: sqlite3.Connection, subject: str, name: str) -> Any:
    """The value, or None if there is none."""
    select = "SELECT value FROM facts WHERE subject = ? AND name = ?"
    row = db.execute(select, (storable(subject), name)).fetchone()
    return json.loads(row["value"]) if row else None


def put(db: sqlite3.Connection, subject: str, name: str, value: Any) -> None:
    """Store a value, in place of any that the subject has under that name."""
    db.execute("INSERT OR REPLACE INTO facts VALUES (?, ?, ?)", (storable(subject), name, json.dumps(value)))


def remove(db: sqlite3.Connection, subject: str, name: str) -> None:
    db.execute("DELETE FROM facts WHERE subject = ? AND name = ?", (storable(subject), name))
