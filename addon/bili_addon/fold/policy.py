"""When to ask for a summary, when to fold, and how deep.

Theory of operation
-------------------
A fold changes the start of the request, so the provider must cache the rest anew. Folds are therefore rare and deep,
and between two of them the request only grows. One cycle goes like this:

1. Turns pile up, and each call pays rent on them (see `gate`).
2. When the rent would have bought a fold, or a limit is near, a summary of all turns so far is asked for. It is written
   in the background, and the agent works on.
3. The summary waits until the turns that it covers have left the recent zone. The fold then puts it in their place, so
   the view reads in order of time. However late a summary comes, it is used.

Nothing leaves the view without a summary, unless the user asks for that or a limit demands it. The limits are a budget
that the user chose, and the window. A pause is no reason either: a summary may be written before the cache dies, to be
applied while that costs nothing, and even then the current exchange stays.

Where the window is so crowded that this cycle would cost more than the client's own compaction, we stand aside.

Each call is decided by three tables, in this order. In the first and the last, the first row that applies wins.

    _FOLDS    whether to fold by choice
    _ladder   how much more to give up, if the request is still over a limit
    _ASKS     whether to ask for a summary
"""

from collections.abc import Callable
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from bili_addon.fold import emergency, gate, intake, summary
from bili_addon.fold.rewrite import rewrite
from bili_addon.fold.selection import Depth
from bili_addon.fold.situation import Fold, Plan, PlanInput, Step
from bili_addon.fold.summary import SummaryRequest
from bili_addon.fold.units import Bytes, Tokens, total
from bili_addon.fold.view import View

__all__ = ["Fold", "Plan", "PlanInput", "Step", "fit", "plan"]

_ROOM_TO_ASK = Tokens(1500)  # for the instruction and the shortest answer
_CHANCE_OF_RETURN = 0.5  # that a conversation which has gone idle is taken up again


def plan(given: PlanInput) -> Plan:
    """The view for a new turn of the conversation, and the summary to ask for after it."""
    now = intake.taken_in(given)
    choose = next(choose for applies, choose in _FOLDS if applies(now))
    chosen = _within_limits(now, choose(now))
    if chosen.fold:
        return _after_fold(now, chosen)
    return _with_ask(now if chosen.meter is now.meter else replace(now, meter=chosen.meter), chosen)


def fit(given: PlanInput, limit: int | None = None) -> Plan:
    """Fold only as far as the window demands: for retries and side requests, and with `limit` after an overflow."""
    limits, unchanged = given.limits, Plan(given.view, given.meter)
    if given.size(given.view) <= (limit or limits.emergency):
        return unchanged
    if not given.draft_fits:
        given = replace(given, draft=None)
    return _squeezed(given, Tokens(limit) if limit else limits.pressure) or unchanged


# Whether to fold by choice


def _fold_as_ordered(now: PlanInput) -> Plan:
    """Everything old goes at once. What no summary covers becomes stubs."""
    return _fold(now, Depth(_stubs_room(now)), Step.STUB, "a fold was ordered", least=1) or _no_fold(now)


def _fold_as_offered(now: PlanInput) -> Plan:
    return _fold(now, Depth(), Step.SUMMARY, "the summary was asked to be applied at once") or _no_fold(now)


def _fold_while_cold(now: PlanInput) -> Plan:
    """Apply the summary while caching anew is free, but only up to the current exchange, which the model needs."""
    reason = "the cache had expired and a summary was ready"
    folded = _fold(now, Depth(), Step.SUMMARY, reason, now.limits.worthwhile, keep_from=now.exchange_start)
    return folded or _no_fold(now.scheduled(standby=True, rent=0))


def _fold_as_planned(now: PlanInput) -> Plan:
    return _fold(now, Depth(), Step.SUMMARY, "the summary's turns had left the recent zone") or _no_fold(now)


def _no_fold(now: PlanInput) -> Plan:
    return Plan(now.view, now.meter)


def _is_due(now: PlanInput) -> bool:
    return bool(now.draft and not now.schedule.standby and now.draft.through <= now.recent)


