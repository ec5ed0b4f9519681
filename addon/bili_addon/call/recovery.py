"""What to send after the provider has refused a round.

A refusal that we understand is mended: a signature by dropping thinking, an overflow by folding. After any other, the
simpler forms of `fallback.py` are tried in turn, down to the client's own bytes. If those are refused too, the client
gets the provider's answer to them, and what the call had stored is taken back.
"""

import json
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field, replace

from aiohttp import web
from cachetools import TTLCache

from bili_addon.activity import Activity
from bili_addon.call import fallback, faults, planning
from bili_addon.call.begin import with_our_tools
from bili_addon.call.client_compaction import with_short_transcript
from bili_addon.call.commit import commit
from bili_addon.call.context import CallState, Role
from bili_addon.call.fallback import Form
from bili_addon.call.record import record_of
from bili_addon.call.rounds import Outcome
from bili_addon.conversations.saving import Recorder
from bili_addon.conversations.succession import Succession
from bili_addon.conversations.summary_jobs import SummaryJobs
from bili_addon.fold import emergency
from bili_addon.fold.policy import Plan, Step
from bili_addon.models.registry import Models
from bili_addon.store.workers import Store
from bili_addon.transport.call import Call
from bili_addon.transport.upstream import Upstream, reply_headers, whole_body
from bili_addon.wire import errors
from bili_addon.wire.errors import Blame

_MOST_MENDS = 4  # for one form of the request
_AFTER_OVERFLOW = 0.75  # of the size that was refused
_AFTER_UNKNOWN_OVERFLOW = (0.7, 0.5, 0.4)  # each of the size before it
_CLEAR_OF_STATIC = 1.2  # a refusal that gives no number, of a request that no fold could shrink, teaches nothing
_UNCLEAR_ERRORS_TOLERATED = 2  # for one history, before the request is suspected


@dataclass(frozen=True)
class Recovery:
    """What the retries of all calls share."""

    store: Store
    recorder: Recorder
    succession: Succession
    models: Models
    jobs: SummaryJobs
    activity: Activity
    unclear_errors: TTLCache[bytes, int] = field(default_factory=lambda: TTLCache(256, ttl=600))  # by history
    shrunk: set[tuple[str, str]] = field(default_factory=set)  # providers and models that a smaller request satisfied


