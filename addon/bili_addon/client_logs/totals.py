"""Adding priced logs up, by session and in all. These records are what `bili estimate --json` prints."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import reduce
from statistics import median

from bili_addon.accounting.dormant_tools import IDLE_CALLS
from bili_addon.client_logs.estimate import Input, PricedCall, PricedLog

ABOUT_THE_SAME = 0.02  # the share of its cost by which a session must differ to count as gaining or losing


@dataclass
class Costs:
    sessions: int = 0
    calls: int = 0
    folds: int = 0
    logged_usd: float = 0
    bili_usd: float = 0
    saved_usd: float = 0  # negative for a loss
    saved_share: float = 0
    logged_input_tokens: int = 0
    bili_input_tokens: int = 0  # without summary calls and recalls


@dataclass
class SessionCosts:
    """A session with its sub-agents."""

    id: str
    client: str
    project: str
    title: str
    started_at: float
    costs: Costs


@dataclass
class ModelCheck:
    """How far the model of the client alone is from the logs. Each error is a share of the logged figure."""

    cache_reads_error: float
    cache_writes_error: float  # of all input that was not read from the cache
    input_usd_error: float
    median_session_error: float  # of the price of input, without its sign


@dataclass
class Estimate:
    total: Costs
    sessions: list[SessionCosts]  # the largest saving first
    gaining: int
    losing: int
    model_check: ModelCheck | None
    unpriced_calls: dict[str, int]  # by model; they are left out
    estimated_outputs: int  # calls whose output was logged before the reply had ended
    unreplayed_calls: int
    sessions_with_tool_definitions: int
    sessions_with_dormant_tools: int
    assumptions: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)


def add_up(priced: Iterable[PricedLog]) -> Estimate:
    """The estimate for these logs. A call that several of them hold counts for the first."""
    logs = list(priced)
    by_id = {log.id: log for log in logs}
    by_session: dict[str, list[PricedCall]] = {}
    counted: set[str] = set()
    unpriced: Counter[str] = Counter()
    dormant = _dormant_tokens(logs)
    for log in logs:
        new = [_with_dormant_tools(call, dormant[log.id]) for call in log.calls if call.id not in counted]
        counted.update(call.id for call in new)
        unpriced.update(call.model for call in new if not call.is_priced)
        if known := [call for call in new if call.is_priced]:
            by_session.setdefault(_root(log, by_id).id, []).extend(known)
    sessions = [_session(by_id[name], calls) for name, calls in by_session.items()]
    calls = [call for each in by_session.values() for call in each]
    return Estimate(
        total=_costs(len(sessions), calls),
        sessions=sorted(sessions, key=lambda session: -session.costs.saved_usd),
        gaining=sum(session.costs.saved_share > ABOUT_THE_SAME for session in sessions),
        losing=sum(session.costs.saved_share < -ABOUT_THE_SAME for session in sessions),
        model_check=_model_check(by_session.values()),
        unpriced_calls=dict(unpriced.most_common()),
        estimated_outputs=sum(call.output_is_estimated for call in calls),
        unreplayed_calls=sum(not call.is_replayed for call in calls),
        sessions_with_tool_definitions=sum(by_id[name].dormant_savings is not None for name in by_session),
        sessions_with_dormant_tools=sum(bool(dormant[name]) for name in by_session),
        skipped=[log.problem for log in logs if log.problem],
        damaged=[log.name for log in logs if log.is_damaged],
    )


def together(groups: list[Costs]) -> Costs:
    """The sum of several sessions' costs."""
    total = Costs(**{name: sum(vars(each)[name] for each in groups) for name in vars(Costs())})
    total.saved_share = _share(total.saved_usd, total.logged_usd)
    return total


def _dormant_tokens(logs: list[PricedLog]) -> dict[str, int]:
    """For each log, the tokens saved on tools that no log of its client calls. So none would ever have been woken."""
    called: dict[str, set[str]] = defaultdict(set)
    calls: dict[str, set[str]] = defaultdict(set)
    for log in logs:
        called[log.client] |= log.called
        calls[log.client].update(call.id for call in log.calls)
    saved = dict.fromkeys((log.id for log in logs), 0)
    for log in logs:
        if log.dormant_savings and len(calls[log.client]) >= IDLE_CALLS:
            saved[log.id] = sum(
                tokens for name, tokens in log.dormant_savings.items() if name not in called[log.client]
            )
    return saved


def _with_dormant_tools(call: PricedCall, tokens: int) -> PricedCall:
    if not (tokens and call.is_replayed):
        return call
    return replace(call, bili_usd=call.bili_usd - tokens * call.static_token_usd, bili_prompt=call.bili_prompt - tokens)


def _root(log: PricedLog, by_id: dict[str, PricedLog]) -> PricedLog:
    """The session that a sub-agent worked for, or else the log itself."""
    passed = {log.id}
    while log.parent in by_id and log.parent not in passed:
        log = by_id[log.parent]
        passed.add(log.id)
    return log


def _session(log: PricedLog, calls: list[PricedCall]) -> SessionCosts:
    return SessionCosts(log.id, log.client, log.project, log.title, log.started_at, _costs(1, calls))


def _costs(sessions: int, calls: list[PricedCall]) -> Costs:
    logged_usd, bili_usd = sum(call.logged_usd for call in calls), sum(call.bili_usd for call in calls)
    return Costs(
        sessions=sessions,
        calls=len(calls),
        folds=sum(call.folded for call in calls),
        logged_usd=logged_usd,
        bili_usd=bili_usd,
        saved_usd=logged_usd - bili_usd,
        saved_share=_share(logged_usd - bili_usd, logged_usd),
        logged_input_tokens=sum(call.logged_prompt for call in calls),
        bili_input_tokens=sum(call.bili_prompt for call in calls),
    )


def _model_check(sessions: Iterable[list[PricedCall]]) -> ModelCheck | None:
    """None if no log shows a read from the cache."""
    pairs = [
        (_sum(call.logged_input for call in calls), _sum(call.modelled_input for call in calls)) for calls in sessions
    ]
    logged, modelled = _sum(pair[0] for pair in pairs), _sum(pair[1] for pair in pairs)
    if not logged.reads:
        return None
    return ModelCheck(
        cache_reads_error=_share(modelled.reads - logged.reads, logged.reads),
        cache_writes_error=_share(modelled.writes - logged.writes, logged.writes),
        input_usd_error=_share(modelled.usd - logged.usd, logged.usd),
        median_session_error=median(abs(_share(model.usd - log.usd, log.usd)) for log, model in pairs),
    )


def _sum(inputs: Iterable[Input]) -> Input:
    return reduce(Input.plus, inputs, Input())


def _share(part: float, whole: float) -> float:
    return part / whole if whole else 0
