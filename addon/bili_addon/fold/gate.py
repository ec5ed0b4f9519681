"""The gate: whether a fold has become worth its price.

It is a choice between renting and buying. Every call pays rent on the tokens that a fold would remove, at the price of
a cache read. Once the rent paid since the last fold would have bought a fold, it is time for one. That needs no
forecast, leaves short conversations alone, and folds less often where reads are cheap or summaries dear.

A summary covers all turns so far, and is applied when they have left the recent zone. So the gate counts them all.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import sqrt

from bili_addon.fold.history import History
from bili_addon.fold.limits import Limits
from bili_addon.fold.selection import Depth, select
from bili_addon.fold.units import NO_TOKENS, Bytes, Tokens
from bili_addon.fold.view import View

# Most conversations end below either of these, too soon for a fold to pay back.
SHORT_CONVERSATION, _SHORT_HISTORY = Tokens(40_000), Tokens(28_000)
_SUMMARY_SHARE = 0.06  # of the size of what it covers
_DEEP = Tokens(28_000)  # a deep fold halves the history in view, or frees this much

# Costs of a fold that no price list shows.
_INSTRUCTION, _CHECKPOINT = Tokens(900), Tokens(400)
_LIKELY_REREADS = Tokens(1500)  # in recorded conversations, one fold in five causes a re-read
_RISK_OF_ENDING = Tokens(12_000)  # before the first fold has paid back
_LOST_REASONING = Tokens(600)

# For the comparison with the client alone, from recorded conversations.
_LEAST_GROWTH = Tokens(1000)  # a call
_PAUSES = 0.02  # the share of calls that find the cache expired
_USUALLY_KEPT = 0.25  # of the room: the head, the desk and kept turns
_CLIENT_SUMMARY_SHARE = 0.04  # of the context
_CLEARLY_LESS = 0.96  # the comparison takes every summary to come on time, so a near tie goes to the client


@dataclass(frozen=True)
class Prospect:
    """What a fold of all the turns so far would do, estimated without making one."""

    limits: Limits
    size: Tokens  # of the request
    history: Tokens  # the turns and the desk: all that follows the head
    kept: Tokens  # of `history`
    recent: Tokens  # the recent zone
    ahead: Tokens  # what will be added until a summary asked for now has come, and its turns have left that zone
    mid_turn: bool = False  # the model is at work, so a fold may cost it its reasoning
    is_first: bool = False  # there has been no fold yet

    @cached_property
    def saving(self) -> Tokens:
        """By how much every later call would be smaller."""
        return Tokens(int(max(self.history - self.kept, NO_TOKENS) * (1 - _SUMMARY_SHARE)))

    @property
    def rent(self) -> float:
        """What this call pays, in uncached tokens, for what a fold would remove."""
        return self.limits.prices.read * self.saving

    @cached_property
    def summary_price(self) -> float:
        """The part of a summary call's price that does not grow with what it covers."""
        prices = self.limits.prices
        read = prices.read if prices.summary_read is None else prices.summary_read
        thinking = max((prices.summary_tokens or 0) - _SUMMARY_SHARE * self.saving, _CHECKPOINT)
        return read * self.size + _INSTRUCTION + prices.output * thinking

    @cached_property
    def price(self) -> float:
        """What a fold costs, in uncached tokens: the summary call, caching anew all that follows the head, re-reads."""
        limits, prices = self.limits, self.limits.prices
        caching = max(prices.write - prices.read, 0) * (self.kept + self.ahead)
        reasoning = prices.output * _LOST_REASONING if limits.binds_thinking and self.mid_turn else 0
        return self.summary_price + caching + reasoning + _LIKELY_REREADS + (_RISK_OF_ENDING if self.is_first else 0)

    @property
    def worthwhile(self) -> bool:
        return self.saving >= self.limits.worthwhile

    @property
    def is_deep(self) -> bool:
        """Whether a fold would bring lasting relief. Where protected turns fill the budget, it would not."""
        staying = self.size - self.saving - self.limits.static
        return self.worthwhile and self.saving >= min(staying, _DEEP)

    @property
    def is_short(self) -> bool:
        """Whether the conversation has never been folded, and is too short to be."""
        return self.is_first and (self.size < SHORT_CONVERSATION or self.size - self.limits.static < _SHORT_HISTORY)

    def keeping(self, nbytes: Bytes) -> "Prospect":
        """The prospect, given that a fold keeps so much."""
        return replace(self, kept=min(self.limits.to_tokens(nbytes), self.history))


def kept_bytes(history: History, view: View, limits: Limits) -> Bytes:
    """How much of the turns and the desk a fold of them all would keep."""
    return select(history, view, limits, len(history), Depth()).nbytes(history, limits)


def beats_the_client(limits: Limits, growth: Tokens) -> bool:
    """Whether folding costs less in the long run than leaving the client to compact, at so many tokens a call.

    Both make the history rise and fall like a saw. The client cuts deeper and later; we can choose when.
    """
    prices, growth = limits.prices, max(growth, _LEAST_GROWTH)
    read = prices.read + _PAUSES * max(prices.write - prices.read, 0)

    def cost_of_a_call(floor: float, rise: float, price: float) -> float:
        return read * (floor + rise / 2) + price * growth / max(rise, growth)

    compacts_at = limits.client_compacts_at or limits.window
    their_floor = compacts_at * _CLIENT_SUMMARY_SHARE
    their_price = read * compacts_at + (prices.write + prices.output * limits.static / compacts_at) * their_floor
    floor = min(limits.recent_tokens, limits.room // 3) + limits.room * _USUALLY_KEPT
    price = (prices.write - prices.read) * floor + read * limits.budget + _INSTRUCTION + prices.output * _CHECKPOINT
    rise = min(sqrt(2 * price * growth / read), limits.pressure - limits.static - floor)
    theirs = cost_of_a_call(their_floor, compacts_at - limits.static - their_floor, their_price)
    return cost_of_a_call(floor, rise, price) < _CLEARLY_LESS * theirs
