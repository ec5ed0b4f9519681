"""The requests that a client made, as far as its log shows them: when, how large, and what the cache held."""

from dataclasses import dataclass, replace
from functools import lru_cache

from bili_addon.accounting import pricing
from bili_addon.client_logs.turns import Step
from bili_addon.config import Config
from bili_addon.dialects.logs.records import Call, Compaction
from bili_addon.fold.history import Kind
from bili_addon.models.providers import HOUR
from bili_addon.models.registry import Model
from bili_addon.wire.base import Usage

_REPLY = (Kind.PROSE, Kind.THINKING, Kind.CALL)


@dataclass(frozen=True)
class LoggedRequest:
    id: str
    at: float  # when it began
    model: Model
    usage: Usage
    added: list[Step]  # the turns that it carried for the first time
    compaction: Compaction | None  # since the request before
    asked_cache_seconds: int | None
    output_is_estimated: bool

    @property
    def usd(self) -> float:
        return price(self.usage, self.model)

    @property
    def cache_seconds(self) -> int:
        return self.model.cache_seconds(self.asked_cache_seconds)


def price(usage: Usage, model: Model) -> float:
    """In dollars, at the model's list prices."""
    return pricing.cost(usage, model.rates(usage.prompt))


def usage_of(call: Call) -> Usage:
    return Usage(**call.tokens._asdict())


class Catalogue:
    """The models that logs name, as the proxy would know them under the user's settings."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._named = lru_cache(maxsize=None)(self._from_tables)

    def model_of(self, call: Call) -> Model:
        return self._named(call.model, call.provider)

    def _from_tables(self, name: str, host: str) -> Model:
        url = f"https://{host}/" if host else ""
        return Model.from_tables(name, url, self._config.compress_for(url, True, name))


def requests_of(steps: list[Step], catalogue: Catalogue) -> list[LoggedRequest]:
    """One request for each reply whose usage was logged."""
    requests: list[LoggedRequest] = []
    sent, asked_cache_seconds = 0, None
    for index, step in enumerate(steps):
        if not step.call or not usage_of(step.call).prompt:
            continue
        model, usage, added = catalogue.model_of(step.call), usage_of(step.call), steps[sent:index]
        if usage.prompt > model.window:  # the account has a larger window than the table lists
            model = replace(model, window=2 * usage.prompt)
        if usage.written:
            asked_cache_seconds = HOUR if usage.written_for_an_hour else None
        if not step.call.output_is_final:
            nbytes = sum(part.nbytes for part in step.parts if part.kind in _REPLY)
            usage = replace(usage, output=max(usage.output, int(nbytes / model.usual_bytes_per_token)))
        compaction = next((each.compaction for each in reversed(added) if each.compaction), None)
        is_estimated = usage.output != step.call.tokens.output
        requests.append(
            LoggedRequest(
                step.call.id, added[-1].at, model, usage, added, compaction, asked_cache_seconds, is_estimated
            )
        )
        sent = index
    return requests
