"""Estimating tokens from bytes.

The provider's last usage report is the anchor. Only what was added since is estimated, at a ratio that is learned from
those reports, so no tokenizer runs on the path of a call.

Some servers drop what does not fit their window, and say nothing. They report only what they kept, so the sign is a
report that stalls while the request grows.
"""

from dataclasses import dataclass, replace

_PRIOR_TOKENS = 4000  # how much evidence the starting ratio is worth
_MEMORY = 0.98  # the share of earlier evidence that each report keeps
_LEAST_RATIO, _MOST_RATIO = 1.0, 6.0

_STALLS_TO_BELIEVE = 2
_LEAST_GROWTH_BYTES = 200  # that must show in a report
_SMALLEST_WINDOW = 1000
_LEAST_KEPT = 0.4  # of its window, by a server that truncates: some keep half
_NEW_PEAK = 1.02  # a report this far above all earlier ones shows that there was still room


@dataclass(frozen=True)
class TokenCount:
    """The size of a conversation's last request, and what its reports have shown so far."""

    sent_bytes: int = 0
    sent_tokens: int = 0
    measured: bool = False  # whether `sent_tokens` rests on a report of the provider's
    grown_bytes: int = 0  # the growth between reports, from which the ratio is learned
    grown_tokens: int = 0
    peak_tokens: int = 0  # the largest report
    stalls: int = 0  # reports near that peak which did not grow with the request

    @property
    def truncated(self) -> bool:
        """Whether the server is cutting requests down to about `peak_tokens`."""
        return self.stalls >= _STALLS_TO_BELIEVE

    def bytes_per_token(self, prior: float) -> float:
        """The learned ratio, which starts at `prior`."""
        ratio = (self.grown_bytes + prior * _PRIOR_TOKENS) / (self.grown_tokens + _PRIOR_TOKENS)
        return min(max(ratio, _LEAST_RATIO), _MOST_RATIO)

    def estimate(self, nbytes: int, bytes_per_token: float) -> int:
        """The tokens in a request of this size."""
        if not self.measured:
            return int(nbytes / bytes_per_token)
        if nbytes < self.sent_bytes:
            return self.sent_tokens * nbytes // self.sent_bytes
        return self.sent_tokens + int((nbytes - self.sent_bytes) / bytes_per_token)

    def is_too_many(self, nbytes: int, tokens: int) -> bool:
        """Whether a report is more than any one request of this size holds, so that it must be a sum of several."""
        return self.measured and tokens > max(nbytes / _LEAST_RATIO, 2 * self.sent_tokens)

    def is_stall(self, nbytes: int, tokens: int, bytes_per_token: float) -> bool:
        """Whether the request has grown past the largest that was ever reported, and its report has not."""
        grew = nbytes - self.sent_bytes >= _LEAST_GROWTH_BYTES and nbytes / bytes_per_token > self.peak_tokens
        near_the_peak = tokens >= max(_LEAST_KEPT * self.peak_tokens, _SMALLEST_WINDOW)
        return grew and near_the_peak and tokens <= min(self.sent_tokens, self.peak_tokens)

    def after_report(self, nbytes: int, tokens: int, measured: bool, stalled: bool = False) -> "TokenCount":
        """The count with a new anchor: a request of `nbytes` held `tokens`."""
        peak = max(self.peak_tokens, tokens) if measured else self.peak_tokens
        starts_afresh = nbytes < self.sent_bytes or tokens > self.peak_tokens * _NEW_PEAK
        stalls = 0 if starts_afresh else self.stalls + stalled
        whole = tokens * _MOST_RATIO >= nbytes and stalls < _STALLS_TO_BELIEVE
        measured = measured and whole
        grown_bytes, grown_tokens = self.grown_bytes, self.grown_tokens
        if measured and self.measured and nbytes > self.sent_bytes and tokens > self.sent_tokens:
            grown_bytes = int(grown_bytes * _MEMORY) + nbytes - self.sent_bytes
            grown_tokens = int(grown_tokens * _MEMORY) + tokens - self.sent_tokens
        return TokenCount(nbytes, tokens, measured, grown_bytes, grown_tokens, peak, stalls)

    def after_estimate(self, nbytes: int, tokens: int) -> "TokenCount":
        """The count after a request whose size was not reported. It goes on from the same anchor."""
        return replace(self, sent_bytes=nbytes, sent_tokens=tokens)

    def unverified(self) -> "TokenCount":
        """The last request's size, no longer trusted as an anchor."""
        return TokenCount(self.sent_bytes, self.sent_tokens)
