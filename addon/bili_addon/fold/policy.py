"""The ladder: when to ask for a summary, when to fold, and how deep."""

from dataclasses import dataclass, replace
from enum import StrEnum

from bili_addon.fold import arrival, emergency, gate, steering, summary
from bili_addon.fold.gate import Prospect
from bili_addon.fold.history import History
from bili_addon.fold.meter import Meter
from bili_addon.fold.recent import recent_start
from bili_addon.fold.rewrite import Depth, inherited, rewrite
from bili_addon.fold.summary import Ask, Draft
from bili_addon.fold.terms import Terms
from bili_addon.fold.view import Block, View

_FORK_ROOM = 1000  # tokens for the instruction and the shortest answer
_FIRST_BACK_OFF, _LONGEST_BACK_OFF = 4, 256  # calls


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
    rewritten: bool = False  # the client has changed what it sent before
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
    wait: bool = False  # the pending summary would spare a cut that has none


def plan(moment: Moment) -> Plan:
    """The view for a new turn of the conversation."""
    now = _arrived(moment)
    prospect = gate.prospect(now.history, now.view, now.terms, now.size(now.view))
    now = replace(now, meter=replace(now.meter, rent=now.meter.rent + round(prospect.rent)))
    chosen = _within_limits(now, _by_price(now, prospect), prospect)
    return chosen if now.pending else replace(chosen, ask=_ask(now, chosen, prospect))


def fit(moment: Moment, limit: int | None = None) -> Plan:
    """Fold only as far as the window demands: for retries and side requests, and with `limit` after an overflow."""
    size, unchanged = moment.size(moment.view), Plan(moment.view, moment.meter)
    if size <= (limit or moment.terms.emergency):
        return unchanged
    view = emergency.squeeze(moment.history, moment.view, moment.terms, moment.size, limit or moment.terms.pressure)
    return unchanged if view is moment.view else _folded(moment, view, Step.EMERGENCY, size)


def _arrived(moment: Moment) -> Moment:
    """Take in the new turn, and the outcome of the last request for a summary."""
    history, view, meter, draft = moment.history, moment.view, moment.meter, moment.draft
    if view.kept and not meter.turns:
        view = inherited(history, view, moment.terms)
    if moment.rewritten:
        view = arrival.without_lost_twins(history, view)
    if len(history) > 1:
        view = arrival.received(history, view, len(history) - 1, moment.terms)
    if draft and not draft.blocks:
        view = steering.with_checkpoint(history, view, draft.checkpoint)
    if draft and not (draft.blocks and draft.blocks[0].number == view.next_block):
        draft, meter = None, replace(meter, asked="", failures=0)
    elif meter.asked and not draft and not moment.pending:
        pause = min(_FIRST_BACK_OFF << min(meter.failures, 8), _LONGEST_BACK_OFF)
        meter = replace(meter, asked="", failures=meter.failures + 1, quiet_until=len(history) + pause)
    return replace(moment, view=view, meter=meter, draft=draft)


def _by_price(moment: Moment, prospect: Prospect) -> Plan:
    history, view, terms, meter, draft = moment.history, moment.view, moment.terms, moment.meter, moment.draft
    wanted = moment.ordered or bool(draft and draft.requested)
    # With no tools there is no recall, so stubs would lose what still fits.
    free = moment.cold and prospect.worthwhile and not prospect.young and bool(view.tools)
    due = prospect.is_open(meter.rent)
    if draft and (wanted or free or (due and _is_current(moment, draft))):
        depth = Depth(_stubs_room(moment)) if free or moment.ordered else Depth()
        return _folded(moment, rewrite(history, view, terms, depth, draft), Step.SUMMARY, prospect.size, draft)
    if wanted or free or (due and len(history) < meter.quiet_until):
        stubs = _folded(moment, rewrite(history, view, terms, Depth(_stubs_room(moment))), Step.STUB, prospect.size)
        if prospect.size - moment.size(stubs.view) >= (1 if wanted else terms.worthwhile):
            return stubs
    return Plan(view, meter)


