"""The answer with which the model last ended its turn. No history holds it until the client calls again."""

import sqlite3

from bili_addon.fold.history import Kind, Part, Turn
from bili_addon.store import codec, segments, turns

_KEY = b"answer"


def save(db: sqlite3.Connection, conversation: str, after: bytes, text: str) -> None:
    """Replace the conversation's answer. `after` is the key of the turn that it answers."""
    if load(db, conversation, after) == text:
        return
    db.execute("INSERT OR REPLACE INTO texts VALUES (?, ?, ?)", (conversation, _KEY, codec.pack([after.hex(), text])))
    segments.drop_at(db, turns.find(db, after) or 0)


def load(db: sqlite3.Connection, conversation: str, after: bytes) -> str:
    """The answer to the turn with the key `after`; empty if the last answer was to another."""
    row = db.execute("SELECT data FROM texts WHERE key = ? AND conversation = ?", (_KEY, conversation)).fetchone()
    turn, text = codec.unpack(row["data"]) if row else ("", "")
    return str(text) if turn == after.hex() else ""


def text_after(db: sqlite3.Connection, turn: int) -> str:
    """The answer to the turn with this id, if that turn is the newest of the conversation that stored it."""
    select = """SELECT conversations.id, key FROM turns JOIN branches ON branches.id = turns.branch
        JOIN conversations ON conversations.id = branches.conversation JOIN states ON states.id = conversations.state
        WHERE turns.id = ? AND states.tip = turns.key"""
    row = db.execute(select, (turn,)).fetchone()
    return load(db, *row) if row else ""


def turn_after(db: sqlite3.Connection, number: int, turn: Turn) -> Turn | None:
    """That answer as a turn of its own, with the ref that it will have if the conversation goes on."""
    if not (text := text_after(db, number)):
        return None
    ref = max((part.ref for part in turn.parts), default=0) + 1
    return Turn([Part(Kind.PROSE, text, ref=ref)], turn.dialect)
