"""The parts of a meter that come from watching the provider's bills."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CacheRecord:
    """What is known of the provider's prompt cache for this conversation."""

    at: float = 0  # when the last call began
    uncached: int = 0  # calls in a row that read nothing from the cache
    fixed_digest: int = 0  # of the system prompt and tools


@dataclass(frozen=True)
class Baseline:
    """The same conversation without bili, against which savings are reckoned."""

    raw_bytes: int = 0  # of the client's whole history
    alone: int = 0  # the tokens of context that the client would have had
