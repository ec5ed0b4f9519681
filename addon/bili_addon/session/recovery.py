"""Changing the view after the provider has refused it."""

from dataclasses import replace

from bili_addon.fold import emergency, policy
from bili_addon.fold.policy import Plan, Step
from bili_addon.session.adoption import adopt
from bili_addon.session.compaction import shorten_transcript
from bili_addon.session.visit import Role, Visit
from bili_addon.store.ledger import Cause
from bili_addon.wire import errors

_AFTER_OVERFLOW = 0.75  # of the size that was refused
_CLEAR_OF_STATIC = 1.2  # a refusal that gives no number, of a request that no fold could shrink, teaches nothing


async def recover(visit: Visit, status: int, refusal: str, mid_reply: bool) -> bool:
    """Change the view so that the provider may accept it. False if there is nothing left to try."""
    turns = len(visit.history) + mid_reply
    if errors.refuses_signature(status, refusal) and visit.role is not Role.UNTOUCHED and visit.view.bare < turns:
        visit.view, visit.upset = replace(visit.view, bare=turns), Cause.SIGNATURE
        visit.ask = visit.ask and replace(visit.ask, view=replace(visit.ask.view, bare=turns))
        return True
    if (
        not (overflow := errors.overflow(status, refusal))
        or _is_quoted(visit, overflow)
        or not visit.services.store.healthy
    ):
        return False
    before = (visit.view, visit.output_limit)
    limit = _learn(visit, overflow)
    if visit.role is Role.UNTOUCHED and len(visit.history) > 1:
        return False
    if visit.role is Role.UNTOUCHED or visit.transcript_of:
        await shorten_transcript(visit, limit)
    elif visit.output_limit == before[1]:
        plan = (overflow.in_bytes and _without_media(visit)) or policy.fit(visit.moment(), limit)
        if plan.view is visit.view:
            return False
        await adopt(visit, plan, is_new=False)
        if mid_reply and visit.view.bare == len(visit.history):
            visit.view = replace(visit.view, bare=turns)
    return (visit.view, visit.output_limit) != before


def _is_quoted(visit: Visit, overflow: errors.Overflow) -> bool:
    """A validation error may quote the request, and a log in that may speak of some smaller model's limit."""
    disproved = bool(overflow.limit and visit.meter.measured and overflow.limit < visit.meter.sent_tokens)
    return disproved and overflow.wording.encode() in visit.history.body


def _without_media(visit: Visit) -> Plan | None:
    moment = visit.moment()
    view = emergency.without_media(visit.history, visit.view, moment.terms)
    fold = (Step.EMERGENCY.value, visit.size(), moment.size(view))
    return None if view is visit.view else Plan(view, replace(visit.meter, unbilled_fold=fold))


def _learn(visit: Visit, overflow: errors.Overflow) -> int:
    """Take what the error teaches, and return the size to aim for."""
    size, asked = overflow.sent or visit.size(), visit.output_limit or visit.request.envelope.output_limit
    if overflow.sent and not overflow.counts_output:
        visit.meter = visit.meter.after_report(visit.weight(), overflow.sent, measured=True)
    if not overflow.in_bytes and (overflow.limit or size > visit.terms().static * _CLEAR_OF_STATIC):
        visit.model = visit.services.models.learn(visit.model, overflow.limit or size, stated=bool(overflow.limit))
    reserve = visit.model.most_reserved
    if overflow.counts_output and asked > reserve > visit.wire.least_output(visit.request.envelope.fields):
        visit.output_limit = reserve
    return min(int(visit.size() * _AFTER_OVERFLOW), visit.terms().pressure)
