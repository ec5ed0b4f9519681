"""Reading a conversation's stored originals on its model's behalf."""

from collections.abc import Callable

from bili_addon.call.context import CallState
from bili_addon.call.record import record_of
from bili_addon.fold.archive import Archive
from bili_addon.store.database import StoreError
from bili_addon.store.originals import Originals
from bili_addon.store.workers import Store


async def consult[T](state: CallState, store: Store, work: Callable[[Archive], T]) -> T:
    """Run `work` on the conversation's archive, in the store's thread.

    Writes lag behind calls, so the newest turns are stored first. If that fails, older ones can still be read.
    """
    record = record_of(state)
    tip = record.state.tip
    try:
        await store.write(record.save_turns)
    except StoreError:
        tip = b""
    return await store.read(lambda db: work(Originals(db, tip or record.newest_stored(db))))
