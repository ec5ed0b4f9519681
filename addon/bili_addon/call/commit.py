"""Putting a plan into effect. A view is stored before it is used; if it cannot be, nothing new is hidden."""

from dataclasses import replace

from bili_addon.call.context import CallState, Role
from bili_addon.call.dormancy import with_new_prefix
from bili_addon.call.notices import with_notices
from bili_addon.call.record import record_of
from bili_addon.conversations.saving import Recorder
from bili_addon.fold.policy import Plan
from bili_addon.store import conversations
from bili_addon.store.database import StoreError
from bili_addon.store.workers import Store


async def commit(state: CallState, plan: Plan, store: Store, recorder: Recorder, new_turn: bool) -> CallState:
    """The state under the plan, with its notices. `new_turn` is false when the last turn has been sent before."""
    context = state.context
    folded = plan.view.folds != state.view.folds
    planned = replace(state, view=plan.view, meter=plan.meter, summary_request=plan.ask, idle_request=plan.idle_ask)
    planned = await with_new_prefix(planned, store, folded)
    planned = await with_notices(planned, store, new_turn, folded)
    shortens_a_result = new_turn and planned.view.patch(len(context.history) - 1).edits
    # A notice hides nothing, but were a crash to lose it, the cache and the signed thinking would go with it.
    adds = context.role is Role.TURN and planned.view is not context.earlier.view and store.healthy
    if folded or shortens_a_result or adds:
        try:
            await recorder.save_now(record_of(planned, blocks=plan.fold.blocks if plan.fold else ()))
        except StoreError:
            return await with_notices(replace(state, summary_request=None), store, new_turn, folded=False)
        context.history.forget_all_but(planned.view.shown(len(context.history)))
    if plan.ordered:
        store.write_later(lambda db: conversations.order_fold(db, context.conversation, False))
    return planned
