"""The automatic clean-up of old conversations, which is off unless `sessions.gc.enabled` is set."""

import asyncio
import logging
import sqlite3

from bili_addon.activity import Activity
from bili_addon.config.schema import Gc
from bili_addon.store import expiry, removal
from bili_addon.store.database import StoreError
from bili_addon.store.workers import in_thread

logger = logging.getLogger("bili")


async def run(rule: Gc, activity: Activity) -> None:
    """Delete what has expired, now and then at each interval, until the task is cancelled."""

    def clean(db: sqlite3.Connection) -> None:
        if expired := expiry.expired(db, rule.max_age_days, rule.max_tokens, rule.folded):
            removal.remove(db, [conversation.id for conversation in expired])
            logger.info("[gc] conversations deleted: %d", len(expired))

    while True:
        try:
            await in_thread(clean)
        except StoreError as error:
            activity.warn(f"the automatic clean-up failed: {error}")
        await asyncio.sleep(rule.interval_ms / 1000)
