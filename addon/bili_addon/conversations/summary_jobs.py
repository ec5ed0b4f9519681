"""Summary calls, made in the background on a copy of a request that the provider has just cached.

They always give way to the user's own calls. Only a few run at once for a provider, and none after it has throttled a
call. On a server with one slot they run in the pauses between calls. A job that we stopped has not failed: the
conversation simply asks again.

A job can outlast its launch, so the store says which jobs are running elsewhere, and which have failed.
"""

import asyncio
import json
import logging
import os
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import aiohttp
import psutil
from cachetools import LRUCache, TTLCache

from bili_addon.fold.arguments import Refused
from bili_addon.fold.summary import PendingSummary
from bili_addon.models.registry import Model
from bili_addon.store import facts, states
from bili_addon.store.database import StoreError
from bili_addon.store.workers import Store
from bili_addon.transport.upstream import UpstreamError
from bili_addon.wire.base import MISSHAPEN
from bili_addon.wire.sse import EventTooLarge

logger = logging.getLogger("bili")

MOST_AT_ONCE = 4  # for one provider
_LONGEST_SECONDS = 600
_SILENT_SECONDS = 60  # after a 429, no summary is asked for
_CAUTIOUS_SECONDS = 900  # and then one at a time
_PAUSE_SECONDS = 0.2  # for which a server with one slot must have been idle
_SLOT_RELEASE_SECONDS = 0.25  # for a provider to notice that we have hung up
_JUST_STOPPED_SECONDS = 5
_MOST_REMEMBERED = 256
_JOBS, _FAILED = "summary job", "failed"  # in the store's facts

type Write = Callable[[], Coroutine[Any, Any, PendingSummary]]


@dataclass
class _Job:
    conversation: str
    model: Model
    write: Write
    due: bool = False  # false while it waits to see whether the conversation goes idle
    task: asyncio.Task[None] = field(init=False)
    request: asyncio.Task[PendingSummary] | None = None  # while one is with the provider


def any_running(db: sqlite3.Connection) -> bool:
    """Whether the store knows of a job that has begun and not ended."""
    select = "SELECT 1 FROM facts WHERE subject = ? AND value != ?"
    return bool(db.execute(select, (_JOBS, json.dumps(_FAILED))).fetchone())


