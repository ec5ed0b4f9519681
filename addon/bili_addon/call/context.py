"""What the steps of a call hand to each other.

`CallContext` is what was known when the call arrived, and never changes. `CallState` is what we have decided so far.
Both are frozen: a step takes a state and returns a new one.
"""

import time
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property

from bili_addon import dialects
from bili_addon.fold import budget, tools
from bili_addon.fold.history import byte_size
from bili_addon.fold.limits import Limits
from bili_addon.fold.meter import Meter
from bili_addon.fold.policy import PlanInput
from bili_addon.fold.summary import SummaryRequest
from bili_addon.fold.view import Tool, View, rounds_bytes
from bili_addon.lane import Lane
from bili_addon.models.limits import limits_of, prices_for
from bili_addon.models.registry import Model
from bili_addon.store.ledger import Cause
from bili_addon.store.states import State
from bili_addon.transport.call import Call
from bili_addon.wire.base import Wire
from bili_addon.wire.render import PLAIN, Extras
from bili_addon.wire.request import Request
from bili_addon.wire.transcript import Transcript

_TOOL_SCHEMA_BYTES = 90


class Role(Enum):
    TURN = auto()  # a step of a conversation
    ASIDE = auto()  # is sent with its conversation's view, but leaves no trace in it
    STANDALONE = auto()  # belongs to no conversation, as a request for a title does; sent as it came, and billed


@dataclass(frozen=True)
class CallContext:
    call: Call
    request: Request
    lane: Lane
    role: Role
    identity: dialects.Identity  # what the request says of its sender
    earlier: State  # the stored state that this call continues
    parent: str = ""  # of a sub-agent, the conversation that started it
    memory_scope: str = "off"  # the setting `memory.scope`
    at: float = field(default_factory=time.time)

    @property
    def wire(self) -> Wire:
        return self.request.wire

    @property
    def history(self) -> Transcript:
        return self.request.history

    @property
    def has_session_id(self) -> bool:
        return self.identity.conversation is not None

    @property
    def conversation(self) -> str:
        return self.earlier.key.conversation

    @property
    def adds_a_turn(self) -> bool:
        """False for a retry, and for whatever is no step of the conversation."""
        return self.role is Role.TURN and len(self.history) > self.earlier.meter.turns

    @property
    def known_only_by_its_reply(self) -> bool:
        """True when the history's hash cannot identify this call's state: a retry, or a first call with no session id.

        Only the reply tells those apart.
        """
        anonymous_opening = len(self.history) == 1 and not self.has_session_id
        return self.role is Role.TURN and (anonymous_opening or not self.adds_a_turn)

    @property
    def rewritten(self) -> bool:
        """Whether the client has changed turns that it sent before."""
        turns = self.earlier.meter.turns
        return turns > 0 and self.history.spans[turns - 1].hash != self.earlier.key.hash

    @cached_property
    def client(self) -> dialects.Client:
        """What is known of the client that sent the request."""
        return dialects.named(self.identity.client)

    @cached_property
    def tools(self) -> dict[str, Tool]:
        """Ours, by the names under which this request declares them."""
        if self.role is Role.STANDALONE or not self.request.tools:
            return {}
        ours = tools.fitting(self.earlier.view.tools, self.request.room_for_tools)
        return tools.names_beside(ours, self.request.tools)

    @cached_property
    def fixed_bytes(self) -> int:
        """The size of all that the request holds outside its messages, with our tools."""
        ours = sum(byte_size(tool.description) + _TOOL_SCHEMA_BYTES for tool in self.tools.values())
        return self.request.fixed_bytes + ours

    @cached_property
    def fixed_digest(self) -> int:
        """Changes when the client changes its system prompt, its tools or its opening."""
        return self.request.envelope.digest + sum(part.nbytes for part in self.history[0].parts)

    @cached_property
    def asked_cache_seconds(self) -> int | None:
        """The longest life that the envelope or the newest turn asks for its cache entry, if either asks."""
        in_newest_turn = self.wire.asked_cache_seconds(bytes(self.history.raw(len(self.history) - 1)))
        return max(filter(None, (self.request.envelope.asked_cache_seconds, in_newest_turn)), default=None)

    def fixed_bytes_of(self, view: View) -> int:
        """The same as it is sent, with the view's dormant tools in short."""
        request = self.request
        return self.fixed_bytes - sum(map(request.dormant_saving, request.dormant_among(view.dormant)))

    def bytes_of(self, view: View) -> int:
        """The size of this request under a view. The last answer is kept, since most calls have only one view."""
        if not self._last_measured or self._last_measured[0][0] is not view:
            self._last_measured[:] = [(view, self.fixed_bytes_of(view) + view.nbytes(self.history))]
        return self._last_measured[0][1]

    @cached_property
    def _last_measured(self) -> list[tuple[View, int]]:
        return []


