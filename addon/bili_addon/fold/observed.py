"""The parts of a meter that come from watching the provider's bills."""

from dataclasses import dataclass, replace

_NO_CACHE_AFTER = 4  # calls in a row that read nothing
_PRIOR_HITS = 4  # the calls' worth of trust that a cache starts with, so that one early miss says little
_MEMORY = 0.95  # the share of earlier evidence that each call keeps


@dataclass(frozen=True)
class CacheRecord:
    """What is known of the provider's prompt cache for this conversation."""

    at: float = 0  # when the last request that used it began
    uncached: int = 0  # calls in a row that read nothing from the cache
    fixed_digest: int = 0  # of the system prompt and tools
    chances: float = 0  # recent calls that should have hit the cache
    misses: float = 0  # of those; a partial miss counts in part

    @property
    def hit_rate(self) -> float:
        """The share of resent tokens that the provider reads from its cache, apart from folds and long pauses."""
        if self.uncached >= _NO_CACHE_AFTER:
            return 0
        return 1 - self.misses / (self.chances + _PRIOR_HITS)

    def after_chance(self, missed_share: float, read_nothing: bool) -> "CacheRecord":
        """The record after a call that should have hit the cache."""
        return replace(
            self,
            uncached=self.uncached + 1 if read_nothing else 0,
            chances=round(self.chances * _MEMORY + 1, 3),
            misses=round(self.misses * _MEMORY + missed_share, 3),
        )

    def for_another_model(self) -> "CacheRecord":
        """The record without its hit rate."""
        return CacheRecord(self.at, fixed_digest=self.fixed_digest)


@dataclass(frozen=True)
class Baseline:
    """The same conversation without bili, against which savings are reckoned. Costs are in uncached input tokens."""

    raw_bytes: int = 0  # of the client's whole history
    alone: int = 0  # the tokens of context that the client would have had
    alone_cost: int = 0  # what the client would have paid so far, with its own compactions
    spent: int = 0  # what has been paid, with summary calls and hidden rounds
    ledger_row: int = 0  # the newest row of the ledger that `spent` takes in

    @property
    def balance(self) -> int:
        """What bili has saved this conversation so far. Below zero, it is a loss."""
        return self.alone_cost - self.spent
