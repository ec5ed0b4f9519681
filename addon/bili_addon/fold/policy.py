"""The ladder: when to ask for a summary, when to fold, and how deep."""

from dataclasses import dataclass, replace
from enum import StrEnum

from bili_addon.fold import arrival, emergency, steering, summary, working_set, zones
from bili_addon.fold.history import History, Kind
from bili_addon.fold.meter import Meter
from bili_addon.fold.rewrite import Depth, rewrite
from bili_addon.fold.summary import Ask, Draft
from bili_addon.fold.terms import Terms
from bili_addon.fold.view import Block, View

SHORT_CONVERSATION = 40_000  # most end below this, too soon for a fold to pay back
_SUMMARY_CALLS = 2  # that pass while a summary is written
_SUMMARY_OVERHEAD = 600  # tokens of instruction, and as many of checkpoint
_LOST_REASONING = 600  # tokens that the model may have to think again
_FIRST_BACK_OFF, _LONGEST_BACK_OFF = 4, 256


class Step(StrEnum):
    SUMMARY = "summary"
    STUB = "stub"
    PRESSURE = "pressure"
    EMERGENCY = "emergency"


@dataclass(frozen=True)
class Moment:
    """All that is known when a request arrives."""

    history: History
    view: View
    meter: Meter
    terms: Terms
    fixed_weight: int = 0  # of what the request holds outside its messages
    draft: Draft | None = None  # the answer to `meter.asked`
    pending: bool = False  # that answer is still being written
    cold: bool = False  # the provider has no cache of this conversation
    ordered: bool = False  # the user asked for a fold
    checkpoint_every: int = 0

    def size(self, view: View) -> int:
        return self.meter.estimate(self.fixed_weight + view.weight(self.history), self.terms.bytes_per_token)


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
    ask: Ask | None = None
    wait: bool = False  # a pending summary would spare a cut with none


def plan(moment: Moment) -> Plan:
    """The view for a new turn of the conversation."""
    history, terms = moment.history, moment.terms
    view = moment.view
    for turn in range(max(moment.meter.turns, len(history) - 1, 1), len(history)):
        view = arrival.received(history, view, turn, terms)
    if moment.draft and not moment.draft.blocks:
        view = steering.with_checkpoint(history, view, moment.draft.checkpoint)
    now = replace(moment, view=view, meter=_after_answer(moment))
    size = now.size(view)
    saving = _foldable(now, size)
    now = replace(now, meter=replace(now.meter, rent=now.meter.rent + terms.prices.read * saving))
    chosen = _by_price(now, size, saving) or Plan(view, now.meter)
    chosen = _within_budget(now, chosen, size)
    return replace(chosen, ask=None if chosen.meter.asked else _ask(now, chosen, size))


def fit(moment: Moment, limit: int | None = None) -> Plan:
    """Fold only as far as the window demands: for retries and side requests, and with `limit` after an overflow."""
    size, unchanged = moment.size(moment.view), Plan(moment.view, moment.meter)
    if size <= (limit or moment.terms.emergency):
        return unchanged
    view = emergency.squeeze(moment.history, moment.view, moment.terms, moment.size, limit or moment.terms.pressure)
    return _folded(moment, unchanged, view, Step.EMERGENCY, size)


def _after_answer(moment: Moment) -> Meter:
    meter, draft = moment.meter, moment.draft
    if not meter.asked or moment.pending or _usable(moment):
        return meter
    if draft is not None:
        return replace(meter, asked="", failures=0)
    pause = min(_FIRST_BACK_OFF << min(meter.failures, 8), _LONGEST_BACK_OFF)
    return replace(meter, asked="", failures=meter.failures + 1, quiet_until=len(moment.history) + pause)


def _usable(moment: Moment) -> Draft | None:
    draft = moment.draft
    return draft if draft and draft.blocks and draft.blocks[0].number == moment.view.next_block else None


def _foldable(moment: Moment, size: int, ahead: int = 0) -> int:
    """About how many tokens a fold would remove, without the work of making one."""
    history, view, terms = moment.history, moment.view, moment.terms
    recent = zones.recent_start(history, view, terms, ahead)
    old = terms.tokens(sum(view.turn_weight(history, turn) for turn in view.shown(recent)[1:]))
    if old < terms.worthwhile // 2:
        return 0
    spared = working_set.choose(history, view, recent, terms)
    for turn, refs in zones.standing(history, view.shown(len(history)), terms).items():
        spared[turn] = spared.get(turn, frozenset()) | refs
    staying = sum(
        part.weight
        for turn in view.shown(recent)[1:]
        for part in history[turn].parts
        if part.ref in spared.get(turn, ()) or (part.kind is Kind.SAID and turn >= view.cut and part.weight < 4000)
    )
    return max(0, min(int((old - terms.tokens(staying)) * 0.93), size))