@dataclass(frozen=True)
class CallState:
    context: CallContext
    model: Model  # its window shrinks if the provider reports an overflow
    view: View
    meter: Meter
    prior_ratio: float  # bytes a token, until usage reports say otherwise
    miss_cause: Cause = Cause.NONE  # why the cache will probably miss, if it will
    output_limit: int | None = None  # in place of the client's
    summary_request: SummaryRequest | None = None  # to be made once this call has been answered
    idle_request: SummaryRequest | None = None  # to be made if no call follows before the cache dies
    decision: str = ""  # why this call is folded, or is not
    repeated_call: str = ""  # what the model keeps calling, if it is in a loop
    transcript_of: State | None = None  # the conversation that this request holds flattened into one text

    @staticmethod
    def first(context: CallContext, model: Model) -> "CallState":
        """The state before any decision: the view of the previous call, with the new turns after it."""
        earlier = context.earlier
        return CallState(context, model, earlier.view, earlier.meter.for_model(model.name), model.usual_bytes_per_token)

    @cached_property
    def limits(self) -> Limits:
        context, ratio = self.context, self._bytes_per_token
        static = int((context.fixed_bytes_of(self.view) + self.view.turn_bytes(context.history, 0)) / ratio)
        prices = prices_for(self.model, self.meter, context.asked_cache_seconds)
        output_limit, can_recall = context.request.envelope.output_limit, bool(self.view.tools)
        limits = limits_of(self.model, context.wire, output_limit, static, ratio, prices, can_recall, context.client)
        return replace(limits, binds_thinking=False) if self.meter.fallback.keeps_thinking else limits

    @property
    def cache_seconds(self) -> int:
        """How long the provider keeps this request in its cache, from the request's start."""
        return self.model.cache_seconds(self.context.asked_cache_seconds)

    @property
    def cold(self) -> bool:
        """Whether the provider has no cache of this conversation."""
        first_sight = not self.context.earlier.meter.turns and len(self.context.history) > 1
        return first_sight or self.miss_cause in (Cause.EXPIRY, Cause.MODEL)

    @property
    def paused(self) -> bool:
        """Whether nothing new is to be tried, because the provider has lately refused a change of ours."""
        return len(self.context.history) < self.meter.fallback.paused_until

    @property
    def sent_as_written(self) -> bool:
        """Whether the client's own bytes go upstream."""
        view = self.view
        unchanged = not (view.tools or view.head or view.patches or view.bare or view.cut > 1 or self.output_limit)
        return unchanged and (self.paused or self.context.role is Role.STANDALONE)

    def without_thinking_before(self, turn: int) -> "CallState":
        """The state whose requests, the one for a summary too, leave out the thinking of the turns before this one."""
        now, when_idle = (
            request and replace(request, view=replace(request.view, bare=turn))
            for request in (self.summary_request, self.idle_request)
        )
        return replace(self, view=replace(self.view, bare=turn), summary_request=now, idle_request=when_idle)

    def nbytes(self, extras: Extras = PLAIN) -> int:
        return self.context.bytes_of(self.view) + rounds_bytes(extras.rounds)

    def tokens(self, extras: Extras = PLAIN) -> int:
        """The estimated size of the upstream request."""
        return self.meter.count.estimate(self.nbytes(extras), self._bytes_per_token)

    def plan_input(self) -> PlanInput:
        context = self.context
        return PlanInput(
            context.history,
            self.view,
            self.meter,
            self.limits,
            context.fixed_bytes_of(self.view),
            cold=self.cold,
            rewritten=context.rewritten,
        )

    def ledgers(self) -> budget.Ledgers:
        fixed_sizes = self.context.request.fixed_sizes(self.view.dormant)
        return budget.ledgers(self.context.history, self.view, self.limits, self.tokens(), fixed_sizes)

    @property
    def _bytes_per_token(self) -> float:
        return self.meter.count.bytes_per_token(self.prior_ratio)
