"""Conversations with their totals, and the overview that `bili status` gives of one."""

import sqlite3
from dataclasses import dataclass, field

from bili_addon.reports import families, totals
from bili_addon.reports.health import Health
from bili_addon.reports.wording import NEEDS_COMPACTION, counted, tokens
from bili_addon.store import conversations
from bili_addon.store.conversations import Conversation, Status

_SUB_AGENTS_SHOWN = 5


@dataclass(frozen=True)
class Session:
    conversation: Conversation
    totals: totals.Totals

    @property
    def short_id(self) -> str:
        return self.conversation.short_id

    @property
    def budget(self) -> list[tuple[str, int, str]]:
        """The budget's ledgers: name, tokens and meaning."""
        return self.conversation.status.ledgers.rows() if self.conversation.status else []

    @property
    def way_back(self) -> str:
        """What the user must do to go on without bili, if anything."""
        status = self.conversation.status
        return NEEDS_COMPACTION if status and status.needs_compaction else ""

    @property
    def notes(self) -> list[str]:
        """What is going wrong in it. These can quote the conversation."""
        if not (status := self.conversation.status):
            return []
        notes = [status.fallback, status.ledgers.crowding()]
        if status.loop:
            notes.append(f"The model is repeating itself: {status.loop}")
        if failures := status.summary_failures:
            notes.append(f"The model gave no summary when last asked ({counted(failures, 'request')} in a row).")
        return [note for note in notes if note]


@dataclass(frozen=True)
class LastFold:
    at: float
    before: int
    after: int
    calls_since: int

    @property
    def sizes(self) -> str:
        return f"{tokens(self.before)} → {tokens(self.after)}"


@dataclass(frozen=True)
class Overview:
    proxies: list[Health]
    session: Session | None
    chosen_as: str = ""  # why it is this session, if the user did not name it
    store_error: str = ""
    last_fold: LastFold | None = None
    fold_ordered: bool = False
    sub_agents: list[Session] = field(default_factory=list)  # the newest few
    sub_agent_count: int = 0


def one(db: sqlite3.Connection, conversation: Conversation) -> Session:
    """A conversation with the sums of its own calls."""
    return Session(conversation, totals.of(db, "conversation", conversation.id))


def listing(db: sqlite3.Connection, found: list[Conversation]) -> list[Session]:
    """Each conversation with its sums."""
    return [one(db, conversation) for conversation in found]


def with_ids(db: sqlite3.Connection, ids: list[str]) -> list[Session]:
    """The sessions with these ids, less any that has just been deleted."""
    return [one(db, found) for name in ids if (found := conversations.get(db, name))]


def overview(db: sqlite3.Connection, proxies: list[Health], conversation: Conversation, why: str = "") -> Overview:
    """All that the status report says about a conversation."""
    below = families.sub_agents_of(db, conversation.id)
    return Overview(
        proxies,
        one(db, conversation),
        why,
        last_fold=_last_fold(db, conversation.id),
        fold_ordered=conversations.fold_is_ordered(db, conversation.id),
        sub_agents=with_ids(db, below[:_SUB_AGENTS_SHOWN]),
        sub_agent_count=len(below),
    )


def basis(status: Status) -> str:
    """How the context's size is known, and what it would be without bili."""
    how = "measured" if status.measured else "estimated"
    return f"{how}; the client holds about {tokens(status.raw_tokens)}"


def _last_fold(db: sqlite3.Connection, conversation: str) -> LastFold | None:
    select = """SELECT at, fold_before, fold_after,
        (SELECT count(*) FROM calls WHERE conversation = :id AND kind = 'turn' AND id > fold.id)
        FROM calls AS fold WHERE conversation = :id AND fold_step != '' ORDER BY id DESC LIMIT 1"""
    row = db.execute(select, {"id": conversation}).fetchone()
    return LastFold(*row) if row else None
