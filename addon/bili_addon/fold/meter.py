"""The running figures of one conversation, which are stored with each state. Each concern has a part of its own."""

from dataclasses import dataclass, replace

from bili_addon.fold.counting import TokenCount
from bili_addon.fold.observed import Baseline, CacheRecord

MODEST_OUTPUT_LIMIT = 8192  # tokens that any model may be asked for


@dataclass(frozen=True)
class SummarySchedule:
    """What decides when the next summary is asked for."""

    rent: int = 0  # tokens paid since the last fold on what a fold would remove
    asked: str = ""  # names the summary job whose answer is awaited
    idle_job: str = ""  # names the job that starts only if the conversation goes idle; no answer is no failure
    failures: int = 0  # requests in a row that the model did not answer with a summary
    quiet_until: int = 0  # the turn before which no summary is asked for
    checkpoint_at: int = 0  # the turn at which a summary or a checkpoint was last asked for
    standby: bool = False  # the summary is no reason to fold; it waits for a cold cache, a limit or the gate
    owed: bool = False  # the last fold was made with no summary
    lag: int = 0  # calls that recent summaries took to come
    kept_bytes: int = 0  # what a fold would keep of the turns and the desk, when that was last worked out


@dataclass(frozen=True)
class NoticeRecord:
    """What the model has been told, so that it is not told too often."""

    rules_at: int = 0  # the turn at which the rules were last stated
    recalled: tuple[str, ...] = ()  # names that were recalled unasked
    recall_from: int = 0  # the first ref that is surely this conversation's own, if earlier ones may be another's


@dataclass(frozen=True)
class FallbackRecord:
    """What worked when the provider refused a request that we had changed."""

    form: str = ""  # the simpler form that it accepted
    refusals: int = 0  # calls that needed one since a fold was last accepted
    paused_until: int = 0  # the turn before which nothing new is tried
    keeps_thinking: bool = False  # the provider wants all thinking back, whatever the model's name suggests
    plain: bool = False  # it refuses dormant tools, or what the newest layout adds


@dataclass(frozen=True)
class Meter:
    """What is known of a conversation beyond its view."""

    turns: int = 0  # in the last request
    model: str = ""
    output_limit: int = 0  # the largest that the client has asked for
    follows: str = ""  # the key, in hex, of the stored turn that this history is hung under
    unbilled_fold: tuple[str, int, int] | None = None  # step, tokens before and after; until a call is answered
    calendar: tuple[tuple[int, str], ...] = ()  # the first ref of each recent day, and its date
    count: TokenCount = TokenCount()
    cache: CacheRecord = CacheRecord()
    summaries: SummarySchedule = SummarySchedule()
    notices: NoticeRecord = NoticeRecord()
    baseline: Baseline = Baseline()
    fallback: FallbackRecord = FallbackRecord()

    def for_model(self, model: str) -> "Meter":
        """These figures without what was learned about another model, which counts and caches differently."""
        if model == self.model:
            return self
        return replace(
            self,
            model=model,
            output_limit=min(self.output_limit, MODEST_OUTPUT_LIMIT),
            count=self.count.unverified(),
            fallback=FallbackRecord(),
            cache=self.cache.for_another_model(),
        )
