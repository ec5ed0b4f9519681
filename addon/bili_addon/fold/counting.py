"""Estimating tokens from bytes.

The provider's last usage report is the anchor. Only what was added since is estimated, at a ratio that is learned from
those reports, so no tokenizer runs on the path of a call.
"""

from dataclasses import dataclass, replace

_PRIOR_TOKENS = 4000  # how much evidence the starting ratio is worth
_MEMORY = 0.98  # the share of earlier evidence that each report keeps
_LEAST_RATIO, _MOST_RATIO = 1.0, 6.0


@dataclass(frozen=True)
class TokenCount:
    sent_bytes: int = 0  # of the last request
    sent_tokens: int = 0
    measured: bool = False  # whether the provider reported `sent_tokens`
    grown_bytes: int = 0  # the growth between reports, from which the ratio is learned
    grown_tokens: int = 0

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

    def after_report(self, nbytes: int, tokens: int, measured: bool) -> "TokenCount":
        """The count with a new anchor: a request of `nbytes` held `tokens`."""
        # Some servers silently drop what does not fit, and report only the rest.
        measured = measured and tokens * _MOST_RATIO >= nbytes
        grown_bytes, grown_tokens = self.grown_bytes, self.grown_tokens
        if measured and self.measured and nbytes > self.sent_bytes and tokens > self.sent_tokens:
            grown_bytes = int(grown_bytes * _MEMORY) + nbytes - self.sent_bytes
            grown_tokens = int(grown_tokens * _MEMORY) + tokens - self.sent_tokens
        return TokenCount(nbytes, tokens, measured, grown_bytes, grown_tokens)

    def unverified(self) -> "TokenCount":
        """The last request's size, no longer trusted as an anchor."""
        return replace(self, measured=False, grown_bytes=0, grown_tokens=0)
