"""The `sessions.gc` rule: which conversations may be cleaned up."""

import sqlite3
import time

from bili_addon.store import conversations, imports
from bili_addon.store.conversations import Conversation

_DAY_SECONDS = 86_400


def expired(db: sqlite3.Connection, max_age_days: float, max_tokens: int, folded: bool = False) -> list[Conversation]:
    """Those idle for too long, newest first. Unless `folded` is set, only those that a client can still resume."""
    idle = conversations.idle_since(db, time.time() - max_age_days * _DAY_SECONDS)
    return [each for each in idle if folded or _is_disposable(db, each, max_tokens)]


def _is_disposable(db: sqlite3.Connection, conversation: Conversation, max_tokens: int) -> bool:
    """Small and never folded. An imported one is old from the start, and is there because the user wanted it."""
    status = conversation.status
    if conversation.lane == imports.LANE or (status and (status.folds or status.raw_tokens > max_tokens)):
        return False
    # The status is that of the newest branch alone; a parent may have been folded where its sub-agent was not.
    return not db.execute(
        "SELECT 1 FROM calls WHERE conversation = ? AND fold_step != ''", (conversation.id,)
    ).fetchone()
