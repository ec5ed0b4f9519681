"""Looking into a proxy's store from outside."""

from itertools import islice

from bili_addon.fold.history import Kind, label
from bili_addon.fold.restore import restore
from bili_addon.store import database, states
from bili_addon.store.originals import Originals


def store_file(proxy):
    return proxy.data / "bili.db"


def opened(proxy):
    return database.opened(store_file(proxy))


def newest_states(db, rig):
    """Of all the conversations that have this rig's task, newest first."""
    select = """SELECT id FROM states WHERE conversation IN (SELECT id FROM conversations WHERE instr(title, ?))
        ORDER BY id DESC"""
    db.execute("SAVEPOINT reading")  # so that the proxy replaces no state while it is being read
    return (states.load(db, number) for (number,) in db.execute(select, (rig.name,)).fetchall())


def newest_state(rig):
    with opened(rig.proxy) as db:
        return next(newest_states(db, rig))


def restored_results(rig, tips=1):
    """What each tool result and image restores to, along the lines of the newest states."""
    with opened(rig.proxy) as db:
        for state in islice(newest_states(db, rig), tips):
            archive = Originals(db, state.tip)
            for part in (part for turn in archive.turns() for part in turn.parts):
                if part.kind is Kind.RESULT or part.media:
                    page = restore(archive, label(part.ref))
                    yield from (page.text, *(media.data for media in page.media))