class SummaryJobs:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._jobs: dict[str, _Job] = {}
        self._results: LRUCache[str, PendingSummary | None] = LRUCache(_MOST_REMEMBERED)  # None for a failure
        self._throttled_at: TTLCache[str, float] = TTLCache(_MOST_REMEMBERED, _CAUTIOUS_SECONDS)
        self._just_stopped: TTLCache[str, None] = TTLCache(_MOST_REMEMBERED, _JUST_STOPPED_SECONDS)
        self._users_calls: Counter[str] = Counter()  # in progress, on each server with one slot

    def has_room(self, model: Model) -> bool:
        """Whether another summary call may go to this model's provider now."""
        throttled_at = self._throttled_at.get(model.upstream)
        if throttled_at and time.monotonic() < throttled_at + _SILENT_SECONDS:
            return False
        most = 1 if throttled_at or model.single_slot else MOST_AT_ONCE
        return sum(job.due for job in self._jobs_at(model)) < most

    def start(self, name: str, conversation: str, model: Model, write: Write, after_seconds: float = 0) -> None:
        """Begin a job, at once or `after_seconds`. Until it is due, it counts as neither pending nor failed."""
        job = self._jobs[name] = _Job(conversation, model, write, due=not after_seconds)
        job.task = asyncio.create_task(self._run(name, job, after_seconds))
        job.task.add_done_callback(lambda _: self._jobs.pop(name, None))

    def keep(self, name: str, conversation: str, draft: PendingSummary) -> None:
        """Hold a finished summary for the fold that will use it."""
        self._results[name] = draft
        self._store.write_eventually(lambda db: states.save_draft(db, conversation, name, draft))

    def pending(self, name: str) -> bool:
        """Whether the summary is being written, by this process or by that of an earlier launch."""
        if not name or name in self._results:
            return False
        if job := self._jobs.get(name):
            return job.due
        writer = self._noted(name)
        if not isinstance(writer, dict) or writer["pid"] == os.getpid():
            return False
        return time.time() < writer["until"] and psutil.pid_exists(writer["pid"])

    def draft(self, name: str) -> PendingSummary | None:
        """The job's summary, once it has been written."""
        if not name or name in self._results or name in self._jobs:
            return self._results.get(name)
        with suppress(StoreError):
            if draft := self._store.peek(lambda db: states.load_draft(db, name)):
                self._results[name] = draft
        return self._results.get(name)

    def was_stopped(self, name: str) -> bool:
        """Whether the job ended with no answer either way: it gave way, or its process ended."""
        if self.pending(name) or self.draft(name) or name in self._results:
            return False
        return bool(self._noted(name) != _FAILED)

    async def wait(self, name: str, seconds: float) -> None:
        """Wait for a pending summary. Giving up, or the client hanging up, leaves it running for the retry."""
        if job := self._jobs.get(name):
            await asyncio.wait([job.task], timeout=seconds)
            return
        deadline = time.monotonic() + seconds
        while self.pending(name) and time.monotonic() < deadline:
            await asyncio.sleep(_PAUSE_SECONDS)

    def stop(self, name: str) -> None:
        if job := self._jobs.pop(name, None):
            job.task.cancel()

    async def throttled(self, model: Model) -> bool:
        """Stop our calls to a provider that has answered 429. True if there were any, which may have been the cause."""
        self._throttled_at[model.upstream] = time.monotonic()
        competing = [name for name, job in self._jobs.items() if job.due and job.model.upstream == model.upstream]
        for name in competing:
            self.stop(name)
        if competing:
            self._just_stopped[model.upstream] = None
        # Many of the user's calls may be throttled at once, and only the first finds our calls still running.
        if model.upstream not in self._just_stopped:
            return False
        await asyncio.sleep(_SLOT_RELEASE_SECONDS)
        return True

    @contextmanager
    def giving_way(self, model: Model) -> Iterator[None]:
        """Surrounds a call of the user's. On a server with one slot, our request is withdrawn until the next pause."""
        if not model.single_slot:
            yield
            return
        self._users_calls[model.upstream] += 1
        for job in self._jobs_at(model):
            if job.request:
                job.request.cancel()
        try:
            yield
        finally:
            self._users_calls[model.upstream] -= 1

    async def finish(self) -> None:
        """Wait for the jobs that are due, and stop the rest."""
        for name in [name for name, job in self._jobs.items() if not job.due]:
            self.stop(name)
        await asyncio.gather(*(job.task for job in self._jobs.values()), return_exceptions=True)

    async def close(self) -> None:
        for job in self._jobs.values():
            job.task.cancel()
        await self.finish()

    def _jobs_at(self, model: Model) -> list[_Job]:
        return [job for job in self._jobs.values() if job.model.upstream == model.upstream]

    def _noted(self, name: str) -> Any:
        with suppress(StoreError):
            return self._store.peek(lambda db: facts.get(db, _JOBS, name))
        return None

    async def _run(self, name: str, job: _Job, after_seconds: float) -> None:
        if after_seconds:
            await asyncio.sleep(after_seconds)
            if not self.has_room(job.model):
                return
            job.due = True
        writer = {"pid": os.getpid(), "until": time.time() + _LONGEST_SECONDS}
        self._store.write_later(lambda db: facts.put(db, _JOBS, name, writer))
        try:
            draft = await self._answer(job)
        except asyncio.CancelledError:
            self._store.write_later(lambda db: facts.remove(db, _JOBS, name))
            raise
        if draft:
            self.keep(name, job.conversation, draft)
            self._store.write_later(lambda db: facts.remove(db, _JOBS, name))
        else:
            self._results[name] = None
            self._store.write_later(lambda db: facts.put(db, _JOBS, name, _FAILED))

    async def _answer(self, job: _Job) -> PendingSummary | None:
        """The summary, or None after logging why there is none."""
        try:
            async with asyncio.timeout(_LONGEST_SECONDS):
                return await (self._in_a_pause(job) if job.model.single_slot else job.write())
        except (Refused, UpstreamError, EventTooLarge) as error:
            logger.info("[sess=%s] [compress] no summary: %s", job.conversation, str(error).partition("\n")[0])
        except (aiohttp.ClientError, TimeoutError, RecursionError, *MISSHAPEN) as error:
            logger.info("[sess=%s] [compress] no summary: %s", job.conversation, type(error).__name__)
        except Exception:
            logger.exception("[sess=%s] [compress] no summary: a fault in bili", job.conversation)
        return None

    async def _in_a_pause(self, job: _Job) -> PendingSummary:
        """Make the request whenever the server is idle, until one is left to finish."""
        while True:
            await asyncio.sleep(_PAUSE_SECONDS)
            if self._users_calls[job.model.upstream]:
                continue
            request = job.request = asyncio.create_task(job.write())
            try:
                await asyncio.wait([request])
            finally:
                job.request = None
                request.cancel()
            if not request.cancelled():
                return request.result()
