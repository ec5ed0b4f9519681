"""Taking in what a call brings before anything is decided: a new turn, a summary's outcome, and the rent."""

from dataclasses import replace

from bili_addon.fold import arrival, carry, gate, steering
from bili_addon.fold.rewrite import inherited
from bili_addon.fold.situation import PlanInput
from bili_addon.fold.units import Bytes

_FIRST_BACK_OFF, _LONGEST_BACK_OFF = 4, 256  # calls
_MOST_DAYS = 60  # in the calendar


def taken_in(given: PlanInput) -> PlanInput:
    """The input as the policy's tables see it."""
    now = _standing_aside(given)
    now = _with_new_turn(now)
    now = _with_answer(now)
    return _with_rent_paid(now)


def _standing_aside(now: PlanInput) -> PlanInput:
    """The input with the pressure limit moved past the client's own compaction, where that is the cheaper way.

    A history that we have folded all the same belongs to a client that does not compact.
    """
    limits = now.limits
    if now.view.folds or limits.wanted_budget or limits.growth_step or not limits.has_room_after_the_client:
        return now
    growth = limits.to_tokens(Bytes(now.history.bytes_before(now.turns) - now.history.bytes_before(1)))
    if gate.beats_the_client(limits, growth // max(now.turns - 1, 1)):
        return now
    view = carry.thinned(now.view, limits) if now.view.carried_to and not now.meter.turns else now.view
    return replace(now, view=view, limits=replace(limits, stands_aside=True))


def _with_new_turn(now: PlanInput) -> PlanInput:
    """Shorten the new turn's results where that is free, and note the day."""
    history, view, meter = now.history, now.view, now.meter
    if view.folds and not meter.turns:
        view = inherited(history, view, now.limits)
    if now.rewritten:
        view = arrival.without_lost_twins(history, view)
    if now.turns > 1:
        view = arrival.received(history, view, now.turns - 1, now.limits)
    if now.today and now.today not in (date for _, date in meter.calendar[-1:]):
        meter = replace(meter, calendar=(*meter.calendar, (history.ref_at(now.turns - 1), now.today))[-_MOST_DAYS:])
    return replace(now, view=view, meter=meter)


def _with_answer(now: PlanInput) -> PlanInput:
    """Take in what came of the last request for a summary."""
    draft, schedule = now.draft, now.schedule
    if now.pending:
        return now.scheduled(lag=max(schedule.lag, now.turns - schedule.checkpoint_at))
    if draft and not draft.blocks:
        view = steering.with_checkpoint(now.history, now.view, draft.checkpoint)
        now = replace(now, view=replace(view, checkpoint_ref=now.history.ref_at(schedule.checkpoint_at) - 1))
    if draft:
        return now if now.draft_fits else replace(now, draft=None).scheduled(asked="", failures=0, standby=False)
    if schedule.asked:
        pause = min(_FIRST_BACK_OFF << min(schedule.failures, 8), _LONGEST_BACK_OFF)
        return now.scheduled(asked="", failures=schedule.failures + 1, quiet_until=now.turns + pause, standby=False)
    return now


def _with_rent_paid(now: PlanInput) -> PlanInput:
    """Add what this call pays for resending all that a fold would remove. After a pause, that is a cache write."""
    prices = now.limits.prices
    rent = now.prospect.saving * (prices.write if now.cold and now.meter.turns else prices.read)
    return now.scheduled(rent=now.schedule.rent + round(rent))
