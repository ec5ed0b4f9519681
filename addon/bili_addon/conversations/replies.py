"""The newest reply of each recent history, for requests that a history's hash does not place."""

from dataclasses import dataclass

from bili_addon.fold.actions import leaves
from bili_addon.fold.history import Kind, Part, Turn
from bili_addon.store.states import State
from bili_addon.wire.transcript import Span

_SHORTEST_BRIEF = 12  # characters
_MOST_WRAPPING = 3  # times the length of a brief, that a sub-agent's first message may have


@dataclass(frozen=True)
class Answered:
    state: State
    spans: list[Span]  # of the history that was answered
    calls: list[Part]  # that the reply made to the client's tools


class RecentReplies:
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._newest: dict[bytes, Answered] = {}  # by the state's salt, oldest first

    def note(self, state: State, spans: list[Span], reply: list[Part]) -> None:
        self._newest.pop(state.salt, None)
        self._newest[state.salt] = Answered(state, spans, [part for part in reply if part.kind is Kind.CALL])
        if len(self._newest) > self._capacity:
            del self._newest[next(iter(self._newest))]

    def newest_first(self) -> list[Answered]:
        return list(reversed(self._newest.values()))

    def delegating(self, opening: Turn) -> list[State]:
        """The states whose reply handed this first message to a tool, as an agent does to start a sub-agent."""
        said = " ".join(opening.dialect.own_words(part.text) for part in opening.of(Kind.SAID))
        return [
            answered.state
            for answered in self.newest_first()
            if any(_is_brief(leaf, said) for call in answered.calls for _, leaf in leaves(call.arguments))
        ]

    def awaits_a_tool(self, state: State) -> bool:
        """Whether the newest reply after this state called one of the client's tools."""
        answered = self._newest.get(state.salt)
        return bool(answered and answered.calls)


def _is_brief(argument: object, said: str) -> bool:
    if not isinstance(argument, str) or len(argument) < max(_SHORTEST_BRIEF, len(said) / _MOST_WRAPPING):
        return False
    return argument.strip() in said
