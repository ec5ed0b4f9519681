"""A whole client call, from top to bottom.

    read -> classify -> resolve the conversation -> plan -> store the plan
         -> upstream rounds, with recovery -> bill -> start a summary -> record the reply

Each step takes a frozen `CallState` and returns a new one. Whatever goes wrong in our own code, the call still goes
upstream: with the last good view, or as it came.
"""

import asyncio
import logging
from contextlib import suppress
from dataclasses import replace
from functools import partial

from aiohttp import web

from bili_addon import paths
from bili_addon.activity import SIDE_REQUEST, Activity
from bili_addon.call import classify, faults, fold_notice, notices, planning
from bili_addon.call.archive import with_memory
from bili_addon.call.billing import Billing
from bili_addon.call.client_compaction import with_short_transcript
from bili_addon.call.client_stream import ClientStream
from bili_addon.call.commit import commit
from bili_addon.call.context import CallState, Role
from bili_addon.call.last_request import LastRequests
from bili_addon.call.outgoing import upstream_call
from bili_addon.call.reader import Reader
from bili_addon.call.record import record_of, state_after, status_of
from bili_addon.call.recovery import Recovery, Retries, answer_of_either
from bili_addon.call.resolve import Resolver
from bili_addon.call.spending import Spending, Stopped
from bili_addon.call.summaries import start_summary, take_stock
from bili_addon.call.tool_answers import ToolAnswers
from bili_addon.call.tool_loop import ToolLoop
from bili_addon.call.tool_tally import ToolTally
from bili_addon.config import Config
from bili_addon.conversations.lineage import Lineage
from bili_addon.conversations.replies import RecentReplies
from bili_addon.conversations.saving import Recorder
from bili_addon.conversations.succession import Succession
from bili_addon.conversations.summary_jobs import SummaryJobs
from bili_addon.fold.history import Kind, Part
from bili_addon.fold.summary import PendingSummary
from bili_addon.fold.view import TurnPatch
from bili_addon.lane import Lane
from bili_addon.models import catalogue
from bili_addon.models.registry import Models
from bili_addon.store.database import StoreError
from bili_addon.store.ledger import LedgerRow
from bili_addon.store.workers import Store
from bili_addon.transport.call import Call
from bili_addon.transport.replies import error_reply, too_large
from bili_addon.transport.upstream import Upstream
from bili_addon.wire import caller
from bili_addon.wire.anthropic import THREADS_DECLINED
from bili_addon.wire.base import Reply, TooDeep, Unreadable, Wire
from bili_addon.wire.continuations import Continuations
from bili_addon.wire.encoding import TooLarge
from bili_addon.wire.fingerprint import reply_key
from bili_addon.wire.render import Extras
from bili_addon.wire.responses.ids import ResponseIds

logger = logging.getLogger("bili")

_EXTRA_USAGE = (
    "the provider is billing calls as extra usage, outside your subscription. If your plan's limit is not reached, "
    "bili's changes may be the cause: run the client without bili to compare"
)
_NOT_FOLDED = "kept a request from being folded"
_NOT_RECORDED = "kept a reply from being recorded"