_FOLDS: tuple[tuple[Callable[[PlanInput], object], Callable[[PlanInput], Plan]], ...] = (
    (lambda now: now.ordered, _fold_as_ordered),
    (lambda now: now.draft and now.draft.requested, _fold_as_offered),
    (lambda now: now.draft and now.cold, _fold_while_cold),
    (_is_due, _fold_as_planned),
    (lambda now: True, _no_fold),
)


# Keeping within the limits


class _Rung(NamedTuple):
    limit: Tokens  # above which it is tried
    least: Tokens  # that it must remove, or every call would be a fold
    step: Step
    depth: Depth
    name: str  # of the limit


def _ladder(now: PlanInput) -> list[_Rung]:
    """The ways to get under a limit, the gentlest first."""
    limits, stubs = now.fold_limits, Depth(_stubs_room(now))
    # Stubs now and the summary a few calls later would pay for two folds.
    limit = limits.pressure_while_waiting if now.pending else limits.pressure
    pressure = _Rung(limit, limits.worthwhile_under_pressure, Step.STUB, stubs, "the window's pressure limit")
    first = _Rung(limits.budget, limits.worthwhile, Step.STUB, stubs, "your budget") if now.budget_binds else pressure
    rungs = [first._replace(depth=Depth())] if now.draft else []
    if now.draft and limits.price_step:
        rungs.insert(0, _Rung(Tokens(limits.price_step), limits.worthwhile, Step.SUMMARY, Depth(), "a price step"))
    return [*rungs, first, pressure._replace(step=Step.PRESSURE, depth=replace(stubs, working_set=False))]


def _stubs_room(now: PlanInput) -> Tokens:
    """The room for stubbed turns, which stay for a summary to cover. It is small where none is to be had."""
    limits = now.limits
    if now.schedule.failures > 1:
        return limits.room // 5
    return limits.room // 2 if limits.firm else (limits.pressure - Tokens(limits.static)) // 2


def _within_limits(now: PlanInput, chosen: Plan) -> Plan:
    """The chosen plan, or a deeper one if it leaves the request over a limit."""
    size = now.prospect.size
    if size <= now.limits.budget:
        return chosen
    reached = chosen.fold.after if chosen.fold else size
    for rung in _ladder(now):
        if reached > rung.limit:
            least = size - reached + 1 if chosen.fold else rung.least
            deeper = _fold(now, rung.depth, rung.step, f"that was over {rung.name} of {rung.limit:,}", least)
            if deeper and deeper.fold:
                chosen, reached = deeper, deeper.fold.after
    if reached > now.limits.emergency:
        chosen = _squeezed(now, now.limits.pressure) or chosen
    loses_turns = chosen.view.covered > now.view.covered
    return replace(chosen, wait=now.pending and size > now.fold_limits.pressure and loses_turns)


def _fold(
    now: PlanInput, depth: Depth, step: Step, why: str, least: int | None = None, keep_from: int | None = None
) -> Plan | None:
    """The plan with a fold of this depth, unless that removes fewer than `least` tokens."""
    view = rewrite(now.history, now.start.view, now.limits, depth, keep_from)
    if least is not None and now.size(now.view) - now.size(view) < least:
        return None
    return _folded(now, view, Step.SUMMARY if now.draft else step, why)


def _squeezed(now: PlanInput, limit: Tokens) -> Plan | None:
    view = emergency.squeeze(now.history, now.start.view, now.limits, now.size, limit)
    if now.size(view) >= now.size(now.view):
        return None
    return _folded(now, view, Step.EMERGENCY, "the request would not have fitted the window")


def _folded(now: PlanInput, view: View, step: Step, why: str) -> Plan:
    before, after = now.size(now.view), now.size(view)
    # Turns that came while a slow summary was written have been paying rent, on average for half of their calls.
    waited = range(view.cut, max(now.recent, view.cut))
    tokens = now.limits.to_tokens(total(view.turn_bytes(now.history, turn) for turn in waited))
    rent = round(now.limits.prices.read * tokens * len(waited) / 2)
    schedule = replace(now.schedule, rent=rent, owed=not now.draft, kept_bytes=view.kept_bytes(now.history))
    if now.draft:
        schedule = replace(schedule, asked="", failures=0, standby=False)
    meter = replace(now.meter, summaries=schedule, unbilled_fold=(step.value, before, after))
    reason = f"Folded from {before:,} to {after:,} tokens: {why}."
    return Plan(view, meter, Fold(step, before, after, now.start.blocks), reason=reason)


