"""A model of a client without bili: its context grows until it compacts, and the provider caches what it resends."""

from dataclasses import dataclass, replace

from bili_addon.wire.base import Usage

_SUMMARY_TOKENS = 4000  # that a client's own compaction writes, unless its context is small
_LARGEST_SUMMARY_SHARE = 0.12  # of the context that it replaces


@dataclass(frozen=True)
class OwnCompaction:
    """How a client shortens its own history: above `threshold` tokens, it replaces it with a summary."""

    threshold: int
    static: int  # the tokens that stay: system prompt and tools

    @property
    def summary_tokens(self) -> int:
        return min(_SUMMARY_TOKENS, int(self.threshold * _LARGEST_SUMMARY_SHARE))

    @property
    def context_after(self) -> int:
        return self.static + self.summary_tokens

    def is_due(self, context: int) -> bool:
        """Whether a client that was last told of this context compacts before its next call."""
        return context > max(self.threshold, self.context_after)


@dataclass
class PromptCache:
    """A provider's cache of one conversation. An entry lives for `seconds` from the start of its last request."""

    seconds: float
    long_lived: bool = False  # writes are billed as the kind that lasts an hour
    shared: int = 0  # leading tokens that other sessions keep in the cache
    _last_at: float | None = None
    _held: int = 0

    def send(self, at: float, prompt: int, unchanged: int, output: int = 0) -> Usage:
        """The usage of a request that begins at `at`, and whose first `unchanged` tokens equal the previous one's."""
        alive = self._last_at is not None and at - self._last_at <= self.seconds
        own = min(unchanged, self._held) if alive else 0
        cached = min(max(own, self.shared), prompt)
        self._last_at, self._held = at, prompt
        written = prompt - cached
        return Usage(0, cached, written, output, written if self.long_lived else 0)


class ClientAlone:
    """One conversation of a client that sends its whole history with every call."""

    def __init__(self, cache: PromptCache, compacts_at: int, static: int) -> None:
        self._cache = cache
        self._compaction = OwnCompaction(compacts_at, static)
        self.context = 0  # tokens in the last call

    def call(self, at: float, grown: int, output: int = 0) -> list[Usage]:
        """The requests for a call that adds `grown` tokens: a compaction if one is due, and then the call itself.

        The first call's growth includes the static part.
        """
        requests, unchanged = [], self.context
        if self._compaction.is_due(self.context):
            requests.append(self._cache.send(at, self.context, unchanged, self._compaction.summary_tokens))
            self.context, unchanged = self._compaction.context_after, self._compaction.static
        self.context = max(self.context + grown, 1)
        return [*requests, self._cache.send(at, self.context, unchanged, output)]


def billed_like(usage: Usage, prompt: int, cached: int) -> Usage:
    """A request of another size, whose uncached tokens are written to the cache if those of `usage` were."""
    cached = min(max(cached, 0), prompt)
    uncached = prompt - cached
    written = max(uncached - usage.fresh, 0) if usage.written else 0
    long_lived = written * min(usage.written_for_an_hour, usage.written) // max(usage.written, 1)
    return replace(usage, fresh=uncached - written, cached=cached, written=written, written_for_an_hour=long_lived)
