"""What is added to a turn for the model to read: pinned rules, a loop, recalled lines, a lost task."""

from contextlib import suppress
from dataclasses import replace

from bili_addon.fold import recall, steering
from bili_addon.fold.history import Kind
from bili_addon.session.recollection import consult
from bili_addon.session.visit import Role, Visit
from bili_addon.store import pins
from bili_addon.store.database import StoreError
from bili_addon.store.originals import Originals

_MOST_RECALLED = 40


async def steer(visit: Visit, is_new: bool, folded: bool) -> None:
    if visit.role is not Role.TURN:
        return
    services, history, settings = visit.services, visit.history, visit.model.settings
    rules = visit.view.rules
    with suppress(StoreError):
        rules = tuple(pin.text for pin in services.store.peek(lambda db: pins.holding_in(db, services.lane.project)))
    if is_new and settings.loop_watch and (loop := steering.loop(history)):
        visit.loop = loop.call
        if loop.notice:
            visit.view = visit.view.noting(len(history) - 1, loop.notice)
    if is_new and settings.auto_recall and (visit.view.folds or history.base_ref > 1):
        await _recall(visit)
    visit.view, visit.meter = steering.with_rules(history, visit.view, visit.meter, rules, folded)


async def _recall(visit: Visit) -> None:
    history, last = visit.history, len(visit.history) - 1
    names = recall.names(history, visit.view, visit.meter.recalled) if last else []
    if not names:
        return
    refs = range(visit.meter.recall_from, history.ref_at(last))
    with suppress(StoreError):
        found, notice = await consult(visit, lambda archive: recall.notice(archive, names, refs))
        if found:
            visit.view = visit.view.noting(last, notice)
            visit.meter = replace(visit.meter, recalled=(*visit.meter.recalled, *found)[-_MOST_RECALLED:])


async def restore_task(visit: Visit) -> None:
    """Resuming a long session, some clients drop the first user message."""
    with suppress(StoreError):
        opening = await visit.services.store.read(lambda db: Originals(db, visit.earlier.tip).at([0]))
        for part in opening[0].of(Kind.SAID) if opening else ():
            if part.text and part.text not in visit.view.treatment(0).notices:
                visit.view = visit.view.noting(0, part.text)