class Pipeline:
    """Owns what the calls of one proxy process share, and hands each step the parts that it needs."""

    def __init__(self, config: Config, upstream: Upstream, lane: Lane, activity: Activity) -> None:
        self._config, self._upstream, self._activity = config, upstream, activity
        self._store = Store(paths.store_file(), activity.warn)
        self._reader = Reader()
        self._models = Models(self._store, upstream)
        self._spending = Spending(lane, self._store, activity.warn)
        self._billing = Billing(self._store, self._models, self._spending, activity.warn)
        self._lineage = lineage = Lineage(self._store, config.sessions.max)
        self._succession = Succession(self._store, lineage)
        self._replies = RecentReplies(config.sessions.max)
        self._resolver = Resolver(config, lane, self._store, lineage, self._succession, self._replies, activity.warn)
        self._recorder = Recorder(self._store, lineage, config.sessions.max)
        self._jobs = SummaryJobs(self._store)
        self._recovery = Recovery(self._store, self._recorder, self._succession, self._models, self._jobs, activity)
        self._continuations = Continuations()
        self._response_ids = ResponseIds()
        self._tool_tally = ToolTally(self._store)
        self._last_requests = LastRequests(self._store)

    async def serve(self, call: Call, request: web.BaseRequest) -> web.StreamResponse:
        """Answer one request of a client's."""
        state, outgoing = None, call
        try:
            if wire := classify.wire_of(self._config, call):
                async with self._spending.guarding(wire, call):
                    first = await self._admit(wire, call)
                state, outgoing = await self._prepare(first)
        except Stopped as stopped:
            return stopped.reply()
        except classify.ThreadContinued:
            return web.json_response(THREADS_DECLINED, status=400)
        except TooLarge:
            return too_large()
        except RecursionError:
            return error_reply(400, str(TooDeep()))
        except Unreadable as reason:
            outgoing = self._unfolded(call, reason)
        except Exception:
            faults.report(self._activity, _NOT_FOLDED)
        if state is None:
            return await self._upstream.pass_through(outgoing, request)
        if not caller.generates(call.url):
            return await answer_of_either(self._upstream, outgoing, call)
        return await self._converse(state, outgoing, request)

    async def _admit(self, wire: Wire, call: Call) -> CallState:
        """Read the request and find its conversation. Raises `Unreadable` for one that must pass through."""
        classify.check_editable(self._config, call)
        request = await self._reader.read(wire, call)
        classify.check_foldable(request)
        name = wire.model(request.envelope.fields, call.url)
        model = await self._models.describe(call, name, self._config.compress_for(call.url, call.intercepted, name))
        self._spending.check_priced(wire, model)
        context = await self._resolver.resolve(call, request, model)
        context = await with_memory(replace(context, memory_scope=self._config.memory.scope), self._store)
        is_a_chat = context.role is Role.STANDALONE and len(request.history) > 1  # it will come again, longer
        if context.role is Role.TURN or is_a_chat:
            self._reader.remember(request)
        return self._billing.opened(CallState.first(context, model))

    async def _prepare(self, first: CallState) -> tuple[CallState, Call]:
        """Plan the view, and write the upstream request. After a fault, that has the last good view."""
        with faults.contained(self._activity, _NOT_FOLDED):
            state = await self._plan(first)
            logger.debug("[sess=%s] [decision] %s", state.context.conversation, state.decision or "Nothing is new.")
            return state, await upstream_call(state)
        return first, await upstream_call(first)

    async def _plan(self, state: CallState) -> CallState:
        """Choose what the model sees of this request, and store that before it is sent."""
        context = state.context
        if context.role is Role.STANDALONE:
            return await self._standalone(state)
        state = self._spending.with_notice(state)
        if caller.counts_tokens(context.call.url):
            return replace(state, decision="A count of tokens gets the view of the last call.")
        if state.paused:
            return replace(state, decision="Nothing new is tried, since the provider refused a change lately.")
        if context.adds_a_turn:
            state = take_stock(state, self._jobs)
        state = await planning.calibrated(state)
        state = await notices.with_lost_task(state, self._store)
        plan = await planning.plan(state, self._store, self._jobs, self._config.network.preflight_hold_ms / 1000)
        state = await commit(state, plan, self._store, self._recorder, new_turn=context.adds_a_turn)
        stored = state.view.folds == plan.view.folds
        state = replace(state, decision=plan.reason if stored else "A fold was due, but the store would not take it.")
        return planning.with_usual_output_limit(state)

    async def _standalone(self, state: CallState) -> CallState:
        """A request of no conversation goes as it came, unless it is a transcript of one that would not fit."""
        limit = None if state.model.guessed else state.limits.pressure
        state = await with_short_transcript(state, self._succession, limit)
        if state.view.patches:
            return replace(state, decision="The client's transcript was shortened with our summaries.")
        self._activity.passed(SIDE_REQUEST)
        return replace(state, decision=f"Passed on: {SIDE_REQUEST}.")

    async def _converse(self, state: CallState, outgoing: Call, request: web.BaseRequest) -> web.StreamResponse:
        """Run the upstream rounds while streaming the reply to the client, and record how they ended."""
        context = state.context
        silence_seconds = self._config.network.stream_keep_alive_ms / 1000
        client = ClientStream(request, context.wire.splicer(context.tools), silence_seconds)
        answers, retries = ToolAnswers(self._store), Retries(self._recovery, state)
        loop = ToolLoop(state, client, self._upstream, self._continuations, answers, retries, self._bill)
        recorded = False
        asyncio.get_running_loop().call_soon(self._store.chores.run)  # by then, this call is waiting for the provider
        try:
            with self._jobs.giving_way(state.model):
                ending = await loop.run(outgoing)
            if caller.billed_as_extra_usage(ending.headers):
                self._activity.warn(_EXTRA_USAGE)
            # The client may call again the moment that it has the reply, perhaps on a restarted proxy. Most calls can
            # go on from the state before this one. Where the next cannot, the reply's end waits for the store.
            if loop.answered and (loop.hidden_rounds or context.known_only_by_its_reply):
                recorded = True
                self._finish(loop, answers.summary)
                await self._store.caught_up(patience_seconds=None)
            return await client.end(ending.headers, ending.data, ending.status)
        finally:
            client.close()
            if not recorded:
                self._finish(loop, answers.summary)

    def _finish(self, loop: ToolLoop, volunteered: PendingSummary | None) -> None:
        """Bill the call, start its summary, and keep what the next call needs in memory. Recording it is a chore.

        The client may keep what it got of an unfinished reply, so the view that produced that is kept too.
        """
        loop.bill_last_round()
        with faults.contained(self._activity, _NOT_RECORDED):
            state, context = loop.state, loop.state.context
            self._response_ids.note(context.wire, loop.bodies, loop.hidden_rounds)
            answer = _final_answer(loop.visible) if loop.answered else ""
            if context.role is not Role.TURN or not loop.rows:
                self._expect_handover(state, answer)
                self._store.chores.add(partial(self._recorder.save_later, None, loop.rows))
                return
            reply = ""
            if loop.answered:
                reply, state = reply_key(context.wire, loop.visible), _with_hidden_rounds(loop)
                state = start_summary(state, volunteered, self._jobs, self._upstream, self._billing)
            after = state_after(state, reply)
            self._lineage.remember(after, context.earlier)
            self._store.chores.add(partial(self._record, loop, state, reply, answer))
            if loop.answered:
                self._replies.note(after, context.history.spans, loop.visible)
            if context.has_session_id:  # with no id, an answer that the user pastes must not join two conversations
                self._succession.expect_handover(answer, after, named=True)

    def _record(self, loop: ToolLoop, state: CallState, reply: str, answer: str) -> None:
        """Store a turn's state and rows, and tell those who keep track of it for the user."""
        context, first_round = state.context, loop.rows[0]
        with faults.contained(self._activity, _NOT_RECORDED):
            record = replace(record_of(state, reply, status=status_of(state)), answer=answer)
            self._recorder.save_later(record, loop.rows)
            if loop.answered:
                self._tool_tally.note(state, loop.visible, loop.hidden_rounds, loop.rows)
            if loop.sent:
                self._last_requests.note(state, loop.sent, record.state.tip)
            if first_round.fold_step and context.lane.client and not context.parent:
                fold_notice.post(context.lane.run, state.view.folds, first_round.fold_before, first_round.fold_after)

    def _expect_handover(self, state: CallState, answer: str) -> None:
        """The answer to a side request that saw a history may be the client's summary, which will open its next."""
        context = state.context
        saw_a_history = context.role is Role.ASIDE and context.earlier.meter.turns
        if summarised := state.transcript_of or (context.earlier if saw_a_history else None):
            self._succession.expect_handover(answer, summarised, context.has_session_id)

    def _bill(
        self, state: CallState, reply: Reply | None, extras: Extras, number: int
    ) -> tuple[CallState, LedgerRow | None]:
        """Take in what one round cost."""
        with faults.contained(self._activity, "kept a call out of the ledger"):
            return self._billing.round(state, reply, extras, number)
        return state, None

    def _unfolded(self, call: Call, reason: Unreadable) -> Call:
        """A model call that passes through. Only a response id that we handed out is put right in it."""
        self._activity.passed(str(reason))
        if isinstance(reason, classify.AlreadyManaged):
            self._activity.warn("another compressor is already in the path, so its calls pass untouched")
        if call.content_encoding or caller.signs_body(call.headers):
            return call
        return replace(call, body=self._response_ids.corrected(call.body))

    async def start(self) -> None:
        """Open the store and load the price table in the background, so that neither delays the launch."""
        if not self._config.passthrough:
            self._store.write_later(lambda db: None)
            asyncio.get_running_loop().run_in_executor(None, catalogue.lookup, "", "")

    async def caught_up(self) -> None:
        """Wait briefly until the store has what the calls so far have written."""
        self._store.chores.run()
        self._tool_tally.flush()
        await self._last_requests.flush()
        await self._store.caught_up()

    async def finish_summaries(self) -> None:
        """Wait for the summaries that are being written, since they have been paid for. Each has a time limit."""
        await self._jobs.finish()

    async def close(self) -> None:
        """Stop the summary calls, and write out what is still in memory."""
        await self._jobs.close()
        self._store.chores.run()
        self._tool_tally.flush()
        await self._last_requests.close()
        with suppress(StoreError):
            await self._store.close()


def _with_hidden_rounds(loop: ToolLoop) -> CallState:
    """The loop's last state, whose view will put the hidden rounds back when the client returns the reply."""
    state, context = loop.state, loop.state.context
    if not loop.hidden_rounds:
        return state
    patch = TurnPatch(rounds=loop.hidden_rounds, protocol=context.wire.name)
    return replace(state, view=state.view.with_patch(len(context.history), patch))


def _final_answer(reply: list[Part]) -> str:
    """The text with which the model ended its turn. Empty if it called a tool."""
    if any(part.kind is Kind.CALL for part in reply):
        return ""
    return "\n\n".join(part.text for part in reply if part.kind is Kind.PROSE)
