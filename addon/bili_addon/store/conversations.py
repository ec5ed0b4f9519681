"""The list of conversations, each with its newest state and status."""

import json
import os
import sqlite3
from dataclasses import dataclass
from pathlib import Path

from bili_addon.fold.budget import Ledgers
from bili_addon.paths import project_of
from bili_addon.store import codec

_SHORT_ID_LENGTH = 8


@dataclass(frozen=True)
class Status:
    """How a conversation stood at its newest call.

    Only `loop` and the names in `ledgers.largest` come from the conversation's text.
    """

    ledgers: Ledgers
    window_source: str
    context: int
    measured: bool
    raw_tokens: int  # of the client's own history, estimated
    folds: int
    blocks: int
    pack: str
    summary_failures: int = 0
    loop: str = ""  # the call that the model is repeating
    needs_compaction: bool = False  # to go on without us, the client must first compact through us
    decision: str = ""  # why the newest call was folded, or was not
    fallback: str = ""  # what was done about a refusal by the provider, while that still holds


@dataclass(frozen=True)
class Conversation:
    """A row of the list: who held a conversation, where and when."""

    id: str
    named: bool
    lane: str
    client: str
    project: str
    protocol: str
    model: str
    title: str
    started_at: float
    seen_at: float
    status: Status | None = None
    provider: str = ""  # the host, with its port, that the newest call went to
    parent: str = ""  # of a sub-agent, the conversation that started it
    run: str = ""  # the launch that made the newest call
    session: str = ""  # the client's own id for it, with which the client can resume it

    @property
    def short_id(self) -> str:
        return self.id[:_SHORT_ID_LENGTH]


def save(db: sqlite3.Connection, conversation: Conversation, state: int) -> None:
    """Add or update a conversation, whose newest state is now `state`. Its title and status are never blanked."""
    upsert = """INSERT INTO conversations
        (id, named, lane, client, project, protocol, model, title, started_at, seen_at, state, status,
        provider, parent, run, session)
        VALUES (:id, :named, :lane, :client, :project, :protocol, :model, :title, :started_at, :seen_at,
        :state, :status, :provider, :parent, :run, :session)
        ON CONFLICT (id) DO UPDATE SET lane = :lane, client = :client, project = :project, protocol = :protocol,
        provider = :provider, parent = :parent, run = :run, session = :session,
        title = coalesce(nullif(title, ''), :title), model = :model, seen_at = :seen_at,
        state = :state, status = coalesce(nullif(:status, '{}'), status)"""
    row = {
        name: codec.storable(value) if isinstance(value, str) else value for name, value in vars(conversation).items()
    }
    db.execute(upsert, row | {"state": state, "status": codec.dumps(conversation.status or {})})


def recent(db: sqlite3.Connection, limit: int = -1) -> list[Conversation]:
    """The conversations, newest first."""
    rows = db.execute("SELECT * FROM conversations ORDER BY seen_at DESC LIMIT ?", (limit,))
    return [_conversation(row) for row in rows]


def idle_since(db: sqlite3.Connection, moment: float) -> list[Conversation]:
    """Those whose last call was before this time, newest first."""
    rows = db.execute("SELECT * FROM conversations WHERE seen_at < ? ORDER BY seen_at DESC", (moment,))
    return [_conversation(row) for row in rows]


def get(db: sqlite3.Connection, conversation: str) -> Conversation | None:
    row = db.execute("SELECT * FROM conversations WHERE id = ?", (conversation,)).fetchone()
    return _conversation(row) if row else None


def folders_of(db: sqlite3.Connection, root: Path) -> list[str]:
    """The folders of a project in which conversations were held. A repository inside it is a project of its own."""
    name = codec.storable(str(root))
    inside = name.removesuffix(os.sep) + os.sep
    select = "SELECT DISTINCT project FROM conversations WHERE project > ? AND project < ?"
    below = [row["project"] for row in db.execute(select, (inside, inside + "\U0010ffff"))]
    return [name, *(folder for folder in below if project_of(Path(folder)) == Path(name))]


def order_fold(db: sqlite3.Connection, conversation: str, ordered: bool = True) -> None:
    """Have the conversation folded at its next call, or take that order back."""
    db.execute("UPDATE conversations SET fold_ordered = ? WHERE id = ?", (ordered, conversation))


def fold_is_ordered(db: sqlite3.Connection, conversation: str) -> bool:
    return bool(db.execute("SELECT 1 FROM conversations WHERE id = ? AND fold_ordered", (conversation,)).fetchone())


def _conversation(row: sqlite3.Row) -> Conversation:
    fields = {**dict(row), "named": bool(row["named"]), "status": json.loads(row["status"]) or None}
    return codec.typed(fields, Conversation)
