"""Reading a conversation's stored originals on its model's behalf."""

from collections.abc import Callable

from bili_addon.fold.archive import Archive
from bili_addon.session.snapshot import record_of
from bili_addon.session.visit import Visit
from bili_addon.store.database import StoreError
from bili_addon.store.originals import Originals


async def consult[T](visit: Visit, work: Callable[[Archive], T]) -> T:
    """Writes lag behind calls, so the newest turns are stored first. Failing that, older ones can still be read."""
    store, record = visit.services.store, record_of(visit)
    tip = record.state.tip
    try:
        await store.write(record.save_turns)
    except StoreError:
        tip = b""
    return await store.read(lambda db: work(Originals(db, tip or record.newest_stored(db))))
