"""The `sessions.gc` rule: which conversations may be cleaned up."""

import sqlite3
import time

from bili_addon.store import conversations
from bili_addon.store.conversations import Conversation


def expired(db: sqlite3.Connection, max_age_days: float, max_tokens: int) -> list[Conversation]:
    """Old, small and never folded: the client still holds all that these held, and can resume them as they were."""
    deadline = time.time() - max_age_days * 86_400
    # The status is that of the newest branch alone; a parent may have been folded where its sub-agent was not.
    folded = {row[0] for row in db.execute("SELECT DISTINCT conversation FROM calls WHERE fold_step != ''")}
    return [
        each
        for each in conversations.recent(db)
        if each.seen_at < deadline
        and each.id not in folded
        and not (each.status and (each.status.folds or each.status.raw_tokens > max_tokens))
    ]
