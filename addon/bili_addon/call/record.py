"""What a call leaves behind: the state that the next one continues, and the status that the user sees."""

from dataclasses import replace

from bili_addon import dialects
from bili_addon.call import fallback
from bili_addon.call.context import CallState
from bili_addon.conversations.saving import Record, turn_key
from bili_addon.fold.stubs import clip
from bili_addon.fold.units import Bytes
from bili_addon.fold.view import Block
from bili_addon.store.conversations import Conversation, Status
from bili_addon.store.states import State, StateKey

_LONGEST_TITLE = 120


def state_after(state: CallState, reply: str = "") -> State:
    """What the next call goes on from. `reply` is the fingerprint of this one's reply, once that has come."""
    context = state.context
    history, earlier = context.history, context.earlier
    return replace(
        earlier,
        key=StateKey(context.conversation, history.spans[-1].outline, history.spans[-1].hash, reply),
        next_ref=history.ref_at(len(history)),
        tip=turn_key(earlier.salt, history, len(history) - 1),
        view=state.view,
        meter=replace(state.meter, turns=len(history)),
    )


def record_of(
    state: CallState, reply: str = "", blocks: tuple[Block, ...] = (), status: Status | None = None
) -> Record:
    """What to store of a call."""
    context = state.context
    history, lane = context.history, context.lane
    conversation = Conversation(
        id=context.conversation,
        named=context.has_session_id,
        lane=lane.name,
        client=context.identity.client or lane.client or "",
        project=str(context.call.folder or ""),
        protocol=context.wire.name,
        model=state.model.name,
        title=clip(dialects.title_of(history, context.identity.agent_name), _LONGEST_TITLE),
        started_at=context.at,
        seen_at=context.at,
        status=status,
        provider=context.call.provider,
        parent=context.parent,
        run=lane.run if lane.project in (None, context.call.folder) else "",
        session=context.identity.session,
    )
    return Record(state_after(state, reply), context.earlier, history, conversation, blocks)


def status_of(state: CallState) -> Status:
    view, meter = state.view, state.meter
    raw_tokens = state.limits.to_tokens(Bytes(state.context.request.nbytes))
    return Status(
        ledgers=state.ledgers(),
        window_source=state.model.source,
        context=meter.count.sent_tokens,
        measured=meter.count.measured,
        raw_tokens=raw_tokens,
        folds=view.folds,
        blocks=view.next_block - 1,
        pack=view.pack.name,
        summary_failures=meter.summaries.failures,
        loop=state.repeated_call,
        decision=state.decision,
        fallback=fallback.status(state),
        needs_compaction=bool(view.folds) and raw_tokens > state.limits.pressure,
    )