class Retries:
    """The retries of one client call."""

    def __init__(self, recovery: Recovery, planned: CallState) -> None:
        self._shared = recovery
        self._planned = planned
        self._mends = 0
        self._gave_way = False
        self._forms: AsyncIterator[CallState | None] | None = None  # those not yet tried, once a refusal is not known
        self._latest: Outcome | None = None
        self._verdict: Outcome | None = None  # the provider's answer to the client's own bytes
        self._shrunk_from: int | None = None  # the size of the refused request that was last made smaller
        self._spoke_of_length = False

    async def after(self, state: CallState, outcome: Outcome, mid_reply: bool) -> CallState | None:
        """A state that the provider may accept, or None. `mid_reply` says that hidden rounds follow the history."""
        self._latest = outcome
        with faults.contained(self._shared.activity, "kept a refused request from being retried"):
            if outcome.status == 429:
                return state if await self._give_way(state) else None
            if self._mends < _MOST_MENDS and (mended := await self._mended(state, outcome, mid_reply)):
                self._mends += 1
                return mended
            if self._blames_the_request(state, outcome):
                return await self._simpler(state, outcome, mid_reply)
        return None

    def accepted(self, state: CallState) -> CallState:
        """Take note that the provider has accepted this state's request."""
        if self._forms is None:
            return fallback.after_acceptance(state)
        self._forms, record = None, state.meter.fallback
        if record.form and record != self._planned.meter.fallback:
            self._shared.activity.warn(fallback.what_happened(record.form))
        if self._shrunk_from is None or record.form != Form.SMALLER:
            return state
        model, subject = state.model, (state.model.upstream, state.model.name)
        # Folding may also have removed whatever the provider disliked, so a wordless refusal teaches the second time.
        if self._spoke_of_length or subject in self._shared.shrunk:
            model = self._shared.models.learn(model, self._shrunk_from, stated=False)
        self._shared.shrunk.add(subject)
        return replace(state, model=model)

    def give_up(self, outcome: Outcome) -> Outcome:
        """The error for the client once nothing more is to be tried. A refused call leaves no state behind."""
        context = self._planned.context
        if _blame(outcome) is Blame.PROVIDER:
            return outcome
        if context.role is not Role.STANDALONE:
            self._shared.recorder.retract(record_of(self._planned))
        verdict = self._verdict or outcome
        if verdict.streamed and verdict is not outcome:  # its stream is gone, so its error is sent as a new event
            return replace(verdict, broken=json.loads(verdict.refusal))
        return verdict

    async def _give_way(self, state: CallState) -> bool:
        """Stop our summary calls to a provider that throttles. True if they may have been the cause."""
        stopped = await self._shared.jobs.throttled(state.model)
        retry, self._gave_way = stopped and not self._gave_way, True
        return retry

    def _blames_the_request(self, state: CallState, outcome: Outcome) -> bool:
        blame = _blame(outcome)
        if blame is not Blame.UNCLEAR or self._forms:
            return blame is not Blame.PROVIDER
        counts, history = self._shared.unclear_errors, state.context.history.spans[-1].hash
        counts[history] = counts.get(history, 0) + 1
        return counts[history] > _UNCLEAR_ERRORS_TOLERATED

    async def _simpler(self, state: CallState, outcome: Outcome, mid_reply: bool) -> CallState | None:
        self._mends = 0
        self._forms = self._forms or self._simpler_forms(state, outcome, mid_reply)
        async for form in self._forms:
            if form:
                return form
        return None

    async def _simpler_forms(
        self, refused: CallState, outcome: Outcome, mid_reply: bool
    ) -> AsyncIterator[CallState | None]:
        """Each form in turn, or None for one that would change nothing. It goes on only when the last was refused."""
        if refused.sent_as_written:
            return
        context = refused.context
        if context.role is Role.STANDALONE:
            yield fallback.as_sent(refused)
            return
        known_overflow = bool(errors.overflow(outcome.status, outcome.refusal))
        if not known_overflow:
            for form in _forms_that_keep_the_folds(refused, mid_reply):
                yield form(refused)
        # A smaller view drops turns that have no summary, so with no sign of an overflow it is the last resort.
        self._spoke_of_length = errors.speaks_of_length(outcome.refusal) and not known_overflow
        if self._spoke_of_length:
            async for shrunk in self._ever_smaller(refused, _AFTER_UNKNOWN_OVERFLOW):
                yield shrunk
        yield fallback.as_sent(refused)
        # After what may be an outage, an overflow of the unfolded history would make the client compact for nothing.
        unclear = _blame(outcome) is Blame.UNCLEAR
        self._verdict = outcome if unclear else self._latest
        if self._verdict and self._verdict.refusal != outcome.refusal:
            yield fallback.without_tools(refused)
        if not (self._spoke_of_length or known_overflow or unclear):
            async for shrunk in self._ever_smaller(refused, _AFTER_UNKNOWN_OVERFLOW[:1]):
                yield shrunk

    async def _ever_smaller(self, state: CallState, shares: tuple[float, ...]) -> AsyncIterator[CallState]:
        """The state folded to each share of its size in turn."""
        for share in shares:
            size = state.tokens()
            plan = planning.fit(state, self._shared.jobs, int(size * share))
            if plan.view is state.view or size < state.limits.static * _CLEAR_OF_STATIC:
                return
            state = await commit(state, plan, self._shared.store, self._shared.recorder, new_turn=False)
            self._shrunk_from = size
            yield fallback.smaller(state)

    async def _mended(self, state: CallState, outcome: Outcome, mid_reply: bool) -> CallState | None:
        """The state without the cause of a refusal that we understand. None for any other."""
        context = state.context
        turns = len(context.history) + mid_reply
        if errors.refuses_signature(outcome.status, outcome.refusal):
            can_drop_more = context.role is not Role.STANDALONE and state.view.bare < turns
            return fallback.without_thinking(state, turns) if can_drop_more else None
        overflow = errors.overflow(outcome.status, outcome.refusal)
        if not overflow or _is_quoted(state, overflow) or not self._shared.store.healthy:
            return None
        if state.meter.fallback.form == Form.AS_SENT and state.paused:
            if self._forms:
                return None
            # Standing aside no longer works, and what a fold removes must be recallable.
            state = fallback.resumed(state, with_our_tools(state.view, context.request, state.model))
        smaller = await self._after_overflow(state, overflow)
        if smaller.view == state.view and smaller.output_limit == state.output_limit:
            return None
        if mid_reply and smaller.view is not state.view and smaller.view.bare == len(context.history):
            return smaller.without_thinking_before(turns)
        return smaller

    async def _after_overflow(self, refused: CallState, overflow: errors.Overflow) -> CallState:
        state, context = self._taught_by(refused, overflow), refused.context
        limit = min(int(state.tokens() * _AFTER_OVERFLOW), state.limits.pressure)
        if context.role is Role.STANDALONE:
            shortened = await with_short_transcript(state, self._shared.succession, limit)
            return shortened if shortened.view.patches else refused
        if state.output_limit != refused.output_limit:
            return state
        plan = _without_media(state) if overflow.in_bytes else None
        plan = plan or planning.fit(state, self._shared.jobs, limit)
        if plan.view is state.view:
            return state
        return await commit(state, plan, self._shared.store, self._shared.recorder, new_turn=False)

    def _taught_by(self, state: CallState, overflow: errors.Overflow) -> CallState:
        """The state with what an overflow error tells of the request's size, the window and the output limit."""
        request, size = state.context.request, overflow.sent or state.tokens()
        if overflow.sent and not overflow.counts_output:
            count = state.meter.count.after_report(state.nbytes(), overflow.sent, measured=True)
            state = replace(state, meter=replace(state.meter, count=count))
        could_shrink = size > state.limits.static * _CLEAR_OF_STATIC
        if not overflow.in_bytes and (overflow.limit or could_shrink):
            model = self._shared.models.learn(state.model, overflow.limit or size, stated=bool(overflow.limit))
            state = replace(state, model=model)
        asked, reserve = state.output_limit or request.envelope.output_limit, state.model.most_reserved
        if overflow.counts_output and asked > reserve > request.wire.least_output(request.envelope.fields):
            state = replace(state, output_limit=reserve)
        return state


