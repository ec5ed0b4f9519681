"""The tool loop: one client call becomes as many upstream rounds as the model's use of our tools needs.

The client sees one reply, without the calls that we answer: those to our tools, and those that wake a dormant tool of
the client's. The rounds that it did not see are called hidden.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from multidict import CIMultiDict

from bili_addon.call import dormancy
from bili_addon.call.client_stream import ClientStream
from bili_addon.call.context import CallContext, CallState, Role
from bili_addon.call.outgoing import upstream_call
from bili_addon.call.recovery import Retries
from bili_addon.call.rounds import Outcome, exchange, parts_of
from bili_addon.call.tool_answers import ToolAnswers
from bili_addon.dialects import named
from bili_addon.fold.history import Json, Kind, Part
from bili_addon.fold.text import well_formed
from bili_addon.fold.view import Round
from bili_addon.store.ledger import LedgerRow
from bili_addon.transport.call import Call
from bili_addon.transport.upstream import Upstream, UpstreamError
from bili_addon.wire import errors
from bili_addon.wire.base import MISSHAPEN, Reply, dump
from bili_addon.wire.continuations import Continuations
from bili_addon.wire.render import PLAIN, Extras, holds_token

_STUCK = {"message": "bili: the model kept calling the context tools and gave no answer"}
_ABOUT_A_TOKEN = re.compile(r"fallback.credit|resumption", re.IGNORECASE)

type Bill = Callable[[CallState, Reply | None, Extras, int], tuple[CallState, LedgerRow | None]]


@dataclass(frozen=True)
class Ending:
    """The last bytes for the client, which the loop holds back so that the reply can be stored first."""

    headers: CIMultiDict[str]
    data: bytes
    status: int = 200


class ToolLoop:
    """The upstream rounds of one client call."""

    def __init__(
        self,
        state: CallState,
        client: ClientStream,
        upstream: Upstream,
        continuations: Continuations,
        answers: ToolAnswers,
        retries: Retries,
        bill: Bill,
    ) -> None:
        self.state = state
        self.answered = False  # the model finished its reply
        self.sent: Call | None = None  # the newest request that the provider accepted
        self.rows: list[LedgerRow] = []
        self.bodies: list[Json] = []  # of the rounds, as they would have come unstreamed
        self._wire = state.context.wire
        self._client, self._upstream, self._continuations = client, upstream, continuations
        self._answers, self._retries, self._bill_round = answers, retries, bill
        progress = continuations.resumed_by(state.context.request)
        self._extras, self._begun = progress.extras, list(progress.begun)
        self._set_aside = PLAIN  # the hidden rounds, while a form without our tools is being tried
        self.visible = list(progress.visible)  # the parts of the reply that the client gets
        self._last_reply: Reply | None = None
        self._unbilled_from: int | None = None  # how much had been emitted when a round not yet billed began
        self._asleep: set[str] = set()  # the client's tools that a call in this round would only wake
        self._last_chance = False  # this round is the last, whatever the model does

    @property
    def hidden_rounds(self) -> tuple[Round, ...]:
        """The rounds so far, if the client has not seen all of them as they were."""
        return self._extras.rounds

    async def run(self, call: Call) -> Ending:
        """Send `call`, and further rounds until the model has answered the client or something has failed."""
        try:
            if self.hidden_rounds:
                call = await upstream_call(self.state, self._extras)
            while True:
                outcome = await self._round(call)
                self._follow_continuation(outcome)
                if not outcome.reply or outcome.refusal or outcome.broken:
                    return self._failure(outcome)
                self.bodies.append(outcome.body)
                if not await self._needs_another_round(outcome.reply):
                    return self._success(outcome)
                await self._client.flush()
                self._client.splicer.begin_round()
                call = await upstream_call(self.state, self._extras)
        except UpstreamError as error:
            if not self._client.begun:
                raise
            return Ending(self._client.headers, self._client.splicer.failure({"message": f"bili: {error}"}))

    def bill_last_round(self) -> None:
        """Bill the round that the client has had its reply from. Hidden rounds are billed as they end."""
        if self._unbilled_from is None:
            return
        if self.answered:
            self._bill(self._last_reply)
        elif self._client.emitted > self._unbilled_from:
            reply = None
            with suppress(*MISSHAPEN):
                reply = replace(self._wire.reply(self._client.splicer.body()), unfinished=True)
            self._bill(reply)

    async def _round(self, call: Call) -> Outcome:
        """One round. A refusal is retried in another form, as long as the client has seen nothing of it."""
        while True:
            self._unbilled_from = emitted = self._client.emitted
            self._set_up_splicer()
            outcome = await exchange(self._upstream, call, self._wire, self._client.splicer, self._client)
            if not outcome.refusal or emitted != self._client.emitted:
                self.state, self.sent = self._retries.accepted(self.state), call
                return outcome
            if not await self._recovers(outcome):
                return self._retries.give_up(outcome)
            self._client.discard_comments()
            if self.bodies:
                self._client.splicer.begin_round()
            else:
                self._client.splicer = self._wire.splicer(self.state.context.tools)
            call = await upstream_call(self.state, self._extras)

    def _set_up_splicer(self) -> None:
        """Tell the splicer which calls of the coming round we will answer."""
        context, splicer = self.state.context, self._client.splicer
        self._asleep = dormancy.asleep(self.state, self.hidden_rounds)
        splicer.ours = self._asleep.union(context.tools)
        splicer.may_leave_unfinished = _drops_unfinished_items(context)

    async def _recovers(self, outcome: Outcome) -> bool:
        """Change the next attempt at a refused round. False if nothing is left to try."""
        if self._extras.forbid_tools and errors.refuses_tool_choice(outcome.status, outcome.refusal):
            self._extras = replace(self._extras, forbid_tools=False)
            return True
        if holds_token(self.state.context.request, self._extras) and _ABOUT_A_TOKEN.search(outcome.refusal):
            self._extras = replace(self._extras, resumed_after=None)  # it was issued for a hidden round's body
            return True
        state = await self._retries.after(self.state, outcome, mid_reply=bool(self.hidden_rounds))
        if state is None:
            return False
        if state.context.tools != self.state.context.tools:
            # A form without our tools goes without the rounds that called them.
            self._extras, self._set_aside = self._set_aside, self._extras
        self.state = state
        return True

    def _follow_continuation(self, outcome: Outcome) -> None:
        """Join a resumed reply to its beginning, and remember it if the provider has left it unfinished again."""
        begun, self._begun = self._begun, []
        if not outcome.reply:
            return
        with suppress(*MISSHAPEN):
            body = self._wire.joined(begun, outcome.body)
            self._continuations.note(self.state.context.request, self._extras, self.visible, body)
            if begun:
                outcome.reply = self._wire.reply(body)

    async def _needs_another_round(self, reply: Reply) -> bool:
        """Answer the calls that the client will not get. Beside one that it will get, they wait for its result."""
        parts = parts_of(self._wire, reply)
        hidden = [part for part in parts if self._is_hidden(part)]
        visible = [part for part in parts if not self._is_hidden(part)]
        self.visible += visible
        self._last_reply = reply
        if not hidden and not self.hidden_rounds:
            return False
        self._bill(reply)
        was_last_chance, self._last_chance = self._last_chance, self._answers.warned
        answers = await self._answers.to(hidden, self.state, self._extras, reply.cut_off) if hidden else []
        round_ = Round(self._replayable(reply, parts), tuple(answers), sum(call.nbytes for call in hidden))
        # A tool that has just woken is owed its call, and can wake only once.
        woke = any(call.tool in self._asleep for call in hidden)
        self._extras = Extras(rounds=(*self.hidden_rounds, round_), forbid_tools=self._last_chance and not woke)
        return bool(hidden) and (woke or not was_last_chance) and not _calls_the_client(visible)

    def _is_hidden(self, part: Part) -> bool:
        return part.kind is Kind.CALL and part.tool in self._client.splicer.ours

    def _replayable(self, reply: Reply, parts: list[Part]) -> tuple[str, ...]:
        """A round's messages as they are stored. Providers refuse to take back arguments that are not JSON."""
        for call in parts:
            if call.kind is Kind.CALL and call.text:
                self._wire.replace(reply.messages[call.place[0]], call.place[1], call, json.dumps({}))
        written = (json.dumps(message, ensure_ascii=False, separators=(",", ":")) for message in reply.messages)
        return tuple(map(well_formed, written))

    def _success(self, outcome: Outcome) -> Ending:
        """The end of a reply that the model has finished, unless it never got past our tools."""
        last = parts_of(self._wire, outcome.reply, Kind.PROSE, Kind.CALL) if self.hidden_rounds else []
        if last and all(map(self._is_hidden, last)):
            return self._failure(replace(outcome, status=502, raw=dump({"error": _STUCK}), broken=_STUCK))
        self.answered = True
        if outcome.streamed:
            return Ending(outcome.headers, self._client.splicer.ending())
        if self.hidden_rounds or self._set_aside.rounds:
            return Ending(outcome.headers, dump(self._wire.merged(self.bodies, self._client.splicer.ours)))
        return Ending(outcome.headers, outcome.raw)

    def _failure(self, outcome: Outcome) -> Ending:
        """The provider's own error, or an error event. A failure never looks like a finished reply."""
        client = self._client
        if not outcome.streamed and not client.begun:
            return Ending(outcome.headers, outcome.raw, outcome.status)
        # A standalone request may have got no model's stream at all: the agent's shell comes through us too.
        not_ours_to_judge = outcome.orderly and self.state.context.role is Role.STANDALONE
        if outcome.streamed and (not outcome.broken or not_ours_to_judge):
            return Ending(outcome.headers, client.splicer.ending())
        error = outcome.broken or errors.detail(outcome.status, outcome.refusal)
        return Ending(client.headers or outcome.headers, client.splicer.failure(error))

    def _bill(self, reply: Reply | None) -> None:
        self._unbilled_from = None
        self.state, row = self._bill_round(self.state, reply, self._extras, len(self.rows) + 1)
        if row:
            self.rows.append(row)


def _drops_unfinished_items(context: CallContext) -> bool:
    """Whether the stream is read by a client that is known to do so, and not by a gateway in front of it."""
    client, user_agent = named(context.identity.client), context.call.headers.get("User-Agent", "")
    return client.drops_unfinished_items and bool(re.match(client.user_agent, user_agent))


def _calls_the_client(parts: list[Part]) -> bool:
    """Whether a reply leaves a call for the client to run. One that the provider ran has its result beside it."""
    answered = {part.call_id for part in parts if part.kind is Kind.RESULT}
    return any(part.kind is Kind.CALL and part.call_id not in answered for part in parts)
