"""Putting a plan into effect. A view is stored before it is used; if it cannot be, nothing new is hidden."""

from functools import partial

from bili_addon.fold.policy import Plan
from bili_addon.fold.view import Block
from bili_addon.session.notices import steer
from bili_addon.session.snapshot import record_of
from bili_addon.session.visit import Role, Visit
from bili_addon.store.database import StoreError

_TURNS_A_BATCH = 200


async def adopt(visit: Visit, plan: Plan, is_new: bool) -> None:
    view, meter = visit.view, visit.meter
    folded = plan.view.folds != view.folds
    visit.view, visit.meter, visit.ask = plan.view, plan.meter, plan.ask
    await steer(visit, is_new, folded)
    hides = folded or (is_new and visit.view.treatment(len(visit.history) - 1).edits)
    # A notice hides nothing, but were a crash to lose it, the cache and the signed thinking would go with it.
    adds = visit.role is Role.TURN and visit.view is not visit.earlier.view and visit.services.store.healthy
    if not (hides or adds):
        return
    try:
        await _save(visit, plan.fold.blocks if plan.fold else ())
    except StoreError:
        visit.view, visit.meter, visit.ask = view, meter, None
        await steer(visit, is_new, folded=False)


async def _save(visit: Visit, blocks: tuple[Block, ...]) -> None:
    services, record = visit.services, record_of(visit, blocks=blocks)
    # A history seen for the first time is stored in batches, between which other calls and lanes can write.
    for turns in range(visit.earlier.meter.turns + _TURNS_A_BATCH, len(visit.history), _TURNS_A_BATCH):
        await services.store.write(partial(record.save_turns, turns=turns))
    await services.store.write(partial(services.recorder.save, record))
    services.lineage.remember(record.state, visit.earlier)
    visit.history.forget_all_but(visit.view.shown(len(visit.history)))