async def answer_of_either(upstream: Upstream, changed: Call, as_sent: Call) -> web.Response:
    """The answer to a request that brings no reply of the model's, such as a count of tokens.

    If the provider refuses it as we changed it, it is sent again as the client wrote it.
    """
    async with upstream.send(changed) as response:
        if changed is as_sent or errors.blame(response.status, "") is not Blame.REQUEST:
            return web.Response(
                status=response.status, headers=reply_headers(response), body=await whole_body(response)
            )
    return await answer_of_either(upstream, as_sent, as_sent)


def _forms_that_keep_the_folds(refused: CallState, mid_reply: bool) -> list[Callable[[CallState], CallState | None]]:
    if mid_reply:  # the view has just been accepted, in the reply's first round
        return [fallback.with_thinking, fallback.plain]
    if refused.meter.fallback.refusals:  # going back has been tried, and only puts the same refusal off
        return [fallback.unchanged, fallback.with_thinking, fallback.plain, fallback.last_accepted]
    return [fallback.unchanged, fallback.with_thinking, fallback.last_accepted, fallback.plain]


def _blame(outcome: Outcome) -> Blame:
    """A reply that we merely cannot read has been paid for, and is no refusal."""
    answered = outcome.status == 200 and not outcome.streamed
    if answered and not (isinstance(outcome.body, dict) and outcome.body.get("error")):
        return Blame.PROVIDER
    return errors.blame(outcome.status, outcome.refusal)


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
