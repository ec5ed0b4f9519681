"""Using the store from an endpoint."""

import asyncio
import sqlite3
from collections.abc import Callable

from bili_addon.store import database


async def with_store[T](work: Callable[[sqlite3.Connection], T]) -> T:
    """In a thread and on a connection of its own, so that no model call queues behind a report."""

    def run() -> T:
        with database.opened() as db:
            return work(db)

    return await asyncio.to_thread(run)
