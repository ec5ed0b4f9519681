"""The hidden loop: one client call becomes as many upstream rounds as the model's use of our tools needs."""

import asyncio
import json
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace

from aiohttp import web

from bili_addon.fold.history import Json, Kind, Part
from bili_addon.fold.view import Round
from bili_addon.session.answers import Answers
from bili_addon.session.outlet import Outlet
from bili_addon.session.recovery import recover
from bili_addon.session.rounds import Outcome, exchange, parts_of
from bili_addon.session.settlement import Settlement
from bili_addon.session.visit import Role, Visit
from bili_addon.store.database import StoreError
from bili_addon.transport.call import Call
from bili_addon.upstream import UpstreamError
from bili_addon.wire import errors
from bili_addon.wire.base import MISSHAPEN, Reply, dump
from bili_addon.wire.render import Extras

MAX_RECOVERIES = 4
_STUCK = {"message": "bili: the model kept calling the context tools and gave no answer"}


class HiddenLoop:
    def __init__(self, visit: Visit, request: web.BaseRequest) -> None:
        self._visit, self._wire = visit, visit.wire
        self._splicer = visit.wire.splicer(visit.tools)
        silence = visit.services.config.network.stream_keep_alive_ms / 1000
        self._outlet = Outlet(request, self._splicer, silence)
        self._settlement = Settlement(visit)
        progress = visit.services.continuations.resumed_by(visit.request)
        self._extras, self._visible, self._begun = progress.extras, list(progress.visible), list(progress.begun)
        self._answers = Answers(visit)
        self._unbilled_from: int | None = None  # how much had been emitted when a round not yet billed began
        self._last_chance = False  # this round is the last, whatever the model does
        self._settled = False
        self.bodies: list[Json] = []

    @property
    def rounds(self) -> tuple[Round, ...]:
        return self._extras.rounds

    async def run(self, call: Call) -> web.StreamResponse:
        try:
            if self.rounds:
                call = await self._visit.upstream_call(self._extras)
            while True:
                outcome = await self._round(call)
                self._follow_continuation(outcome)
                if not outcome.reply or outcome.refusal or outcome.broken:
                    return await self._fail(outcome)
                self.bodies.append(outcome.body)
                if not await self._goes_on(outcome.reply):
                    return await self._finish(outcome)
                await self._outlet.flush()
                self._splicer.begin_round()
                call = await self._visit.upstream_call(self._extras)
        except UpstreamError as error:
            if not self._outlet.begun:
                raise
            return await self._outlet.end(self._outlet.headers, self._splicer.failure({"message": f"bili: {error}"}))
        finally:
            self._outlet.close()
            self._abandon()

    async def _round(self, call: Call) -> Outcome:
        visit = self._visit
        for attempt in range(MAX_RECOVERIES + 1):
            self._unbilled_from = emitted = self._outlet.emitted
            outcome = await exchange(visit.services.upstream, call, self._wire, self._splicer, self._outlet)
            if outcome.status == 429:
                visit.services.forks.throttled(visit.model)
            retriable = outcome.refusal and emitted == self._outlet.emitted and attempt < MAX_RECOVERIES
            if not retriable or not await self._recovers(outcome):
                break
            self._outlet.discard_comments()
            if self.bodies:
                self._splicer.begin_round()
            else:
                self._splicer = self._outlet.splicer = self._wire.splicer(visit.tools)
            call = await visit.upstream_call(self._extras)
        return outcome

    def _follow_continuation(self, outcome: Outcome) -> None:
        begun, self._begun = self._begun, []
        with suppress(*MISSHAPEN):
            if outcome.reply:
                body = self._wire.joined(begun, outcome.body)
                self._visit.services.continuations.note(self._visit.request, self._extras, self._visible, body)
                outcome.reply = self._wire.reply(body) if begun else outcome.reply

    async def _recovers(self, outcome: Outcome) -> bool:
        if self._extras.forbid_tools and errors.refuses_tool_choice(outcome.status, outcome.refusal):
            self._extras = replace(self._extras, forbid_tools=False)
            return True
        with self._visit.services.containing_faults("kept a refused request from being retried"):
            return await recover(self._visit, outcome.status, outcome.refusal, mid_reply=bool(self.bodies))
        return False

    async def _goes_on(self, reply: Reply) -> bool:
        """Answer the model's calls to our tools. With a call to the client's beside them, they wait for its answer."""
        parts = parts_of(self._wire, reply)
        ours = [part for part in parts if part.kind is Kind.CALL and part.tool in self._visit.tools]
        visible = [part for part in parts if not any(part is call for call in ours)]
        self._visible += visible
        if not ours and not self._extras.rounds:
            return False
        self._bill(reply)
        last_chance, self._last_chance = self._last_chance, self._answers.warned
        answers = await self._answers.to(ours, reply.cut_off, self._extras) if ours else []
        for call in parts:
            if call.kind is Kind.CALL and call.text:  # providers refuse to take back arguments that are not JSON
                self._wire.replace(reply.messages[call.place[0]], call.place[1], call, json.dumps({}))
        messages = tuple(dump(message).decode() for message in reply.messages)
        round_ = Round(messages, tuple(answers), sum(call.weight for call in ours))
        self._extras = Extras(rounds=(*self._extras.rounds, round_), forbid_tools=self._last_chance)
        return bool(ours) and not last_chance and not any(part.kind is Kind.CALL for part in visible)

    async def _finish(self, outcome: Outcome) -> web.StreamResponse:
        visit, hidden = self._visit, self._extras.rounds
        last = parts_of(self._wire, outcome.reply, Kind.PROSE, Kind.CALL) if hidden else []
        if last and all(part.tool in visit.tools for part in last):
            return await self._fail(replace(outcome, status=502, raw=dump({"error": _STUCK}), broken=_STUCK))
        if outcome.streamed:
            ending = self._splicer.ending()
        else:
            ending = dump(self._wire.merged(self.bodies, visit.tools)) if hidden else outcome.raw
        # The client may send its next request the moment that it has the reply, perhaps to a restarted proxy. Most
        # can go on from the state before this one, and their reply need not wait for the store.
        if hidden or visit.known_only_by_its_reply:
            if saved := self._record(outcome):
                with suppress(StoreError):
                    await asyncio.shield(asyncio.wrap_future(saved))
            return await self._outlet.end(outcome.headers, ending)
        response = await self._outlet.end(outcome.headers, ending)
        self._record(outcome)
        return response

    def _record(self, outcome: Outcome) -> Future[None] | None:
        if not self.rounds:  # hidden ones are billed as they end
            self._bill(outcome.reply)
        return self._settle(self._visible, self.rounds)

    async def _fail(self, outcome: Outcome) -> web.StreamResponse:
        """A failure never looks like a finished reply."""
        if not outcome.streamed and not self._outlet.begun:
            return await self._outlet.end(outcome.headers, outcome.raw, outcome.status)
        # What we sent untouched may be no model's stream at all: the agent's shell comes through us too.
        not_ours_to_judge = outcome.orderly and self._visit.role is Role.UNTOUCHED
        if outcome.streamed and (not outcome.broken or not_ours_to_judge):
            return await self._outlet.end(outcome.headers, self._splicer.ending())
        error = outcome.broken or errors.detail(outcome.status, outcome.refusal)
        return await self._outlet.end(self._outlet.headers or outcome.headers, self._splicer.failure(error))

    def _bill(self, reply: Reply | None) -> None:
        self._unbilled_from = None
        with self._visit.services.containing_faults("kept a call out of the ledger"):
            self._settlement.bill(reply, self._extras)

    def _settle(self, visible: list[Part] | None, hidden: tuple[Round, ...] = ()) -> Future[None] | None:
        self._settled = True
        with self._visit.services.containing_faults("kept a reply from being recorded"):
            return self._settlement.close(visible, hidden, self._answers.draft)
        return None

    def _abandon(self) -> None:
        """The client may keep what it got of an unfinished reply, so the view that produced it is recorded."""
        if self._settled:
            return
        if self._unbilled_from is not None and self._outlet.emitted > self._unbilled_from:
            reply = None
            with suppress(*MISSHAPEN):
                reply = self._wire.reply(self._splicer.body())
            self._bill(reply)
        self._settle(None)
