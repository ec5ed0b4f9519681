"""What is added to the newest turn for the model to read: pinned rules, a loop, recalled lines, a lost task."""

from contextlib import suppress
from dataclasses import replace

from bili_addon.call.archive import consult
from bili_addon.call.context import CallState, Role
from bili_addon.fold import loops, recall, steering
from bili_addon.fold.history import Kind
from bili_addon.store import pins
from bili_addon.store.database import StoreError
from bili_addon.store.ledger import Cause
from bili_addon.store.originals import Originals
from bili_addon.store.workers import Store

_MOST_RECALLED = 40


async def with_notices(state: CallState, store: Store, new_turn: bool, folded: bool) -> CallState:
    """The state with the notices that are due. Only the rules are stated again on a turn that was sent before."""
    if state.context.role is not Role.TURN:
        return state
    if new_turn and state.model.settings.loop_watch:
        state = _with_loop_notice(state)
    if new_turn and state.model.settings.auto_recall:
        state = await _with_recall(state, store)
    return _with_rules(state, store, folded)


async def with_lost_task(state: CallState, store: Store) -> CallState:
    """The state with the first user message put back, which some clients drop when they resume a long session."""
    context, view = state.context, state.view
    if state.miss_cause is not Cause.PREFIX or not view.folds or view.log or context.history[0].of(Kind.SAID):
        return state
    with suppress(StoreError):
        opening = await store.read(lambda db: Originals(db, context.earlier.tip).at([0]))
        for part in opening[0].of(Kind.SAID) if opening else ():
            if part.text and part.text not in view.patch(0).notices:
                view = view.with_notice(0, part.text)
    return replace(state, view=view)


def _with_loop_notice(state: CallState) -> CallState:
    """The state with what the loop watch has found, for the model and for the user's status."""
    history = state.context.history
    if not (loop := loops.find(history)):
        return state
    view = state.view.with_notice(len(history) - 1, loop.notice) if loop.notice else state.view
    return replace(state, view=view, repeated_call=loop.call)


async def _with_recall(state: CallState, store: Store) -> CallState:
    """The state with a pointer to folded history that holds a name which the user has just used."""
    history, record = state.context.history, state.meter.notices
    last = len(history) - 1
    has_hidden_history = state.view.folds or history.base_ref > 1
    if not (last and has_hidden_history and (names := recall.names(history, state.view, record.recalled))):
        return state
    refs = range(record.recall_from, history.ref_at(last))
    try:
        tool = state.view.tool_name("decompress")
        found, notice = await consult(state, store, lambda archive: recall.notice(archive, names, refs, tool))
    except StoreError:
        return state
    if not found:
        return state
    record = replace(record, recalled=(*record.recalled, *found)[-_MOST_RECALLED:])
    return replace(state, view=state.view.with_notice(last, notice), meter=replace(state.meter, notices=record))


def _with_rules(state: CallState, store: Store, folded: bool) -> CallState:
    """The state with the pins and rules stated, if that is due. While the store fails, the last known pins hold."""
    context, standing = state.context, {rule.text for rule in state.view.standing}
    pinned = tuple(rule for rule in state.view.rules if rule not in standing)
    with suppress(StoreError):
        pinned = tuple(pin.text for pin in store.peek(lambda db: pins.holding_in(db, context.call.folder)))
    every = state.model.settings.restate_every
    view, record = steering.with_rules(context.history, state.view, state.meter.notices, pinned, folded, every)
    if view is state.view:
        return state
    return replace(state, view=view, meter=replace(state.meter, notices=record))
