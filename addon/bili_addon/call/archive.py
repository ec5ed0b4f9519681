"""What a call's model can recall: its conversation's stored originals, and the project's other conversations."""

import sqlite3
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from bili_addon.call.context import CallContext, CallState, Role
from bili_addon.call.record import record_of
from bili_addon.fold import earlier
from bili_addon.fold.archive import Archive
from bili_addon.fold.tools import search
from bili_addon.store.database import StoreError
from bili_addon.store.library import Library, provider_of
from bili_addon.store.workers import Store


async def with_memory(context: CallContext, store: Store) -> CallContext:
    """The context with a view that tells a new conversation of earlier ones, and shows none to the wrong provider."""
    view = context.earlier.view
    if context.memory_scope != "project":
        view = earlier.for_provider(view, provider_of(context.call.provider))
    is_new = context.role is Role.TURN and not context.earlier.meter.turns and not context.parent
    if is_new and context.call.folder and context.memory_scope != "off":
        for name, tool in context.tools.items():
            if tool.name == search.TOOL.name and await _has_others(context, store):
                view = earlier.with_notice(view, name)
    return context if view is context.earlier.view else replace(context, earlier=replace(context.earlier, view=view))


async def consult[T](state: CallState, store: Store, work: Callable[[Archive], T]) -> T:
    """Run `work` on what the model can recall, in the store's thread.

    Writes lag behind calls, so the newest turns are stored first. If that fails, older ones can still be read.
    """
    record = record_of(state)
    tip = record.state.tip
    try:
        await store.write(record.save_turns)
    except StoreError:
        tip = b""
    return await store.read(lambda db: work(_library(db, state.context, tip or record.newest_stored(db))))


async def _has_others(context: CallContext, store: Store) -> bool:
    with suppress(StoreError):
        return await store.read(lambda db: _library(db, context, b"").has_others())
    return False


def _library(db: sqlite3.Connection, context: CallContext, tip: bytes) -> Library:
    call = context.call
    return Library.of_model(db, context.conversation, tip, call.folder, call.provider, context.memory_scope)
