"""The growth gate is rent or buy: fold once the rent paid on foldable tokens would have paid for a fold.

That needs no forecast, leaves short conversations alone, and folds less often where cache reads are cheap.
"""

from dataclasses import dataclass, replace

from bili_addon.fold import retention, working_set
from bili_addon.fold.history import History, Kind
from bili_addon.fold.limits import Limits
from bili_addon.fold.recent import recent_start
from bili_addon.fold.view import View

SHORT_CONVERSATION = 40_000  # most end below this, too soon for a fold to pay back
_SUMMARY_CALLS = 2  # that pass while a summary is written
_REMOVED = 0.93  # of what is folded; the rest is its summary
_DEEP = 28_000  # a deep fold halves the history in view, or frees this many tokens
_LONG_MESSAGE = 4000  # a user message heavier than this probably becomes a stub

# Costs of a fold that no price list shows, in tokens.
_INSTRUCTION, _CHECKPOINT = 600, 300
_LIKELY_REREADS = 12_000
_LOST_REASONING = 600


@dataclass(frozen=True)
class Prospect:
    """What a fold would do now, in tokens, estimated without the work of making one."""

    limits: Limits
    size: int
    saving: int
    soon_foldable: int  # leaves the recent zone while a summary is written
    head: int
    mid_turn: bool
    young: bool

    @property
    def rent(self) -> float:
        return self.limits.prices.read * self.saving

    @property
    def price(self) -> float:
        """In uncached tokens. All that stays behind the head is cached anew."""
        limits, prices = self.limits, self.limits.prices
        rewritten = max(0, self.size - self.saving - limits.static - self.head)
        summary = prices.read * self.size + _INSTRUCTION + prices.output * _CHECKPOINT
        reasoning = prices.output * _LOST_REASONING if limits.binds_thinking and self.mid_turn else 0
        return (prices.write - prices.read) * rewritten + summary + reasoning + _LIKELY_REREADS

    @property
    def worthwhile(self) -> bool:
        return self.saving >= self.limits.worthwhile

    @property
    def relieves(self) -> bool:
        """Whether the budget is a reason to fold. If protected turns fill it, shallow folds would not keep it."""
        limits, staying = self.limits, self.limits.staying
        if limits.firm and staying + limits.worthwhile < limits.budget:
            return self.worthwhile
        if self.size > limits.pressure - limits.margin:
            return self.saving >= limits.worthwhile_at_the_wall
        return self.worthwhile and self.saving >= min(staying - limits.static, _DEEP)

    def is_open(self, rent_paid: float) -> bool:
        limits = self.limits
        if self.size > limits.budget - limits.margin and self.relieves:
            return True
        due = self.saving >= limits.growth_step if limits.growth_step else not self.young and rent_paid >= self.price
        return due and self.worthwhile

    def opens_soon(self, rent_paid: float) -> bool:
        """By the time that a summary asked for now has come."""
        soon = replace(self, saving=self.saving + self.soon_foldable)
        return soon.is_open(rent_paid + _SUMMARY_CALLS * soon.rent)


def prospect(history: History, view: View, limits: Limits, size: int) -> Prospect:
    recent = recent_start(history, view, limits)
    turns = view.shown(recent)[1:]
    old = sum(view.turn_bytes(history, turn) for turn in turns)
    leaving = range(recent, recent_start(history, view, limits, _SUMMARY_CALLS))
    soon = sum(view.turn_bytes(history, turn) for turn in leaving)
    if limits.to_tokens(old + soon) >= limits.worthwhile:
        old -= _staying(history, view, limits, turns, recent)
    saving = min(max(limits.to_tokens(old * _REMOVED), 0), size)
    return Prospect(
        replace(limits, staying=size - saving),
        size,
        saving,
        soon_foldable=limits.to_tokens(soon * _REMOVED),
        head=limits.to_tokens(view.head_bytes),
        mid_turn=not history[len(history) - 1].of(Kind.SAID),
        young=not view.folds and size < SHORT_CONVERSATION,
    )


def _staying(history: History, view: View, limits: Limits, turns: list[int], recent: int) -> int:
    lasting = retention.turns(history, view.shown(len(history)), limits)
    files = working_set.survey(history, view, recent, limits).staying
    said = (part.nbytes for turn in turns if turn >= view.cut for part in history[turn].typed)
    return (
        sum(len(snapshot.text) for snapshot in files if snapshot.turn)
        + sum(nbytes for nbytes in said if nbytes < _LONG_MESSAGE)
        + sum(retention.nbytes(history[turn], refs) for turn, refs in lasting.items() if turn < recent)
    )
