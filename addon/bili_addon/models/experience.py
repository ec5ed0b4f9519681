"""What usage reports have shown of one model at one host. It is stored, and overrules what the tables say."""

from dataclasses import dataclass, replace

from bili_addon.models.providers import HOUR

_MOST_PAUSES = 16
_MISSES_TO_BELIEVE = 2  # any cache loses an entry now and then
_NEWEST_WEIGHT = 0.6  # of the last summary call, against those before it
_LEAST_YIELD = 0.25
_MOST_COMPACTIONS = 8
_SAME_POINT = 1.2  # compactions at sizes this close together have one threshold behind them
_TRUNCATION_SECONDS = 24 * HOUR  # after which a server may have been given a larger window


@dataclass(frozen=True)
class Experience:
    served_as: str = ""  # the model that replies name, where it is another than was asked for
    # Pauses between calls: the life that the cache was expected to have, the pause, and whether the cache lasted.
    pauses: tuple[tuple[int, int, bool], ...] = ()
    summary_read: float | None = None  # what a prompt token of a summary call cost, in uncached tokens
    summary_tokens: int | None = None  # that a summary call wrote, thinking included
    summary_yield: float = 1  # the share of paid summary calls that gave a summary
    compactions: tuple[tuple[str, int], ...] = ()  # by which client, and at what size of context
    truncates_above: int | None = None  # the server silently drops what a larger request holds
    truncated_at: float = 0

    def cache_seconds(self, expected: int) -> int:
        """The life of the cache, where the request and the provider's documents lead us to expect `expected`."""
        seen = [(pause, lasted) for life, pause, lasted in self.pauses if life == expected]
        longest_hit = max((pause for pause, lasted in seen if lasted), default=0)
        misses = sorted(pause for pause, lasted in seen if not lasted and pause > longest_hit)
        # Taking a live cache for dead pays for a rewrite, so a life that has proved too short is raised generously.
        life = max(2 * longest_hit, HOUR) if longest_hit > expected else expected
        if len(misses) >= _MISSES_TO_BELIEVE:
            return min(life, misses[_MISSES_TO_BELIEVE - 1] - 1)
        return life

    def after_pause(self, expected: int, pause: float, lasted: bool) -> "Experience":
        """With one more pause. Of pauses that say what was expected anyway, the oldest are forgotten first."""
        pauses = [*self.pauses, (expected, int(pause), lasted)]
        if len(pauses) > _MOST_PAUSES:
            unsurprising = (entry for entry in pauses[:-1] if entry[2] and entry[1] <= entry[0])
            pauses.remove(next(unsurprising, pauses[0]))
        return replace(self, pauses=tuple(pauses))

    def after_summary(self, read: float, tokens: int, delivered: bool) -> "Experience":
        """With one more summary call that the provider billed."""
        return replace(
            self,
            summary_read=_blend(self.summary_read, read),
            summary_tokens=round(_blend(self.summary_tokens, tokens)) if delivered else self.summary_tokens,
            summary_yield=max((self.summary_yield + delivered) / 2, _LEAST_YIELD),
        )

    def compaction_point(self, client: str) -> int | None:
        """Where this client compacts, if its last two compactions agree. One alone may have been the user's order."""
        sizes = [size for name, size in self.compactions if name == client][-2:]
        return min(sizes) if len(sizes) == 2 and max(sizes) <= min(sizes) * _SAME_POINT else None

    def after_compaction(self, client: str, size: int) -> "Experience":
        """With one more compaction of a client's own."""
        return replace(self, compactions=(*self.compactions, (client, size))[-_MOST_COMPACTIONS:])

    def after_going_on(self, client: str, size: int) -> "Experience":
        """Without this client's compactions, if it has now gone on from a much larger context. Otherwise the same."""
        point = self.compaction_point(client)
        if not point or size <= point * _SAME_POINT:
            return self
        return replace(self, compactions=tuple(entry for entry in self.compactions if entry[0] != client))

    def truncation_limit(self, now: float) -> int | None:
        """The largest request that the server takes whole, if it has lately been seen to cut larger ones."""
        return self.truncates_above if now - self.truncated_at < _TRUNCATION_SECONDS else None


def _blend(earlier: float | None, newest: float) -> float:
    return newest if earlier is None else earlier + _NEWEST_WEIGHT * (newest - earlier)