def _is_current(moment: Moment, draft: Draft) -> bool:
    """Whether a summary that has waited still covers nearly all that could be folded."""
    history, view, terms = moment.history, moment.view, moment.terms
    since = range(max(draft.through, view.cut), recent_start(history, view, terms))
    return terms.tokens(sum(view.turn_weight(history, turn) for turn in since)) < terms.worthwhile


def _stubs_room(moment: Moment) -> int:
    """Stubbed turns stay for a summary to cover, unless none is to be had."""
    terms = moment.terms
    if moment.meter.failures > 1:
        return terms.room // 5
    return terms.room // 2 if terms.firm else (terms.pressure - terms.static) // 2


def _within_limits(moment: Moment, chosen: Plan, prospect: Prospect) -> Plan:
    history, terms, draft, size = moment.history, prospect.terms, moment.draft, prospect.size
    # Stubs now and a summary two calls later would pay for two rewrites, so only a budget that the user chose is firm.
    firm = (terms.firm or moment.meter.failures) and prospect.relieves
    at_the_wall = terms.worthwhile_at_the_wall
    ladder = (
        (terms.budget, terms.worthwhile, Step.STUB) if firm else (terms.pressure, at_the_wall, Step.STUB),
        (terms.pressure, at_the_wall, Step.PRESSURE),
    )
    reached = chosen.fold.after if chosen.fold else size
    for limit, least, step in ladder:
        if reached > limit:
            view = rewrite(history, moment.view, moment.terms, Depth(_stubs_room(moment), step is Step.STUB), draft)
            if reached - (smaller := moment.size(view)) >= (1 if chosen.fold else least):
                chosen, reached = _folded(moment, view, Step.SUMMARY if draft else step, size, draft), smaller
    if reached > terms.emergency:
        view = emergency.squeeze(history, moment.view, moment.terms, moment.size, moment.terms.pressure, draft)
        chosen = chosen if view is moment.view else _folded(moment, view, Step.EMERGENCY, size, draft)
    loses_turns = chosen.view.covered > moment.view.covered
    return replace(chosen, wait=moment.pending and size > terms.pressure and loses_turns)


def _folded(moment: Moment, view: View, step: Step, size: int, draft: Draft | None = None) -> Plan:
    after = moment.size(view)
    meter = replace(moment.meter, rent=0, unbilled_fold=(step.value, size, after))
    if draft:
        meter = replace(meter, asked="", failures=0)
    return Plan(view, meter, Fold(step, size, after, draft.blocks if draft else ()))


def _ask(moment: Moment, chosen: Plan, prospect: Prospect) -> Ask | None:
    history, terms, meter, view = moment.history, moment.terms, chosen.meter, chosen.view
    turns, earlier = len(history), moment.meter.turns
    if turns < meter.quiet_until or not history[turns - 1].accepts_text:
        return None
    if chosen.fold:
        # The previous request is in the cache, and still holds the originals of what has just become stubs.
        if not (chosen.fold.blocks or moment.cold) and earlier > view.covered and history[earlier - 1].accepts_text:
            return _if_worthwhile(summary.offer(history, moment.view, earlier, terms, requested=moment.ordered), terms)
        prospect = gate.prospect(history, view, terms, chosen.fold.after)
    waiting = None if chosen.fold else moment.draft
    if waiting and _is_current(moment, waiting):
        return None
    if (moment.ordered or prospect.opens_soon(meter.rent)) and prospect.size + _FORK_ROOM < terms.window:
        return _if_worthwhile(summary.offer(history, view, turns, terms, waiting, moment.ordered), terms)
    if not waiting and 0 < moment.checkpoint_every <= turns - meter.checkpoint_at:
        return summary.checkpoint_only(view, turns, terms)
    return None


def _if_worthwhile(ask: Ask, terms: Terms) -> Ask | None:
    return ask if terms.tokens(ask.weight) >= terms.worthwhile else None
