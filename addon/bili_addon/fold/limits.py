"""The limits of one call, from the window, the prices and the user's settings.

    static <= budget <= pressure <= emergency <= window - reserve

The **room** is what the budget leaves for history. Each kind of text that a fold keeps has a share of it.
"""

from dataclasses import dataclass
from functools import cached_property

from bili_addon.fold.units import Bytes, Tokens

DEFAULT_BUDGET_SHARE, LARGEST_DEFAULT_BUDGET = 0.3, 100_000
ROOM_TO_WORK, _LEAST_ROOM = 24_000, 4000  # above the static part, by default and in a budget that the user chose
MARGIN_SHARE = 0.1  # of the room
_ROOM_AFTER_THE_CLIENT, _SMALL_WINDOW = 4000, 64_000
_CROWDED_SHARE = 0.7  # of what the window has beyond all that must stay


@dataclass(frozen=True)
class Prices:
    """What a token costs, in uncached input tokens."""

    read: float = 0.1
    write: float = 1.25
    output: float = 5.0
    summary_read: float | None = None  # what a prompt token of a summary call was seen to cost
    summary_tokens: int | None = None  # the output of recent summary calls, thinking included


@dataclass(frozen=True)
class Limits:
    """Sizes are in tokens."""

    window: int
    static: int = 0  # system prompt, tools and the opening
    staying: int = 0  # what no fold would remove now, once that is known
    reserve: int = 0  # for the reply
    wanted_budget: int | None = None
    price_step: int | None = None  # the context size above which every token costs more
    client_compacts_at: int | None = None  # the context size at which the client alone would compact
    prices: Prices = Prices()
    bytes_per_token: float = 2.8
    binds_thinking: bool = False  # a fold voids the thinking that exists
    pairs_thinking: bool = False  # thinking is refused without the call or message that it led to
    pressure_share: float = 0.75
    emergency_share: float = 0.95
    growth_step: int | None = None
    recent_turns: int = 5
    recent_tokens: int = 3500
    protected_tools: tuple[str, ...] = ()
    protected_latest_tools: tuple[str, ...] = ()
    tiers: bool = True
    stands_aside: bool = False  # the client's own compaction is to come first

    @cached_property
    def pressure(self) -> Tokens:
        """The size above which we fold at any price: 75% of the window, or more when so much must stay that we would
        fold again at once."""
        usable, staying = self.window - self.reserve, max(self.static, self.staying)
        limit = int(usable * self.pressure_share)
        if 2 * staying > limit:
            limit = max(limit, staying + int((usable - staying) * _CROWDED_SHARE))
        if self.stands_aside:
            limit = int(min(self.emergency, usable)) - _ROOM_AFTER_THE_CLIENT // 4
        return min(Tokens(limit), self.emergency)

    @property
    def pressure_while_waiting(self) -> Tokens:
        """The same while a summary is being written: halfway on to the emergency."""
        return Tokens((int(self.pressure) + min(self.emergency, self.window - self.reserve)) // 2)

    @property
    def has_room_after_the_client(self) -> bool:
        """Whether we could still fold in time if the client did not compact where it is expected to."""
        if self.client_compacts_at is None or self.window < _SMALL_WINDOW:
            return False
        return self.client_compacts_at + _ROOM_AFTER_THE_CLIENT <= min(self.emergency, self.window - self.reserve)

    @cached_property
    def emergency(self) -> Tokens:
        """The size above which even the protected zones give way."""
        return Tokens(int((self.window - self.reserve) * self.emergency_share))

    @cached_property
    def budget(self) -> Tokens:
        """The size that we aim to stay below."""
        if self.wanted_budget:
            budget = max(self.wanted_budget, self.static + _LEAST_ROOM)
        else:
            usual = min(int(self.window * DEFAULT_BUDGET_SHARE), LARGEST_DEFAULT_BUDGET, self.price_step or self.window)
            budget = max(usual, self.static + ROOM_TO_WORK)
        return min(Tokens(budget), self.pressure)

    @property
    def room(self) -> Tokens:
        """What the budget leaves for history."""
        return Tokens(max(self.budget - Tokens(self.static), 1))

    @property
    def margin(self) -> Tokens:
        """A summary is asked for this far below a limit, so that it arrives in time."""
        return Tokens(int(self.room * MARGIN_SHARE))

    @property
    def worthwhile(self) -> Tokens:
        """The least that a fold must remove."""
        return min(self.room // 6, Tokens(6000))

    @property
    def worthwhile_under_pressure(self) -> Tokens:
        """The least that a fold must remove near the window's end, where smaller ones would come with every call."""
        return min(self.for_history(1 / 4), Tokens(12_000))

    @property
    def firm(self) -> bool:
        """Whether the user chose a budget that the window does not already impose."""
        return bool(self.wanted_budget) and self.budget < self.pressure

    def share(self, share: float) -> Bytes:
        """A share of the room."""
        return Bytes(int(self.room * share * self.bytes_per_token))

    def for_history(self, share: float) -> Tokens:
        """A share of what the window has for history."""
        return Tokens(int((self.window - self.reserve - self.static) * share))

    def to_tokens(self, nbytes: Bytes) -> Tokens:
        return Tokens(int(nbytes / self.bytes_per_token))

    def to_bytes(self, tokens: Tokens) -> Bytes:
        return Bytes(int(tokens * self.bytes_per_token))
