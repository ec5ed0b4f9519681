"""The growth gate is rent or buy: fold once the rent paid on foldable tokens would have paid for a fold.

That needs no forecast, leaves short conversations alone, and folds less often where cache reads are cheap.
"""

from dataclasses import dataclass, replace

from bili_addon.fold import standing, working_set
from bili_addon.fold.history import History, Kind
from bili_addon.fold.recent import recent_start
from bili_addon.fold.terms import Terms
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

    terms: Terms
    size: int
    saving: int
    soon_foldable: int  # leaves the recent zone while a summary is written
    head: int
    mid_turn: bool
    young: bool

    @property
    def rent(self) -> float:
        return self.terms.prices.read * self.saving

    @property
    def price(self) -> float:
        """In uncached tokens. All that stays behind the head is cached anew."""
        terms, prices = self.terms, self.terms.prices
        rewritten = max(0, self.size - self.saving - terms.static - self.head)
        summary = prices.read * self.size + _INSTRUCTION + prices.output * _CHECKPOINT
        reasoning = prices.output * _LOST_REASONING if terms.binds_thinking and self.mid_turn else 0
        return (prices.write - prices.read) * rewritten + summary + reasoning + _LIKELY_REREADS

    @property
    def worthwhile(self) -> bool:
        return self.saving >= self.terms.worthwhile

    @property
    def relieves(self) -> bool:
        """Whether the budget is a reason to fold. If protected turns fill it, shallow folds would not keep it."""
        terms, staying = self.terms, self.terms.staying
        if terms.firm and staying + terms.worthwhile < terms.budget:
            return self.worthwhile
        if self.size > terms.pressure - terms.margin:
            return self.saving >= terms.worthwhile_at_the_wall
        return self.worthwhile and self.saving >= min(staying - terms.static, _DEEP)

    def is_open(self, rent_paid: float) -> bool:
        terms = self.terms
        if self.size > terms.budget - terms.margin and self.relieves:
            return True
        due = self.saving >= terms.growth_step if terms.growth_step else not self.young and rent_paid >= self.price
        return due and self.worthwhile

    def opens_soon(self, rent_paid: float) -> bool:
        """By the time that a summary asked for now has come."""
        soon = replace(self, saving=self.saving + self.soon_foldable)
        return soon.is_open(rent_paid + _SUMMARY_CALLS * soon.rent)


def prospect(history: History, view: View, terms: Terms, size: int) -> Prospect:
    recent = recent_start(history, view, terms)
    turns = view.shown(recent)[1:]
    old = sum(view.turn_weight(history, turn) for turn in turns)
    leaving = range(recent, recent_start(history, view, terms, _SUMMARY_CALLS))
    soon = sum(view.turn_weight(history, turn) for turn in leaving)
    if terms.tokens(old + soon) >= terms.worthwhile:
        old -= _staying(history, view, terms, turns, recent)
    saving = min(max(terms.tokens(old * _REMOVED), 0), size)
    return Prospect(
        replace(terms, staying=size - saving),
        size,
        saving,
        soon_foldable=terms.tokens(soon * _REMOVED),
        head=terms.tokens(view.head_weight),
        mid_turn=not history[len(history) - 1].of(Kind.SAID),
        young=not view.folds and size < SHORT_CONVERSATION,
    )


def _staying(history: History, view: View, terms: Terms, turns: list[int], recent: int) -> int:
    lasting = standing.turns(history, view.shown(len(history)), terms)
    files = working_set.survey(history, view, recent, terms).staying
    said = (part.weight for turn in turns if turn >= view.cut for part in history[turn].typed)
    return (
        sum(len(holding.text) for holding in files if holding.turn)
        + sum(weight for weight in said if weight < _LONG_MESSAGE)
        + sum(standing.weight(history[turn], refs) for turn, refs in lasting.items() if turn < recent)
    )
