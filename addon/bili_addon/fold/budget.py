"""The budget's ledgers: where the tokens of a request go."""

from collections.abc import Mapping
from dataclasses import dataclass

from bili_addon.fold.history import History
from bili_addon.fold.limits import Limits
from bili_addon.fold.units import Bytes
from bili_addon.fold.view import View

_CROWDED = 0.5


@dataclass(frozen=True)
class Ledgers:
    """The parts of one request and of its limits, in tokens."""

    window: int
    budget: int
    static: int
    dynamic: int
    working: int
    reserve: int
    margin: int
    largest: tuple[tuple[str, int], ...] = ()  # of the static part, named only when it crowds the budget

    def rows(self) -> list[tuple[str, int, str]]:
        """Each ledger's name, size and meaning."""
        return [
            ("static", self.static, "system prompt, tools, task and rules; never folded"),
            ("dynamic", self.dynamic, "summaries, stubs and earlier results"),
            ("working", self.working, "the current turn"),
            ("free", self.budget - self.static - self.dynamic - self.working, "of the budget"),
            ("margin", self.margin, "with less than this free, a fold is started"),
            ("reserve", self.reserve, "of the window, kept for the reply"),
        ]

    def crowding(self) -> str:
        """A sentence that names the largest static parts, if they crowd the budget."""
        largest = ", ".join(f"{name} ({tokens:,})" for name, tokens in self.largest)
        return f"The static part crowds the budget. Largest: {largest}." if largest else ""

    def table(self) -> str:
        """The ledgers as text."""
        title = f"Budget {self.budget:,} tokens, in a window of {self.window:,}"
        rows = [f"{name:<8}{tokens:>9,}  {meaning}" for name, tokens, meaning in self.rows()]
        return "\n".join([title, *rows, self.crowding()]).strip()


def ledgers(history: History, view: View, limits: Limits, size: int, fixed: Mapping[str, int]) -> Ledgers:
    """The ledgers of a request of `size` tokens. `fixed` gives the bytes of each tool and system prompt."""
    static = min(limits.static, size)
    working = 0
    if len(history) > 1:
        working = min(limits.to_tokens(view.turn_bytes(history, len(history) - 1)), size - static)
    largest: list[tuple[str, int]] = []
    if static > _CROWDED * (limits.wanted_budget or limits.budget):
        opening = {f"opening {part.kind.value} text {n}": part.nbytes for n, part in enumerate(history[0].parts, 1)}
        largest = sorted({**fixed, **opening}.items(), key=lambda item: -item[1])[:5]
    named = tuple((name, limits.to_tokens(Bytes(nbytes))) for name, nbytes in largest)
    dynamic = size - static - working
    return Ledgers(limits.window, limits.budget, static, dynamic, working, limits.reserve, limits.margin, named)
