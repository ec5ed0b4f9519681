"""The hidden loop: one client call becomes as many upstream rounds as the model's use of our tools needs."""

import asyncio
import json
import sqlite3
from contextlib import suppress
from dataclasses import replace

from aiohttp import web

from bili_addon.fold.history import Json, Kind, Part
from bili_addon.fold.tools import Toolbox
from bili_addon.fold.view import Round
from bili_addon.session import planning
from bili_addon.session.outlet import Outlet
from bili_addon.session.rounds import Outcome, exchange, parts_of
from bili_addon.session.settlement import Settlement
from bili_addon.session.visit import Visit
from bili_addon.store.database import StoreError
from bili_addon.store.originals import Originals
from bili_addon.upstream import Call, UpstreamError
from bili_addon.wire import errors
from bili_addon.wire.base import MISSHAPEN, Reply, dump
from bili_addon.wire.render import Extras

MAX_HIDDEN_ROUNDS = 8
MAX_RECOVERIES = 4
_ENOUGH = "No more context tools in this step. Go on with the task, using what you have."
_STUCK = {"message": "bili: the model kept calling the context tools and gave no answer"}


class HiddenLoop:
    def __init__(self, visit: Visit, request: web.BaseRequest) -> None:
        self._visit, self._wire = visit, visit.wire
        self._splicer = visit.wire.splicer(visit.tools)
        silence = visit.services.config.network.stream_keep_alive_ms / 1000
        self._outlet = Outlet(request, self._splicer, silence)
        self._settlement = Settlement(visit)
        self._extras = Extras()
        self._toolbox: Toolbox | None = None
        self._visible: list[Part] = []
        self._failed: set[str] = set()
        self._warned = self._settled = self._unbilled = False
        self.bodies: list[Json] = []

    async def run(self, call: Call) -> web.StreamResponse:
        try:
            while True:
                outcome = await self._round(call)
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
            self._unbilled, emitted = True, self._outlet.emitted
            outcome = await exchange(visit.services.upstream, call, self._wire, self._splicer, self._outlet.emit)
            self._unbilled = outcome.status == 200
            if outcome.status == 429:
                visit.services.forks.throttled(visit.model)
            retriable = outcome.refusal and emitted == self._outlet.emitted and attempt < MAX_RECOVERIES
            if not retriable or not await planning.recover(visit, outcome.status, outcome.refusal, bool(self.bodies)):
                break
            if self.bodies:
                self._splicer.begin_round()
            else:
                self._splicer = self._outlet.splicer = self._wire.splicer(visit.tools)
            call = await visit.upstream_call(self._extras)
        return outcome

    async def _goes_on(self, reply: Reply) -> bool:
        """Answer the model's calls to our tools. With a call to the client's beside them, they wait for its answer."""
        parts = parts_of(self._wire, reply)
        ours = [part for part in parts if part.kind is Kind.CALL and part.tool in self._visit.tools]
        visible = [part for part in parts if not any(part is call for call in ours)]
        self._visible += visible
        if not ours and not self._extras.rounds:
            return False
        self._bill(reply)
        answers = await self._answers(ours, reply.cut_off) if ours else []
        for call in ours:
            if call.text:  # providers refuse to take back arguments that are not JSON
                self._wire.replace(reply.messages[call.place[0]], call.place[1], call, json.dumps({}))
        messages = tuple(dump(message).decode() for message in reply.messages)
        round_ = Round(messages, tuple(answers), sum(call.weight for call in ours))
        last_chance = self._extras.forbid_tools
        self._extras = Extras(rounds=(*self._extras.rounds, round_), forbid_tools=self._warned)
        self._warned = any(answer.text.endswith(_ENOUGH) for answer in answers)
        return bool(ours) and not last_chance and not any(part.kind is Kind.CALL for part in visible)

    async def _answers(self, calls: list[Part], cut_off: bool) -> list[Part]:
        def refusals(text: str) -> list[Part]:
            return [Part(Kind.RESULT, text, call.call_id, call.tool, failed=True) for call in calls]

        if self._warned or len(self._extras.rounds) >= MAX_HIDDEN_ROUNDS:
            return refusals(_ENOUGH)
        if cut_off:
            return refusals(f"This call was cut off by the output limit, and was not run. {_ENOUGH}")
        try:
            answers = await self._run_tools(calls)
        except StoreError:
            return refusals(f"The stored history cannot be read just now. {_ENOUGH}")
        for call, answer in zip(calls, answers, strict=True):
            if answer.failed and call.content in self._failed:
                answer.text += f"\nThe same call failed before. {_ENOUGH}"
            elif answer.failed:
                self._failed.add(call.content)
        return answers

    async def _run_tools(self, calls: list[Part]) -> list[Part]:
        visit, store = self._visit, self._visit.services.store
        record = visit.record()
        tip = record.state.tip
        try:
            await store.write(record.save_turns)
        except StoreError:
            tip = visit.earlier.tip  # what is already there can still be read
        terms = visit.terms()
        free = min(terms.emergency, terms.window - terms.reserve) - visit.size(self._extras)
        toolbox = self._toolbox = self._toolbox or Toolbox(visit.history, visit.view, terms, visit.ledgers, free)

        def run(db: sqlite3.Connection) -> list[Part]:
            archive = Originals(db, tip)
            return [toolbox.answer(visit.tools[call.tool].name, call, archive) for call in calls]

        return await store.read(run)

    async def _finish(self, outcome: Outcome) -> web.StreamResponse:
        hidden = self._extras.rounds
        if not hidden:
            response = await self._outlet.end(
                outcome.headers, self._splicer.ending() if outcome.streamed else outcome.raw
            )
            self._bill(outcome.reply)
            self._settled = True
            self._settlement.close(self._visible, (), None)
            return response
        if hidden[-1].answers and not any(part.kind in (Kind.PROSE, Kind.CALL) for part in self._visible):
            return await self._fail(replace(outcome, status=502, raw=dump({"error": _STUCK}), broken=_STUCK))
        # The client may send its next request the moment that it has the reply, perhaps to a restarted proxy.
        self._settled = True
        with suppress(StoreError):
            saved = self._settlement.close(self._visible, hidden, self._toolbox.draft if self._toolbox else None)
            await asyncio.shield(asyncio.wrap_future(saved))
        ending = self._splicer.ending() if outcome.streamed else dump(self._wire.merged(self.bodies, self._visit.tools))
        return await self._outlet.end(outcome.headers, ending)

    async def _fail(self, outcome: Outcome) -> web.StreamResponse:
        """A failure never looks like a finished reply."""
        if not outcome.streamed and not self._outlet.begun:
            return await self._outlet.end(outcome.headers, outcome.raw, outcome.status)
        if outcome.streamed and not outcome.broken:
            return await self._outlet.end(outcome.headers, self._splicer.ending())
        error = outcome.broken or errors.detail(outcome.status, outcome.refusal)
        return await self._outlet.end(self._outlet.headers or outcome.headers, self._splicer.failure(error))

    def _bill(self, reply: Reply | None) -> None:
        self._unbilled = False
        self._settlement.bill(reply, self._extras)

    def _abandon(self) -> None:
        """The client may keep what it got of an unfinished reply, so the view that produced it is recorded."""
        if self._settled:
            return
        if self._unbilled and self._outlet.emitted:
            reply = None
            with suppress(*MISSHAPEN):
                reply = self._wire.reply(self._splicer.body())
            self._bill(reply)
        self._settlement.close(None, (), None)
