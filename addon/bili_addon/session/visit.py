"""One client call's place in its conversation: the view that it goes out with, and the state that it leaves."""

import asyncio
import time
from dataclasses import replace
from enum import Enum, auto
from functools import cached_property

from bili_addon.fold import budget, tools
from bili_addon.fold.history import Kind, own_words, weigh
from bili_addon.fold.policy import Moment
from bili_addon.fold.stubs import clip
from bili_addon.fold.summary import Ask
from bili_addon.fold.terms import Prices, Terms
from bili_addon.fold.view import Block, Tool, View, rounds_weight
from bili_addon.session.lineage import Record, turn_key
from bili_addon.session.models import Model
from bili_addon.session.reader import content_encoding
from bili_addon.session.services import Services
from bili_addon.store.conversations import Conversation, Status
from bili_addon.store.ledger import Cause
from bili_addon.store.states import Mark, State
from bili_addon.upstream import Call
from bili_addon.wire import encoding
from bili_addon.wire.render import PLAIN, Extras, render
from bili_addon.wire.request import Request

_TOOL_SCHEMA_WEIGHT = 90
_UNCACHED_CALLS = 4  # in a row, after which we price folds as if there were no cache
_NEVER = 10**12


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
        return tools.names_beside(self.view.tools, self.request.tools) if offered else {}

    @cached_property
    def fixed_weight(self) -> int:
        ours = sum(weigh(tool.description) + _TOOL_SCHEMA_WEIGHT for tool in self.tools.values())
        return self.request.fixed_weight + ours

    @property
    def cold(self) -> bool:
        first_sight = not self.earlier.meter.turns and len(self.history) > 1
        return first_sight or self.upset in (Cause.EXPIRY, Cause.MODEL)

    def terms(self) -> Terms:
        model, settings = self.model, self.model.settings
        ratio = self.meter.bytes_per_token(self.prior_ratio)
        wanted = settings.budget.of(model.window) if settings.budget else None
        growth = settings.nudge_growth_tokens
        if not self.view.tools:  # nothing could be recalled, so fold only as far as the window demands
            wanted, growth = wanted or model.window, growth or _NEVER
        reserve = min(self.request.envelope.output_limit, int(model.window * settings.output_headroom_max_pct))
        return Terms(
            window=model.window,
            static=int((self.fixed_weight + self.view.turn_weight(self.history, 0)) / ratio),
            reserve=reserve if self.wire.reserves_output else 0,
            wanted_budget=wanted,
            price_step=min(model.listing.steps, default=None),
            prices=self._prices(),
            bytes_per_token=ratio,
            binds_thinking=self.wire.binds_thinking(model.name),
            pressure_share=settings.max_context_limit,
            # A protected zone is not given up on a guess: the provider will say if it is too much.
            emergency_share=_NEVER if model.guessed else settings.emergency_threshold_percent,
            growth_step=growth,
            recent_turns=settings.preserve_recent_messages,
            recent_tokens=settings.preserve_recent_tokens,
            protected_tools=settings.protected_tools,
            protected_latest_tools=settings.protected_latest_tools,
            tiers=settings.tiers,
        )

    def moment(self) -> Moment:
        return Moment(self.history, self.view, self.meter, self.terms(), self.fixed_weight, cold=self.cold)

    def weight(self, extras: Extras = PLAIN) -> int:
        if self._weighed[0] is not self.view:
            self._weighed = (self.view, self.fixed_weight + self.view.weight(self.history))
        return self._weighed[1] + rounds_weight(extras.rounds)

    def size(self, extras: Extras = PLAIN) -> int:
        return self.meter.estimate(self.weight(extras), self.meter.bytes_per_token(self.prior_ratio))

    def ledgers(self) -> budget.Ledgers:
        return budget.ledgers(self.history, self.view, self.terms(), self.size(), self.request.envelope.weights)

    async def upstream_call(self, extras: Extras = PLAIN, view: View | None = None) -> Call:
        if self.role is Role.UNTOUCHED:
            return self.call
        body = render(self.request, view or self.view, self.tools, replace(extras, output_limit=self.output_limit))
        if name := content_encoding(self.call):
            body = await asyncio.to_thread(encoding.encoded, body, name)
        headers = self.call.headers
        if extras != PLAIN:  # a provider would answer a repeated key with the first reply
            headers = headers.copy()
            headers.popall("Idempotency-Key", None)
        return replace(self.call, headers=headers, body=body)

    def record(self, reply: str = "", blocks: tuple[Block, ...] = (), status: bool = False) -> Record:
        history, earlier, lane = self.history, self.earlier, self.services.lane
        last = len(history) - 1
        state = replace(
            earlier,
            mark=Mark(self.conversation, history.spans[last].outline, history.spans[last].hash, reply),
            next_ref=history.ref_at(len(history)),
            tip=turn_key(earlier.line, history, last),
            view=self.view,
            meter=replace(self.meter, turns=len(history)),
        )
        title = clip(" ".join(own_words(part.text[:4000]) for part in history[0].of(Kind.SAID)), 120)
        where = (lane.name, lane.client or "", str(lane.project or ""), self.wire.name, self.model.name)
        times = (self.at, self.at)
        conversation = Conversation(
            self.conversation, self.named, *where, title, *times, self._status() if status else None
        )
        return Record(state, earlier, history, conversation, blocks)

    def _status(self) -> Status:
        ledgers, terms = self.ledgers(), self.terms()
        raw = terms.tokens(self.request.fixed_weight + self.history.spans[-1].weight)
        return Status(
            ledgers,
            self.model.source,
            self.meter.sent_tokens,
            self.meter.measured,
            raw,
            self.view.folds,
            self.view.next_block - 1,
            self.view.pack.name,
            self.meter.failures,
            self.loop,
            needs_compaction=bool(self.view.folds) and raw > terms.pressure,
        )

    def _prices(self) -> Prices:
        rates = self.model.rates(self.meter.sent_tokens)
        if self.meter.uncached >= _UNCACHED_CALLS:
            return Prices(1, 1, rates.output / rates.input)
        write = (
            rates.cache_write_1h if self._cache_seconds > 300 and not self.wire.reserves_output else rates.cache_write
        )
        return Prices(rates.cache_read / rates.input, write / rates.input, rates.output / rates.input)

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
        same_history = self.history.spans[before.turns - 1].hash == self.earlier.mark.hash
        return Cause.NONE if same_history and before.fixed_digest == self.fixed_digest else Cause.PREFIX

    @cached_property
    def fixed_digest(self) -> int:
        return self.request.envelope.digest + sum(part.weight for part in self.history[0].parts)