# Whether to ask for a summary


class _Answer(Enum):
    ASK = auto()
    NOT_YET = auto()  # but a checkpoint, or a summary for a pause, may be asked for
    CANNOT = auto()


class _Row(NamedTuple):
    applies: Callable[[PlanInput], object]
    answer: _Answer
    reason: str  # a format, in which `s` is the schedule, `p` the prospect and `l` the limits


def _nears_a_limit(now: PlanInput) -> bool:
    """Whether the request will have passed a limit by the time that a summary asked for now can be applied."""
    limits, saving = now.fold_limits, now.prospect.saving
    size = now.prospect.size + now.prospect.ahead + limits.margin
    if size > limits.budget and now.budget_binds:
        return True
    if limits.price_step and now.prospect.size <= limits.price_step < size and now.prospect.is_deep:
        return True
    return size > limits.pressure and saving >= limits.worthwhile_under_pressure


def _client_let_it_pass(now: PlanInput) -> bool:
    """Whether the client has gone on past its compaction point. The first call beyond may be the compaction itself."""
    newest = range(max(now.turns - 2, now.view.cut), now.turns)
    added = now.limits.to_tokens(total(now.view.turn_bytes(now.history, turn) for turn in newest))
    return now.prospect.size - added > (now.limits.client_compacts_at or 0)


_ASKS = (
    _Row(lambda now: now.pending, _Answer.CANNOT, "A summary is being written."),
    _Row(
        lambda now: now.draft and not now.schedule.standby,
        _Answer.CANNOT,
        "A summary is ready. It will be applied when its steps have left the {l.recent_turns} or so newest.",
    ),
    _Row(
        lambda now: now.turns < now.schedule.quiet_until and not now.schedule.failures,
        _Answer.CANNOT,
        "The client keeps changing its history, so no summary is asked for before turn {s.quiet_until}.",
    ),
    _Row(
        lambda now: now.turns < now.schedule.quiet_until,
        _Answer.CANNOT,
        "The model gave no summary ({s.failures} times in a row); it is asked again at turn {s.quiet_until}. Without "
        "one, only the window's pressure limit of {l.pressure:,} tokens or a budget of yours causes a fold.",
    ),
    _Row(
        lambda now: (
            not now.history[now.turns - 1].accepts_text or now.prospect.size + _ROOM_TO_ASK >= now.limits.window
        ),
        _Answer.CANNOT,
        "This request cannot take a request for a summary.",
    ),
    _Row(
        lambda now: now.schedule.owed and not now.draft and not now.schedule.failures,
        _Answer.ASK,
        "Asking for a summary of the steps that became stubs.",
    ),
    _Row(
        lambda now: not now.prospect.worthwhile,
        _Answer.NOT_YET,
        "A fold would remove only {p.saving:,} of {p.size:,} tokens, and must remove {l.worthwhile:,}.",
    ),
    _Row(
        lambda now: not now.draft and now.uncovered < now.limits.worthwhile,
        _Answer.NOT_YET,
        "At {p.size:,} tokens, too little is new since the last summary to ask for another.",
    ),
    _Row(lambda now: now.ordered, _Answer.ASK, "Asking for a summary, since a fold was ordered."),
    _Row(
        lambda now: now.limits.stands_aside and not _client_let_it_pass(now),
        _Answer.CANNOT,
        "In a window of {l.window:,} with {l.static:,} tokens fixed, folding would cost more than the client's own "
        "compaction at about {l.client_compacts_at:,}. bili leaves it to the client, and folds only if it does not.",
    ),
    _Row(_nears_a_limit, _Answer.ASK, "Asking for a summary: at {p.size:,} tokens, a limit is near."),
    _Row(
        lambda now: now.limits.growth_step and now.prospect.saving >= now.limits.growth_step,
        _Answer.ASK,
        "Asking for a summary: the {p.saving:,} tokens that a fold removes have passed the growth step.",
    ),
    _Row(
        lambda now: now.limits.growth_step,
        _Answer.NOT_YET,
        "Price decides nothing here, and {p.size:,} tokens reach neither a growth step nor the budget of {l.budget:,}.",
    ),
    _Row(
        lambda now: now.prospect.is_short,
        _Answer.NOT_YET,
        "At {p.size:,} tokens, {l.static:,} of them fixed, the conversation is too short for a fold to pay back.",
    ),
    _Row(
        lambda now: now.schedule.rent >= now.prospect.price,
        _Answer.ASK,
        "Asking for a summary: resending {p.saving:,} old tokens has cost {s.rent:,}; a fold costs {p.price:,.0f}.",
    ),
    _Row(
        lambda now: True,
        _Answer.NOT_YET,
        "A fold does not pay yet. It would remove {p.saving:,} of {p.size:,} tokens and cost {p.price:,.0f}; resending "
        "them has cost {s.rent:,} so far, and {p.rent:,.0f} more with each call (in uncached tokens).",
    ),
)