def _price(moment: Moment, size: int, saving: int, summarised: bool) -> float:
    """What a fold costs, in uncached tokens: all behind the head is cached anew."""
    terms, view, prices = moment.terms, moment.view, moment.terms.prices
    rewritten = max(0, size - saving - terms.static - terms.tokens(view.head_weight()))
    price = 0 if moment.cold else (prices.write - prices.read) * rewritten
    if summarised:
        price += prices.read * size + _SUMMARY_OVERHEAD * (1 + prices.output / 2)
    if terms.binds_thinking and not moment.history[len(moment.history) - 1].of(Kind.SAID):
        price += prices.output * _LOST_REASONING
    return price


def _gate_is_open(moment: Moment, size: int, saving: int, rent: float) -> bool:
    """Rent or buy: fold once the rent paid since the last fold would have bought one."""
    terms = moment.terms
    if saving < terms.worthwhile:
        return False
    if size > terms.budget - terms.margin:
        return True
    if terms.growth_step:
        return saving >= terms.growth_step
    young = not moment.view.folds and size < SHORT_CONVERSATION
    return not young and rent >= _price(moment, size, saving, summarised=True)


def _by_price(moment: Moment, size: int, saving: int) -> Plan | None:
    history, view, terms = moment.history, moment.view, moment.terms
    unchanged = Plan(view, moment.meter)
    free = moment.cold and saving >= terms.worthwhile and (view.folds or size >= SHORT_CONVERSATION)
    if draft := _usable(moment):
        if free or moment.ordered or draft.requested or _gate_is_open(moment, size, saving, moment.meter.rent):
            return _folded(moment, unchanged, rewrite(history, view, terms, Depth(), draft), Step.SUMMARY, size, draft)
        return None
    unanswered = moment.meter.failures and not moment.pending and len(history) < moment.meter.quiet_until
    if free or moment.ordered or (unanswered and _gate_is_open(moment, size, saving, moment.meter.rent)):
        stubs = rewrite(history, view, terms, Depth(_stubs_room(moment)))
        if size - moment.size(stubs) >= (1 if moment.ordered else terms.worthwhile):
            return _folded(moment, unchanged, stubs, Step.STUB, size)
    return None


def _stubs_room(moment: Moment) -> int:
    """Stubbed turns stay for a summary to cover, unless none is to be had."""
    terms = moment.terms
    return terms.room // 5 if moment.meter.failures > 1 else (terms.pressure - terms.static) // 2


def _within_budget(moment: Moment, chosen: Plan, size: int) -> Plan:
    history, terms = moment.history, moment.terms
    reached = chosen.fold.after if chosen.fold else size
    ladder = (
        (terms.budget, Step.STUB, Depth(_stubs_room(moment))),
        (terms.pressure, Step.PRESSURE, Depth(_stubs_room(moment), working_set=False)),
    )
    draft = _usable(moment)
    for limit, step, depth in ladder:
        if reached > limit:
            view = rewrite(history, moment.view, terms, depth, draft)
            if reached - (smaller := moment.size(view)) >= (1 if chosen.fold else terms.worthwhile):
                chosen, reached = _folded(moment, chosen, view, Step.SUMMARY if draft else step, size, draft), smaller
    unsummarised = chosen.view.covered > max(moment.view.covered, draft.through if draft else 0)
    wait = moment.pending and size > terms.pressure and (unsummarised or reached > terms.emergency)
    if reached > terms.emergency:
        view = emergency.squeeze(history, chosen.view, terms, moment.size, terms.pressure)
        applied = draft if chosen.fold and chosen.fold.blocks else None
        chosen = _folded(moment, chosen, view, Step.EMERGENCY, size, applied)
    return replace(chosen, wait=wait)


def _folded(moment: Moment, chosen: Plan, view: View, step: Step, size: int, draft: Draft | None = None) -> Plan:
    if view is chosen.view:
        return chosen
    after = moment.size(view)
    meter = replace(chosen.meter, rent=0, unbilled_fold=(step.value, size, after))
    if draft:
        meter = replace(meter, asked="", failures=0)
    return Plan(view, meter, Fold(step, size, after, draft.blocks if draft else ()))


def _ask(moment: Moment, chosen: Plan, size: int) -> Ask | None:
    history, terms, meter = moment.history, moment.terms, chosen.meter
    turns = len(history)
    if turns < meter.quiet_until or not history[turns - 1].accepts_text:
        return None
    if chosen.fold and not chosen.fold.blocks:
        # The previous request still holds the originals that have just become stubs, and is in the cache.
        earlier = moment.meter.turns
        if not moment.cold and earlier > moment.view.covered and history[earlier - 1].accepts_text:
            return summary.offer(history, moment.view, earlier, terms)
    now = replace(moment, view=chosen.view, meter=meter, cold=False)
    size = chosen.fold.after if chosen.fold else size
    saving = _foldable(now, size, _SUMMARY_CALLS)
    due = _gate_is_open(now, size, saving, meter.rent + _SUMMARY_CALLS * terms.prices.read * saving)
    if (due or moment.ordered) and chosen.view.covered < turns and size < terms.emergency:
        return replace(summary.offer(history, chosen.view, turns, terms), requested=moment.ordered)
    if moment.checkpoint_every and turns - meter.checkpoint_at > moment.checkpoint_every:
        return summary.offer(history, chosen.view, turns, terms, checkpoint_only=True)
    return None
