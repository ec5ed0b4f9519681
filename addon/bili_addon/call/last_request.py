"""Keeping each conversation's newest upstream request for the dashboard, at no cost to the call.

A call only leaves a reference here. The request is read and stored some seconds later, or when a report asks, so of
a quick run of calls only the last is read at all.
"""

import asyncio
import logging
from functools import partial

from bili_addon.call.context import CallState
from bili_addon.reports import sent
from bili_addon.store.workers import Store, Work
from bili_addon.transport.call import Call
from bili_addon.transport.limits import MAX_BODY_BYTES
from bili_addon.wire import encoding

logger = logging.getLogger("bili")

_DELAY_SECONDS = 10


class LastRequests:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiting: dict[str, tuple[CallState, Call, bytes]] = {}
        self._timer: asyncio.Task[None] | None = None
        self._flushing = asyncio.Lock()

    def note(self, state: CallState, call: Call, tip: bytes) -> None:
        """`call` is the last round that the provider answered, and `tip` the key of the history's last turn."""
        self._waiting[state.context.conversation] = (state, call, tip)
        self._timer = self._timer or asyncio.create_task(self._flush_later())

    async def flush(self) -> None:
        """Hand what is waiting to the store's writer."""
        async with self._flushing:
            for conversation in list(self._waiting):
                try:
                    self._store.write_later(await asyncio.to_thread(_saving, *self._waiting.pop(conversation)))
                except Exception:
                    logger.exception("a fault in bili kept a request from being shown in the dashboard")

    async def close(self) -> None:
        await self.flush()
        if self._timer:
            self._timer.cancel()

    async def _flush_later(self) -> None:
        await asyncio.sleep(_DELAY_SECONDS)
        self._timer = None
        await self.flush()


def _saving(state: CallState, call: Call, tip: bytes) -> Work[None]:
    """Read the request, and return the write that stores it."""
    context, body = state.context, call.body
    if call.content_encoding:
        body = encoding.decoded(body, call.content_encoding, MAX_BODY_BYTES)
    request = sent.read(body, context.request, state.view, context.at)
    shown = state.view.shown(len(context.history))
    return partial(sent.save, conversation=context.conversation, request=request, tip=tip, shown=shown)
