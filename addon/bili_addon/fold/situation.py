"""What the policy is given, what it returns, and the facts that its tables ask about."""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any

from bili_addon.fold import words
from bili_addon.fold.gate import Prospect
from bili_addon.fold.history import History
from bili_addon.fold.limits import Limits
from bili_addon.fold.meter import Meter, SummarySchedule
from bili_addon.fold.recent import recent_start
from bili_addon.fold.rewrite import Start, start_of
from bili_addon.fold.summary import PendingSummary, SummaryRequest
from bili_addon.fold.units import NO_BYTES, Bytes, Tokens, total
from bili_addon.fold.view import Block, View

_LONGEST_EXCHANGE = 500  # turns that are searched for the user's last message


class Step(StrEnum):
    """The kinds of fold, as the ledger names them."""

    SUMMARY = "summary"
    STUB = "stub"
    PRESSURE = "pressure"
    EMERGENCY = "emergency"


@dataclass(frozen=True)
class Fold:
    """A fold that has been decided on."""

    step: Step
    before: int  # tokens
    after: int
    blocks: tuple[Block, ...] = ()


@dataclass(frozen=True)
class Plan:
    """What to send for one call, and what to ask for after it."""

    view: View
    meter: Meter
    fold: Fold | None = None
    ask: SummaryRequest | None = None
    wait: bool = False  # the pending summary would spare a cut that has none
    idle_ask: SummaryRequest | None = None  # to be made only if no call follows while the cache lives
    reason: str = ""  # the decision and its numbers, in plain words
    ordered: bool = False  # it carries out the user's order to fold


@dataclass(frozen=True)
class PlanInput:
    """All that is known when a request arrives, and what follows from it."""

    history: History
    view: View
    meter: Meter
    limits: Limits
    fixed_bytes: int = 0  # of what the request holds outside its messages
    draft: PendingSummary | None = None  # a finished summary, from the job that `schedule.asked` names
    pending: bool = False  # that job is still at work, so there is no `draft` yet
    cold: bool = False  # the provider has no cache of this conversation
    rewritten: bool = False  # the client has changed what it sent before
    ordered: bool = False  # the user asked for a fold
    checkpoint_every: int = 0
    today: str = ""  # as 2027-01-04

    def size(self, view: View) -> Tokens:
        """The size of the request under a view."""
        nbytes = Bytes(self.fixed_bytes) + view.nbytes(self.history)
        return Tokens(self.meter.count.estimate(nbytes, self.limits.bytes_per_token))

    def scheduled(self, **changes: Any) -> "PlanInput":
        """This input with changes to the meter's schedule of summaries."""
        return replace(self, meter=replace(self.meter, summaries=replace(self.schedule, **changes)))

    @property
    def schedule(self) -> SummarySchedule:
        return self.meter.summaries

    @property
    def turns(self) -> int:
        return len(self.history)

    @cached_property
    def recent(self) -> int:
        """The first turn of the recent zone."""
        return recent_start(self.history, self.view, self.limits)

    @cached_property
    def prospect(self) -> Prospect:
        """What a fold would do. What it would keep is taken from the last time that this was worked out."""
        history, view = self.history, self.view
        recent = total(view.turn_bytes(history, turn) for turn in range(self.recent, self.turns))
        calls = max(self.turns - self.recent, 1)
        ahead = recent * max(calls, self.schedule.lag + 1) // calls
        after_head = view.nbytes(history) - view.head_bytes - view.turn_bytes(history, 0)
        size, tokens = self.size(view), self.limits.to_tokens
        return Prospect(
            self.limits,
            size,
            history=min(tokens(after_head), size),
            kept=tokens(min(Bytes(self.schedule.kept_bytes), after_head)),
            recent=tokens(recent),
            ahead=tokens(ahead),
            mid_turn=not history[self.turns - 1].utterances,
            is_first=not view.folds,
        )

    @cached_property
    def fold_limits(self) -> Limits:
        """The limits, now that it is known how much no fold would remove."""
        prospect = self.prospect
        return replace(self.limits, staying=min(prospect.size - prospect.saving + prospect.recent, prospect.size))

    @property
    def draft_fits(self) -> bool:
        """Whether there is a finished summary, and it goes on from this view."""
        draft = self.draft
        return bool(draft and draft.blocks and draft.blocks[0].number == self.view.next_block)

    @property
    def budget_binds(self) -> bool:
        """Whether the user chose a budget, and folding could keep it or at least bring lasting relief."""
        limits = self.fold_limits
        return limits.firm and (limits.staying + limits.worthwhile < limits.budget or self.prospect.is_deep)

    @cached_property
    def start(self) -> Start:
        """The view with the waiting summary taken in, from which any fold of this call starts."""
        return start_of(self.history, self.view, self.limits, self.draft, self.meter.calendar)

    @cached_property
    def exchange_start(self) -> int:
        """The turn that brought the user's message which the model is working on, or has just finished with."""
        last = self.turns - 1 - self.cold  # after a pause, the newest message answers the exchange before it
        earliest = max(self.view.cut, last - _LONGEST_EXCHANGE)
        spoken = (t for t in range(last, earliest, -1) if any(map(words.is_certain, self.history[t].utterances)))
        return next(spoken, self.view.cut)

    @property
    def uncovered(self) -> Tokens:
        """The size of the turns that no applied summary covers, as the client sent them."""
        history = self.history
        covered = min(self.view.covered, self.turns)
        return self.limits.to_tokens(Bytes(history.bytes_before(self.turns) - history.bytes_before(covered)))

    @cached_property
    def before_exchange(self) -> Tokens:
        """The size of the turns in view from before the current exchange."""
        nbytes = self.history.bytes_before(self.exchange_start) - self.history.bytes_before(self.view.cut)
        return self.limits.to_tokens(max(Bytes(nbytes), NO_BYTES))
