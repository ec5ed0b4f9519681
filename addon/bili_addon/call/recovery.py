"""Changing a request that the provider has refused for a reason that we know: a signature, or its size."""

from dataclasses import replace

from bili_addon.call.client_compaction import with_short_transcript
from bili_addon.call.commit import commit
from bili_addon.call.context import CallState, Role
from bili_addon.conversations.saving import Recorder
from bili_addon.conversations.succession import Succession
from bili_addon.fold import emergency, policy
from bili_addon.fold.policy import Plan, Step
from bili_addon.models.registry import Models
from bili_addon.store.ledger import Cause
from bili_addon.store.workers import Store
from bili_addon.wire import errors

_AFTER_OVERFLOW = 0.75  # of the size that was refused
_CLEAR_OF_STATIC = 1.2  # a refusal that gives no number, of a request that no fold could shrink, teaches nothing


class Recovery:
    def __init__(self, store: Store, recorder: Recorder, succession: Succession, models: Models) -> None:
        self._store = store
        self._recorder = recorder
        self._succession = succession
        self._models = models

    async def mended(self, state: CallState, status: int, refusal: str, mid_reply: bool) -> CallState | None:
        """A state that the provider may accept, or None. `mid_reply` says that hidden rounds follow the history."""
        context = state.context
        turns = len(context.history) + mid_reply
        if (
            errors.refuses_signature(status, refusal)
            and context.role is not Role.STANDALONE
            and state.view.bare < turns
        ):
            return _without_thinking(state, turns)
        overflow = errors.overflow(status, refusal)
        if not overflow or _is_quoted(state, overflow) or not self._store.healthy:
            return None
        smaller = await self._after_overflow(state, overflow)
        if smaller.view == state.view and smaller.output_limit == state.output_limit:
            return None
        if mid_reply and smaller.view is not state.view and smaller.view.bare == len(context.history):
            return replace(smaller, view=replace(smaller.view, bare=turns))
        return smaller

    async def _after_overflow(self, refused: CallState, overflow: errors.Overflow) -> CallState:
        state, context = self._taught_by(refused, overflow), refused.context
        limit = min(int(state.tokens() * _AFTER_OVERFLOW), state.limits.pressure)
        if context.role is Role.STANDALONE:
            shortened = await with_short_transcript(state, self._succession, limit)
            return shortened if shortened.view.patches else refused
        if state.output_limit != refused.output_limit:
            return state
        plan = _without_media(state) if overflow.in_bytes else None
        plan = plan or policy.fit(state.plan_input(), limit)
        if plan.view is state.view:
            return state
        return await commit(state, plan, self._store, self._recorder, new_turn=False)

    def _taught_by(self, state: CallState, overflow: errors.Overflow) -> CallState:
        """The state with what an overflow error tells of the request's size, the window and the output limit."""
        request, size = state.context.request, overflow.sent or state.tokens()
        if overflow.sent and not overflow.counts_output:
            count = state.meter.count.after_report(state.nbytes(), overflow.sent, measured=True)
            state = replace(state, meter=replace(state.meter, count=count))
        could_shrink = size > state.limits.static * _CLEAR_OF_STATIC
        if not overflow.in_bytes and (overflow.limit or could_shrink):
            model = self._models.learn(state.model, overflow.limit or size, stated=bool(overflow.limit))
            state = replace(state, model=model)
        asked, reserve = state.output_limit or request.envelope.output_limit, state.model.most_reserved
        if overflow.counts_output and asked > reserve > request.wire.least_output(request.envelope.fields):
            state = replace(state, output_limit=reserve)
        return state


def _without_thinking(state: CallState, turns: int) -> CallState:
    request = state.summary_request
    if request:
        request = replace(request, view=replace(request.view, bare=turns))
    return replace(state, view=replace(state.view, bare=turns), miss_cause=Cause.SIGNATURE, summary_request=request)


def _is_quoted(state: CallState, overflow: errors.Overflow) -> bool:
    """Whether the error only quotes the request, in which a log may speak of some smaller model's limit."""
    count = state.meter.count
    disproved = overflow.limit is not None and count.measured and overflow.limit < count.sent_tokens
    return disproved and overflow.wording.encode() in state.context.history.body


def _without_media(state: CallState) -> Plan | None:
    view = emergency.without_media(state.context.history, state.view, state.limits)
    if view is state.view:
        return None
    fold = (Step.EMERGENCY.value, state.tokens(), replace(state, view=view).tokens())
    return Plan(view, replace(state.meter, unbilled_fold=fold))
