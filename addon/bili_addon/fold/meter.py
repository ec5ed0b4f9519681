"""Running figures of one line of conversation. The provider's last report is the anchor of every estimate."""

from dataclasses import dataclass, replace

MODEST_OUTPUT_LIMIT = 8192  # tokens that any model may be asked for
_PRIOR_TOKENS = 4000  # how much evidence the starting ratio is worth
_MEMORY = 0.98
_LEAST_RATIO, _MOST_RATIO = 1.0, 6.0


@dataclass(frozen=True)
class Meter:
    turns: int = 0  # in the last request
    model: str = ""
    at: float = 0
    sent_weight: int = 0
    sent_tokens: int = 0
    measured: bool = False  # whether the provider reported `sent_tokens`
    grown_weight: int = 0
    grown_tokens: int = 0
    uncached: int = 0  # consecutive calls that read nothing from the cache
    output_limit: int = 0  # the largest that the client has asked for
    fixed_digest: int = 0  # of the system prompt and tools

    rent: int = 0  # paid since the last fold on what a fold would remove
    asked: str = ""  # names the summary request whose answer is awaited
    failures: int = 0
    quiet_until: int = 0  # the turn before which no summary is asked for
    checkpoint_at: int = 0
    rules_at: int = 0
    recalled: tuple[str, ...] = ()
    follows: str = ""  # the key, in hex, of the stored turn that this history is hung under
    recall_from: int = 0  # the first ref that is surely this line's own, if earlier ones may be another's

    unbilled_fold: tuple[str, int, int] | None = None  # step, size before and after; until a call is answered
    raw_weight: int = 0  # of the client's whole history
    alone: int = 0  # the context that the client would have had without us

    def bytes_per_token(self, prior: float) -> float:
        ratio = (self.grown_weight + prior * _PRIOR_TOKENS) / (self.grown_tokens + _PRIOR_TOKENS)
        return min(max(ratio, _LEAST_RATIO), _MOST_RATIO)

    def estimate(self, weight: int, bytes_per_token: float) -> int:
        if not self.measured:
            return int(weight / bytes_per_token)
        if weight < self.sent_weight:
            return self.sent_tokens * weight // self.sent_weight
        return self.sent_tokens + int((weight - self.sent_weight) / bytes_per_token)

    def after_report(self, weight: int, tokens: int, measured: bool) -> "Meter":
        # Some servers silently drop what does not fit, and report only the rest.
        measured = measured and tokens * _MOST_RATIO >= weight
        meter = replace(self, sent_weight=weight, sent_tokens=tokens, measured=measured)
        if measured and self.measured and weight > self.sent_weight and tokens > self.sent_tokens:
            return replace(
                meter,
                grown_weight=int(self.grown_weight * _MEMORY) + weight - self.sent_weight,
                grown_tokens=int(self.grown_tokens * _MEMORY) + tokens - self.sent_tokens,
            )
        return meter

    def for_model(self, model: str) -> "Meter":
        """Another model counts differently."""
        if model == self.model:
            return self
        meter = replace(self, model=model, output_limit=min(self.output_limit, MODEST_OUTPUT_LIMIT))
        return replace(meter, measured=False, grown_weight=0, grown_tokens=0, uncached=0)
