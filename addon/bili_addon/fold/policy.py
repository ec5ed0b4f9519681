"""The ladder: when to ask for a summary, when to fold, and how deep."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from bili_addon.fold import arrival, emergency, gate, steering, summary
from bili_addon.fold.gate import Prospect
from bili_addon.fold.history import History
from bili_addon.fold.limits import Limits
from bili_addon.fold.meter import Meter
from bili_addon.fold.recent import recent_start
from bili_addon.fold.rewrite import Depth, inherited, rewrite
from bili_addon.fold.summary import PendingSummary, SummaryRequest
from bili_addon.fold.view import Block, View

_FORK_ROOM = 1000  # tokens for the instruction and the shortest answer
_FIRST_BACK_OFF, _LONGEST_BACK_OFF = 4, 256  # calls


class Step(StrEnum):
    SUMMARY = "summary"
    STUB = "stub"
    PRESSURE = "pressure"
    EMERGENCY = "emergency"


@dataclass(frozen=True)
class PlanInput:
    """All that is known when a request arrives."""

    history: History
    view: View
    meter: Meter
    limits: Limits
    fixed_bytes: int = 0  # of what the request holds outside its messages
    draft: PendingSummary | None = None  # the answer to `meter.summaries.asked`
    pending: bool = False  # that answer is still being written
    cold: bool = False  # the provider has no cache of this conversation
    rewritten: bool = False  # the client has changed what it sent before
    ordered: bool = False  # the user asked for a fold
    checkpoint_every: int = 0

    def size(self, view: View) -> int:
        return self.meter.count.estimate(self.fixed_bytes + view.nbytes(self.history), self.limits.bytes_per_token)


@dataclass(frozen=True)
class Fold:
    step: Step
    before: int
    after: int
    blocks: tuple[Block, ...] = ()


@dataclass(frozen=True)
class Plan:
    view: View
    meter: Meter
    fold: Fold | None = None
    ask: SummaryRequest | None = None
    wait: bool = False  # the pending summary would spare a cut that has none
    idle_ask: SummaryRequest | None = None  # to be made only if no call follows while the cache lives
    reason: str = ""  # the decision and its numbers, in plain words


def plan(moment: PlanInput) -> Plan:
    """The view for a new turn of the conversation."""
    now = _arrived(moment)
    prospect = gate.prospect(now.history, now.view, now.limits, now.size(now.view))
    now = replace(now, meter=_scheduled(now.meter, rent=now.meter.summaries.rent + round(prospect.rent)))
    chosen = _within_limits(now, _by_price(now, prospect), prospect)
    return chosen if now.pending else replace(chosen, ask=_ask(now, chosen, prospect))


def fit(moment: PlanInput, limit: int | None = None) -> Plan:
    """Fold only as far as the window demands: for retries and side requests, and with `limit` after an overflow."""
    size, unchanged = moment.size(moment.view), Plan(moment.view, moment.meter)
    if size <= (limit or moment.limits.emergency):
        return unchanged
    view = emergency.squeeze(moment.history, moment.view, moment.limits, moment.size, limit or moment.limits.pressure)
    return unchanged if view is moment.view else _folded(moment, view, Step.EMERGENCY, size)


def _scheduled(meter: Meter, **changes: Any) -> Meter:
    return replace(meter, summaries=replace(meter.summaries, **changes))


def _arrived(moment: PlanInput) -> PlanInput:
    """Take in the new turn, and the outcome of the last request for a summary."""
    history, view, meter, draft = moment.history, moment.view, moment.meter, moment.draft
    if view.kept and not meter.turns:
        view = inherited(history, view, moment.limits)
    if moment.rewritten:
        view = arrival.without_lost_twins(history, view)
    if len(history) > 1:
        view = arrival.received(history, view, len(history) - 1, moment.limits)
    if draft and not draft.blocks:
        view = steering.with_checkpoint(history, view, draft.checkpoint)
    if draft and not (draft.blocks and draft.blocks[0].number == view.next_block):
        draft, meter = None, _scheduled(meter, asked="", failures=0)
    elif meter.summaries.asked and not draft and not moment.pending:
        pause = min(_FIRST_BACK_OFF << min(meter.summaries.failures, 8), _LONGEST_BACK_OFF)
        meter = _scheduled(meter, asked="", failures=meter.summaries.failures + 1, quiet_until=len(history) + pause)
    return replace(moment, view=view, meter=meter, draft=draft)


def _by_price(moment: PlanInput, prospect: Prospect) -> Plan:
    history, view, limits, meter, draft = moment.history, moment.view, moment.limits, moment.meter, moment.draft
    wanted = moment.ordered or bool(draft and draft.requested)
    # With no tools there is no recall, so stubs would lose what still fits.
    free = moment.cold and prospect.worthwhile and not prospect.young and bool(view.tools)
    due = prospect.is_open(meter.summaries.rent)
    if draft and (wanted or free or (due and _is_current(moment, draft))):
        depth = Depth(_stubs_room(moment)) if free or moment.ordered else Depth()
        return _folded(moment, rewrite(history, view, limits, depth, draft), Step.SUMMARY, prospect.size, draft)
    if wanted or free or (due and len(history) < meter.summaries.quiet_until):
        stubs = _folded(moment, rewrite(history, view, limits, Depth(_stubs_room(moment))), Step.STUB, prospect.size)
        if prospect.size - moment.size(stubs.view) >= (1 if wanted else limits.worthwhile):
            return stubs
    return Plan(view, meter)


def _is_current(moment: PlanInput, draft: PendingSummary) -> bool:
    """Whether a summary that has waited still covers nearly all that could be folded."""
    history, view, limits = moment.history, moment.view, moment.limits
    since = range(max(draft.through, view.cut), recent_start(history, view, limits))
    return limits.to_tokens(sum(view.turn_bytes(history, turn) for turn in since)) < limits.worthwhile


def _stubs_room(moment: PlanInput) -> int:
    """Stubbed turns stay for a summary to cover, unless none is to be had."""
    limits = moment.limits
    if moment.meter.summaries.failures > 1:
        return limits.room // 5
    return limits.room // 2 if limits.firm else (limits.pressure - limits.static) // 2


def _within_limits(moment: PlanInput, chosen: Plan, prospect: Prospect) -> Plan:
    history, limits, draft, size = moment.history, prospect.limits, moment.draft, prospect.size
    # Stubs now and a summary two calls later would pay for two rewrites, so only a budget that the user chose is firm.
    firm = (limits.firm or moment.meter.summaries.failures) and prospect.relieves
    at_the_wall = limits.worthwhile_at_the_wall
    ladder = (
        (limits.budget, limits.worthwhile, Step.STUB) if firm else (limits.pressure, at_the_wall, Step.STUB),
        (limits.pressure, at_the_wall, Step.PRESSURE),
    )
    reached = chosen.fold.after if chosen.fold else size
    for limit, least, step in ladder:
        if reached > limit:
            view = rewrite(history, moment.view, moment.limits, Depth(_stubs_room(moment), step is Step.STUB), draft)
            if reached - (smaller := moment.size(view)) >= (1 if chosen.fold else least):
                chosen, reached = _folded(moment, view, Step.SUMMARY if draft else step, size, draft), smaller
    if reached > limits.emergency:
        view = emergency.squeeze(history, moment.view, moment.limits, moment.size, moment.limits.pressure, draft)
        chosen = chosen if view is moment.view else _folded(moment, view, Step.EMERGENCY, size, draft)
    loses_turns = chosen.view.covered > moment.view.covered
    return replace(chosen, wait=moment.pending and size > limits.pressure and loses_turns)


def _folded(moment: PlanInput, view: View, step: Step, size: int, draft: PendingSummary | None = None) -> Plan:
    after = moment.size(view)
    meter = replace(_scheduled(moment.meter, rent=0), unbilled_fold=(step.value, size, after))
    if draft:
        meter = _scheduled(meter, asked="", failures=0)
    return Plan(view, meter, Fold(step, size, after, draft.blocks if draft else ()))


def _ask(moment: PlanInput, chosen: Plan, prospect: Prospect) -> SummaryRequest | None:
    history, limits, meter, view = moment.history, moment.limits, chosen.meter, chosen.view
    turns, earlier = len(history), moment.meter.turns
    if turns < meter.summaries.quiet_until or not history[turns - 1].accepts_text:
        return None
    if chosen.fold:
        # The previous request is in the cache, and still holds the originals of what has just become stubs.
        if not (chosen.fold.blocks or moment.cold) and earlier > view.covered and history[earlier - 1].accepts_text:
            return _if_worthwhile(
                summary.offer(history, moment.view, earlier, limits, requested=moment.ordered), limits
            )
        prospect = gate.prospect(history, view, limits, chosen.fold.after)
    waiting = None if chosen.fold else moment.draft
    if waiting and _is_current(moment, waiting):
        return None
    if (moment.ordered or prospect.opens_soon(meter.summaries.rent)) and prospect.size + _FORK_ROOM < limits.window:
        return _if_worthwhile(summary.offer(history, view, turns, limits, waiting, moment.ordered), limits)
    if not waiting and 0 < moment.checkpoint_every <= turns - meter.summaries.checkpoint_at:
        return summary.checkpoint_only(view, turns, limits)
    return None


def _if_worthwhile(ask: SummaryRequest, limits: Limits) -> SummaryRequest | None:
    return ask if limits.to_tokens(ask.nbytes) >= limits.worthwhile else None
