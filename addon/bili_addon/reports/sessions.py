"""Conversations with their totals."""

import sqlite3
from dataclasses import dataclass

from bili_addon.reports import totals
from bili_addon.reports.health import Health
from bili_addon.reports.wording import NEEDS_COMPACTION, counted
from bili_addon.store.conversations import Conversation


@dataclass(frozen=True)
class Session:
    conversation: Conversation
    totals: totals.Totals

    @property
    def short_id(self) -> str:
        return self.conversation.short_id

    @property
    def budget(self) -> list[tuple[str, int, str]]:
        return self.conversation.status.ledgers.rows() if self.conversation.status else []

    @property
    def way_back(self) -> str:
        status = self.conversation.status
        return NEEDS_COMPACTION if status and status.needs_compaction else ""

    @property
    def notes(self) -> list[str]:
        """What is going wrong in it. These can quote the conversation."""
        if not (status := self.conversation.status):
            return []
        notes = [
            status.loop and f"The model is repeating itself: {status.loop}",
            status.ledgers.crowding(),
            status.summary_failures
            and f"The model failed {counted(status.summary_failures, 'summary request')} in a row; stubs stand in.",
        ]
        return [note for note in notes if note and isinstance(note, str)]


@dataclass(frozen=True)
class Overview:
    proxies: list[Health]
    session: Session | None
    chosen_as: str = ""
    store_error: str = ""


def one(db: sqlite3.Connection, conversation: Conversation) -> Session:
    return Session(conversation, totals.of(db, "conversation", conversation.id))


def listing(db: sqlite3.Connection, conversations: list[Conversation]) -> list[Session]:
    return [one(db, conversation) for conversation in conversations]
