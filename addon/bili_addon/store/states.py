"""States: which view produced each reply, so that a request can go on from the newest reply that it holds."""

import sqlite3
from dataclasses import dataclass, fields
from hashlib import blake2b
from typing import Any

from bili_addon.fold.history import encode
from bili_addon.fold.meter import Meter
from bili_addon.fold.summary import PendingSummary
from bili_addon.fold.view import View
from bili_addon.store import codec, records

_SHARED_FROM = 140  # characters; longer strings and fields are stored once for all the views of a conversation
_SHARED = "\0shared"


@dataclass(frozen=True)
class StateKey:
    """Where a state stands: after which history and which reply."""

    conversation: str
    outline: bytes
    hash: bytes
    reply: str = ""


@dataclass(frozen=True)
class State:
    """All that is needed to go on from one reply: the view that produced it, and the conversation's figures."""

    key: StateKey
    salt: bytes  # random, and inherited by every continuation: strangers with one opening share no turns
    base_ref: int  # the first ref of the history; above 1 after the client's own compaction
    next_ref: int
    tip: bytes  # the key of the last turn
    view: View
    meter: Meter


@dataclass(frozen=True)
class SavedView:
    """A view with the form in which it was stored, so that the next need not be encoded whole."""

    view: View
    key: bytes
    fields: dict[str, tuple[str, Any]]  # each with its name and value as stored


def save_view(db: sqlite3.Connection, conversation: str, view: View, previous: SavedView | None) -> SavedView:
    """Store a view. Between folds it changes little, so only the fields that differ from `previous` are written."""
    if previous and not _has(db, conversation, previous.key):
        previous = None
    if previous and previous.view is view:
        return previous
    stored = {}
    for field in fields(view):
        value = getattr(view, field.name)
        if previous and getattr(previous.view, field.name) is value:
            stored[field.name] = previous.fields[field.name]
        else:
            name, record = records.view_field(field.name, value)
            stored[field.name] = (name, _sharing(db, conversation, record, whole=True))
    return SavedView(view, _put(db, conversation, dict(stored.values())), stored)


def save(db: sqlite3.Connection, state: State, view_key: bytes) -> int:
    """Store a state, in place of any with the same key, and return its id."""
    key = state.key
    row = (key.conversation, key.outline, key.hash, key.reply, state.salt, state.base_ref, state.next_ref)
    db.execute("DELETE FROM states WHERE conversation = ? AND outline = ? AND hash = ? AND reply = ?", row[:4])
    insert = """INSERT INTO states
        (conversation, outline, hash, reply, line, base_ref, next_ref, tip, view, meter)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"""
    return db.execute(insert, (*row, state.tip, view_key, codec.pack(records.meter_record(state.meter)))).lastrowid or 0


def remove(db: sqlite3.Connection, key: StateKey) -> None:
    """Delete a state. If it was its conversation's newest, the one before it takes its place."""
    select = "SELECT id FROM states WHERE conversation = ? AND outline = ? AND hash = ? AND reply = ?"
    for (number,) in db.execute(select, (key.conversation, key.outline, key.hash, key.reply)).fetchall():
        db.execute("DELETE FROM states WHERE id = ?", (number,))
        update = """UPDATE conversations SET state = (SELECT max(id) FROM states WHERE conversation = conversations.id)
            WHERE id = ? AND state = ?"""
        db.execute(update, (key.conversation, number))


def keys_after(db: sqlite3.Connection, outline: bytes) -> dict[StateKey, int]:
    """The states after a history with this outline, oldest first."""
    select = "SELECT id, conversation, outline, hash, reply FROM states WHERE outline = ? ORDER BY id"
    return {StateKey(*row[1:]): row[0] for row in db.execute(select, (outline,))}


def load(db: sqlite3.Connection, number: int) -> State | None:
    """The state with this id, unless it has been deleted."""
    if not (row := db.execute("SELECT * FROM states WHERE id = ?", (number,)).fetchone()):
        return None
    view = records.view_from(_unsharing(db, _get(db, row["view"])))
    key = StateKey(row["conversation"], row["outline"], row["hash"], row["reply"])
    meter = records.meter_from(codec.unpack(row["meter"]))
    return State(key, row["line"], row["base_ref"], row["next_ref"], row["tip"], view, meter)


def latest(db: sqlite3.Connection, conversation: str) -> State | None:
    """The state after a conversation's newest call."""
    row = db.execute("SELECT state FROM conversations WHERE id = ?", (conversation,)).fetchone()
    return load(db, row["state"]) if row else None


def save_draft(db: sqlite3.Connection, conversation: str, name: str, draft: PendingSummary) -> None:
    """Store a summary that waits for its fold, under the name of its job."""
    _put(db, conversation, draft, name.encode())


def remove_draft(db: sqlite3.Connection, name: str) -> None:
    db.execute("DELETE FROM texts WHERE key = ?", (name.encode(),))


def load_draft(db: sqlite3.Connection, name: str) -> PendingSummary | None:
    row = db.execute("SELECT data FROM texts WHERE key = ?", (name.encode(),)).fetchone()
    return codec.typed(codec.unpack(row["data"]), PendingSummary) if row else None


def _has(db: sqlite3.Connection, conversation: str, key: bytes) -> bool:
    return bool(db.execute("SELECT 1 FROM texts WHERE key = ? AND conversation = ?", (key, conversation)).fetchone())


def _put(db: sqlite3.Connection, conversation: str, value: Any, key: bytes = b"") -> bytes:
    """Store a value once for a conversation, and return its key: by default, a hash of the value."""
    key = key or blake2b(encode(value if isinstance(value, str) else codec.dumps(value)), digest_size=10).digest()
    if not _has(db, conversation, key):
        db.execute("INSERT INTO texts VALUES (?, ?, ?)", (conversation, key, codec.pack(value)))
    return key


def _get(db: sqlite3.Connection, key: bytes) -> Any:
    if not (row := db.execute("SELECT data FROM texts WHERE key = ?", (key,)).fetchone()):
        raise sqlite3.DatabaseError("a part of a stored view is missing")
    return codec.unpack(row["data"])


def _sharing(db: sqlite3.Connection, conversation: str, value: Any, whole: bool = False) -> Any:
    """A value with its long strings stored apart and replaced by their keys. With `whole`, any long value is."""
    if isinstance(value, dict):
        value = {key: _sharing(db, conversation, item) for key, item in value.items()}
    elif isinstance(value, list):
        value = [_sharing(db, conversation, item, whole) for item in value]
    if not (whole or isinstance(value, str)):
        return value
    text = value if isinstance(value, str) else codec.dumps(value)
    return {_SHARED: _put(db, conversation, value).hex()} if len(text) >= _SHARED_FROM else value


def _unsharing(db: sqlite3.Connection, value: Any) -> Any:
    """A value with all that `_sharing` took out of it put back."""
    if isinstance(value, dict):
        if _SHARED in value:
            return _unsharing(db, _get(db, bytes.fromhex(value[_SHARED])))
        return {key: _unsharing(db, item) for key, item in value.items()}
    return [_unsharing(db, item) for item in value] if isinstance(value, list) else value
