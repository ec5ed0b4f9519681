"""One client call's place in its conversation: the view that it goes out with, and what that view weighs."""

import asyncio
import time
from dataclasses import replace
from enum import Enum, auto
from functools import cached_property

from bili_addon.fold import budget, tools
from bili_addon.fold.history import weigh
from bili_addon.fold.policy import Moment
from bili_addon.fold.summary import Ask
from bili_addon.fold.terms import Terms
from bili_addon.fold.view import Tool, View, rounds_weight
from bili_addon.session.models import Model
from bili_addon.session.services import Services
from bili_addon.session.terms import prices_for, terms_for
from bili_addon.store.ledger import Cause
from bili_addon.store.states import State
from bili_addon.transport.call import Call
from bili_addon.wire import encoding
from bili_addon.wire.render import PLAIN, Extras, render
from bili_addon.wire.request import Request

_TOOL_SCHEMA_WEIGHT = 90


class Role(Enum):
    TURN = auto()  # a step of the conversation
    ASIDE = auto()  # sees the conversation's view, but leaves no trace in it
    UNTOUCHED = auto()


class Visit:
    def __init__(
        self, services: Services, call: Call, request: Request, model: Model, earlier: State, role: Role, named: bool
    ) -> None:
        self.services, self.call, self.request, self.model = services, call, request, model
        self.wire, self.history = request.wire, request.history
        self.earlier, self.role, self.named = earlier, role, named
        self.view, self.meter = earlier.view, earlier.meter.for_model(model.name)
        self.at = time.time()
        self.prior_ratio = model.usual_bytes_per_token
        self.output_limit: int | None = None  # in place of the client's
        self.ask: Ask | None = None
        self.loop = ""
        self.transcript_of: State | None = None
        self.upset = self._upset()
        self._weighed: tuple[View | None, int] = (None, 0)

    @property
    def conversation(self) -> str:
        return self.earlier.mark.conversation

    @cached_property
    def tools(self) -> dict[str, Tool]:
        offered = self.request.tools and self.role is not Role.UNTOUCHED
        ours = tools.fitting(self.view.tools, self.request.room_for_tools) if offered else ()
        return tools.names_beside(ours, self.request.tools)

    @cached_property
    def fixed_weight(self) -> int:
        ours = sum(weigh(tool.description) + _TOOL_SCHEMA_WEIGHT for tool in self.tools.values())
        return self.request.fixed_weight + ours

    @property
    def is_new(self) -> bool:
        """Whether it adds a turn, as a retry does not."""
        return self.role is Role.TURN and len(self.history) > self.earlier.meter.turns

    @property
    def known_only_by_its_reply(self) -> bool:
        """Strangers may share an opening, and the attempts of a retry share their whole history."""
        return self.role is Role.TURN and (not self.is_new or (len(self.history) == 1 and not self.named))

    @property
    def cold(self) -> bool:
        first_sight = not self.earlier.meter.turns and len(self.history) > 1
        return first_sight or self.upset in (Cause.EXPIRY, Cause.MODEL)

    def terms(self) -> Terms:
        ratio = self.meter.bytes_per_token(self.prior_ratio)
        static = int((self.fixed_weight + self.view.turn_weight(self.history, 0)) / ratio)
        prices = prices_for(self.model, self.wire, self.meter, self._cache_seconds)
        return terms_for(self.model, self.request, static, ratio, prices, can_recall=bool(self.view.tools))

    def moment(self) -> Moment:
        moment = Moment(self.history, self.view, self.meter, self.terms(), self.fixed_weight)
        return replace(moment, cold=self.cold, rewritten=self._rewritten)

    def weight(self, extras: Extras = PLAIN) -> int:
        if self._weighed[0] is not self.view:
            self._weighed = (self.view, self.fixed_weight + self.view.weight(self.history))
        return self._weighed[1] + rounds_weight(extras.rounds)

    def size(self, extras: Extras = PLAIN) -> int:
        return self.meter.estimate(self.weight(extras), self.meter.bytes_per_token(self.prior_ratio))

    def ledgers(self) -> budget.Ledgers:
        return budget.ledgers(self.history, self.view, self.terms(), self.size(), self.request.envelope.weights)

    def fall_back(self) -> None:
        """To the last good view."""
        self.view, self.meter, self.ask = self.earlier.view, self.earlier.meter.for_model(self.model.name), None

    async def upstream_call(self, extras: Extras = PLAIN, view: View | None = None) -> Call:
        if self.role is Role.UNTOUCHED:
            return self.call
        body = render(self.request, view or self.view, self.tools, replace(extras, output_limit=self.output_limit))
        if name := self.call.content_encoding:
            body = await asyncio.to_thread(encoding.encoded, body, name)
        headers = self.call.headers
        if extras != PLAIN:  # a provider would answer a repeated key with the first reply
            headers = headers.copy()
            headers.popall("Idempotency-Key", None)
        return replace(self.call, headers=headers, body=body)

    @cached_property
    def _cache_seconds(self) -> int:
        return self.wire.cache_seconds(b"".join((self.request.envelope.raw, self.history.raw(len(self.history) - 1))))

    def _upset(self) -> Cause:
        before = self.earlier.meter
        if not before.at:
            return Cause.NONE
        if before.model != self.model.name:
            return Cause.MODEL
        if self.at - before.at > self._cache_seconds:
            return Cause.EXPIRY
        return Cause.PREFIX if self._rewritten or before.fixed_digest != self.fixed_digest else Cause.NONE

    @property
    def _rewritten(self) -> bool:
        turns = self.earlier.meter.turns
        return turns > 0 and self.history.spans[turns - 1].hash != self.earlier.mark.hash

    @cached_property
    def fixed_digest(self) -> int:
        return self.request.envelope.digest + sum(part.weight for part in self.history[0].parts)
