"""The limits of one call, from the window, the prices and the user's settings."""

from dataclasses import dataclass
from functools import cached_property

DEFAULT_BUDGET_SHARE, LARGEST_DEFAULT_BUDGET = 0.3, 100_000
ROOM_TO_WORK = 24_000
MARGIN_SHARE = 0.1
_CROWDED_SHARE = 0.7  # of what is then left of the window


@dataclass(frozen=True)
class Prices:
    """In uncached input tokens."""

    read: float = 0.1
    write: float = 1.25
    output: float = 5.0
    summary_read: float | None = None  # what a prompt token of a summary call was seen to cost
    summary_tokens: int | None = None  # the output of recent summary calls, thinking included


@dataclass(frozen=True)
class Limits:
    """Sizes are in tokens."""

    window: int
    static: int = 0  # system prompt, tools, task and rules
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
    recent_tokens: int = 8000
    protected_tools: tuple[str, ...] = ()
    protected_latest_tools: tuple[str, ...] = ()
    tiers: bool = True

    @cached_property
    def pressure(self) -> int:
        """Where what must stay crowds the window, the line moves up, or every other call would be a fold."""
        usable, staying = self.window - self.reserve, max(self.static, self.staying)
        crowded = (
            staying + int((usable - staying) * _CROWDED_SHARE) if 2 * staying > usable * self.pressure_share else 0
        )
        return min(max(int(usable * self.pressure_share), crowded), self.emergency)

    @cached_property
    def emergency(self) -> int:
        return int((self.window - self.reserve) * self.emergency_share)

    @cached_property
    def budget(self) -> int:
        if self.wanted_budget:
            return min(max(self.wanted_budget, self.static + ROOM_TO_WORK // 6), self.pressure)
        default = min(int(self.window * DEFAULT_BUDGET_SHARE), LARGEST_DEFAULT_BUDGET, self.price_step or self.window)
        return min(max(default, self.static + ROOM_TO_WORK), self.pressure)

    @property
    def room(self) -> int:
        """What the budget leaves for history."""
        return max(self.budget - self.static, 1)

    @property
    def margin(self) -> int:
        """A summary is asked for this far below the budget, so that it arrives in time."""
        return int(self.room * MARGIN_SHARE)

    @property
    def worthwhile(self) -> int:
        """The least that a fold must remove."""
        return min(self.room // 6, 6000)

    @property
    def worthwhile_at_the_wall(self) -> int:
        """In a crowded window, folds that remove less would come with every call. Better one deep emergency."""
        return min((self.window - self.reserve - self.static) // 4, 12_000)

    @property
    def firm(self) -> bool:
        """Whether the user chose a budget that the window does not already impose."""
        return bool(self.wanted_budget) and self.budget < self.pressure

    def to_tokens(self, nbytes: float) -> int:
        return int(nbytes / self.bytes_per_token)

    def to_bytes(self, tokens: float) -> int:
        return int(tokens * self.bytes_per_token)
