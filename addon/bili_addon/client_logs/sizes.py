"""How many tokens each turn of a logged session took, and so how many any view of it would take.

A log gives the size of each whole prompt. The growth from one to the next is the size of the turn that was added, with
all that the log does not show: reminders, hidden reasoning, the provider's framing.
"""

from bili_addon.accounting.caching import CACHE_GRAIN
from bili_addon.client_logs.logged import LoggedRequest
from bili_addon.client_logs.turns import Turns
from bili_addon.fold.history import Part, byte_size
from bili_addon.fold.view import View


class Sizes:
    """A history with the tokens of each turn. While nothing is folded, they add up to the logged prompt."""

    def __init__(self, first: LoggedRequest, parts: list[list[Part]]) -> None:
        self.history = Turns()
        self._ratio = first.model.usual_bytes_per_token
        self._tokens = [self._guess(self.history.add(each).nbytes) for each in parts]
        self.static: float = first.usage.prompt - sum(self._tokens)  # system prompt and tools
        if self.static < 0:
            self._shrink(0, -self.static)
            self.static = 0
        self._since_compaction = 0  # the first turn that the client still sent
        self._recalled: dict[int, int] = {}  # tokens that our tools added, by turn

    def add(self, request: LoggedRequest, previous: LoggedRequest) -> float:
        """Take in a request's new turns, and return their tokens."""
        start = len(self.history)
        guesses = [self._guess(self.history.add(step.parts).nbytes) for step in request.added]
        guessed, grown = sum(guesses), request.usage.prompt - previous.usage.prompt
        prefix_changed = request.usage.cached < previous.usage.prompt - CACHE_GRAIN
        tokens: float = grown
        if request.compaction:
            tokens, self._since_compaction = guessed, start
        elif grown < 0:  # the client or the provider has dropped old results or thinking
            tokens = guessed
            self.static -= self._shrink(self._since_compaction, guessed - grown)
        elif prefix_changed and grown > 2 * guessed + previous.usage.output + CACHE_GRAIN:  # new tools, say
            tokens = guessed
            self.static += grown - guessed
        self._tokens += [tokens * guess / guessed for guess in guesses]
        return tokens

    def add_recall(self, tokens: int) -> None:
        self._recalled[len(self.history) - 1] = tokens

    def of(self, view: View, turns: int | None = None) -> int:
        """The tokens of a request with this view of the first so many turns."""
        shown = sum(self._of_turn(view, index) for index in view.shown(turns or len(self.history)))
        return round(self.static + shown + self._of_texts([*view.head_texts(), *view.desk_texts()]))

    def unchanged_by_fold(self, before: View, after: View) -> int:
        """The leading tokens that a fold leaves as they were: up to the first summary that it rewrites."""
        same = []
        for old, new in zip(before.head_texts(), after.head_texts(), strict=False):
            if old != new:
                break
            same.append(old)
        opening_is_same = before.patch(0) == after.patch(0)
        return round(self.static + (self._of_turn(after, 0) + self._of_texts(same) if opening_is_same else 0))

    def _of_turn(self, view: View, index: int) -> float:
        tokens = self._tokens[index] + self._recalled.get(index, 0)
        if index not in view.patches and index >= view.bare:
            return tokens
        whole, shown = self.history[index].nbytes, view.turn_bytes(self.history, index)
        # Of the two ways to reckon an edit, take the one that saves less: what the log does not show may stay.
        return max(tokens + (shown - whole) / self._ratio, tokens * min(shown / max(whole, 1), 1))

    def _of_texts(self, texts: list[str]) -> float:
        return sum(map(byte_size, texts)) / self._ratio

    def _guess(self, nbytes: int) -> float:
        return max(nbytes / self._ratio, 1)

    def _shrink(self, start: int, tokens: float) -> float:
        """Take tokens evenly from the turns from `start` on. Returns what they could not give."""
        held = sum(self._tokens[start:])
        if taken := min(tokens, held):
            self._tokens[start:] = [each * (1 - taken / held) for each in self._tokens[start:]]
        return tokens - taken