def _with_ask(now: PlanInput, chosen: Plan) -> Plan:
    """The plan of a call with no fold, with the reason for that and any request for a summary."""
    row = next(row for row in _ASKS if row.applies(now))
    if row.answer is _Answer.ASK:  # by a cheap estimate, so confirm it with the exact one
        now = _with_kept_measured(now)
        row = next(row for row in _ASKS if row.applies(now))
    reason = row.reason.format(s=now.schedule, p=now.prospect, l=now.fold_limits)
    chosen = replace(chosen, meter=now.meter, reason=reason)
    if row.answer is _Answer.ASK:
        ask, schedule = _offer(now, now.turns), now.schedule
        asked = now.scheduled(standby=False, owed=schedule.owed and bool(ask), lag=schedule.lag // 2)
        return replace(chosen, meter=asked.meter, ask=ask)
    if row.answer is _Answer.CANNOT or now.draft:
        return chosen
    if 0 < now.checkpoint_every <= now.turns - now.schedule.checkpoint_at:
        return replace(chosen, ask=summary.checkpoint_only(now.view, now.turns, now.limits))
    return replace(chosen, idle_ask=_offer(now, now.turns)) if _pays_after_a_pause(now) else chosen


def _with_kept_measured(now: PlanInput) -> PlanInput:
    """Work out what a fold would really keep, which is too slow for every call, and correct the rent to match."""
    nbytes: Bytes = gate.kept_bytes(now.history, now.view, now.limits)
    rent = now.schedule.rent * now.prospect.keeping(nbytes).saving // max(now.prospect.saving, 1)
    return now.scheduled(kept_bytes=nbytes, rent=rent)


def _pays_after_a_pause(now: PlanInput) -> bool:
    """Whether a summary is worth its price for what it would spare from being cached anew after a pause."""
    prospect, prices = now.prospect, now.limits.prices
    if now.limits.growth_step or not prospect.worthwhile or prospect.is_short:
        return False
    spared = min(now.before_exchange, prospect.saving)
    return spared * (prices.write - prices.read) * _CHANCE_OF_RETURN > prospect.summary_price


def _after_fold(now: PlanInput, chosen: Plan) -> Plan:
    """The plan of a fold, with a request for a summary of what has just become stubs.

    It is made on the previous request, which is in the cache and still holds the originals.
    """
    earlier = now.meter.turns
    cannot = now.pending or now.draft or now.cold or now.turns < now.schedule.quiet_until
    if cannot or earlier <= chosen.view.covered or not now.history[earlier - 1].accepts_text:
        return chosen
    schedule = replace(chosen.meter.summaries, standby=not now.ordered)
    return replace(chosen, meter=replace(chosen.meter, summaries=schedule), ask=_offer(now, earlier))


def _offer(now: PlanInput, turns: int) -> SummaryRequest | None:
    """A request for a summary that adds to the one on standby, if enough is left to cover."""
    request = summary.offer(now.history, now.view, turns, now.limits, now.draft, now.ordered)
    return request if now.limits.to_tokens(request.nbytes) >= now.limits.worthwhile else None
