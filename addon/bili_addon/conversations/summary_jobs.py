"""Summary calls, made in the background on a copy of a request that the provider has just cached."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

import aiohttp
from cachetools import LRUCache, TTLCache

from bili_addon.fold.arguments import Refused
from bili_addon.fold.summary import PendingSummary
from bili_addon.models.registry import Model
from bili_addon.store import states
from bili_addon.store.database import StoreError
from bili_addon.store.workers import Store
from bili_addon.transport.upstream import UpstreamError
from bili_addon.wire.base import MISSHAPEN
from bili_addon.wire.sse import EventTooLarge

logger = logging.getLogger("bili")

_LONGEST_SECONDS = 600
_THROTTLED_SECONDS = 60
_MOST_REMEMBERED = 256


class SummaryJobs:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._running: dict[str, tuple[str, asyncio.Task[None]]] = {}
        self._drafts: LRUCache[str, PendingSummary] = LRUCache(_MOST_REMEMBERED)
        self._throttled: TTLCache[str, None] = TTLCache(_MOST_REMEMBERED, _THROTTLED_SECONDS)

    def start(
        self, name: str, conversation: str, model: Model, write: Callable[[], Coroutine[Any, Any, PendingSummary]]
    ) -> None:
        task = asyncio.create_task(self._run(name, conversation, write))
        task.add_done_callback(lambda _: self._running.pop(name, None))
        self._running[name] = (model.upstream, task)

    def keep(self, name: str, conversation: str, draft: PendingSummary) -> None:
        self._drafts[name] = draft
        self._store.write_eventually(lambda db: states.save_draft(db, conversation, name, draft))

    def pending(self, name: str) -> bool:
        return name in self._running and name not in self._drafts

    def draft(self, name: str) -> PendingSummary | None:
        if name in self._drafts or name in self._running or not name:
            return self._drafts.get(name)
        with suppress(StoreError):
            return self._store.peek(lambda db: states.load_draft(db, name))
        return None

    async def wait(self, name: str, seconds: float) -> None:
        """Giving up, or the client hanging up, leaves the summary running for the retry."""
        if name in self._running:
            await asyncio.wait([self._running[name][1]], timeout=seconds)

    def throttled(self, model: Model) -> None:
        self._throttled[model.upstream] = None
        self.give_way(model)

    def is_throttled(self, model: Model) -> bool:
        return model.upstream in self._throttled

    def give_way(self, model: Model) -> None:
        """Where calls compete for one slot or one quota, the user's go first."""
        for upstream, task in self._running.values():
            if upstream == model.upstream:
                task.cancel()

    async def finish(self) -> None:
        await asyncio.gather(*(task for _, task in self._running.values()), return_exceptions=True)

    async def close(self) -> None:
        tasks = [task for _, task in self._running.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _run(
        self, name: str, conversation: str, write: Callable[[], Coroutine[Any, Any, PendingSummary]]
    ) -> None:
        try:
            async with asyncio.timeout(_LONGEST_SECONDS):
                self.keep(name, conversation, await write())
        except (Refused, UpstreamError, EventTooLarge) as error:
            logger.info("[sess=%s] [compress] no summary: %s", conversation, str(error).partition("\n")[0])
        except (aiohttp.ClientError, TimeoutError, RecursionError, *MISSHAPEN) as error:
            logger.info("[sess=%s] [compress] no summary: %s", conversation, type(error).__name__)
        except Exception:
            logger.exception("[sess=%s] [compress] no summary: a fault in bili", conversation)
