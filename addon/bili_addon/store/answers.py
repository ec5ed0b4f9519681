"""The answer with which the model last ended its turn. No history holds it until the client calls again."""

import sqlite3

from bili_addon.store import codec

_KEY = b"answer"


def save(db: sqlite3.Connection, conversation: str, after: bytes, text: str) -> None:
    """`after` is the key of the turn that it answers."""
    db.execute("INSERT OR REPLACE INTO texts VALUES (?, ?, ?)", (conversation, _KEY, codec.pack([after.hex(), text])))


def load(db: sqlite3.Connection, conversation: str, after: bytes) -> str:
    row = db.execute("SELECT data FROM texts WHERE key = ? AND conversation = ?", (_KEY, conversation)).fetchone()
    turn, text = codec.unpack(row["data"]) if row else ("", "")
    return str(text) if turn == after.hex() else ""
