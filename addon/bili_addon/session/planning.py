"""Choosing the view of a call, before it is sent and again if the provider refuses it."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from functools import partial

from bili_addon import vocabulary
from bili_addon.fold import emergency, handover, policy, recall, steering
from bili_addon.fold.history import Kind, Part
from bili_addon.fold.policy import Moment, Plan
from bili_addon.fold.view import Block, Treatment
from bili_addon.session.visit import Role, Visit
from bili_addon.store import conversations, pins
from bili_addon.store.database import StoreError
from bili_addon.store.ledger import Cause
from bili_addon.store.originals import Originals
from bili_addon.wire import caller, errors

_MANY_TURNS = 200  # planning over more than this runs off the event loop
_LONG_UNREPORTED, _SAMPLE_TURNS = 200_000, 200
_GPT_BYTES_PER_TOKEN = 3.3
_SHORTEST_TRANSCRIPT = 1500
_AFTER_OVERFLOW = 0.75
_MOST_RECALLED = 40
_STARVED_LIMIT = 8192


async def prepare(visit: Visit) -> None:
    if visit.role is Role.UNTOUCHED:
        await _shorten_transcript(visit, None if visit.model.guessed else visit.terms().pressure)
        return
    if not caller.generates(visit.call.url):
        return
    await _calibrate(visit)
    if visit.upset is Cause.PREFIX and visit.view.folds and not visit.history[0].of(Kind.SAID):
        await _restore_task(visit)
    plan = Plan(visit.view, visit.meter)
    is_new = visit.role is Role.TURN and len(visit.history) > visit.meter.turns
    if visit.services.store.healthy:
        plan = await _plan(visit) if is_new else policy.fit(visit.moment())
    await _adopt(visit, plan, is_new)
    _restore_output_limit(visit)


async def recover(visit: Visit, status: int, refusal: str, mid_reply: bool) -> bool:
    """Change the view so that the provider may accept it. False if there is nothing left to try."""
    turns = len(visit.history) + mid_reply
    if errors.refuses_signature(status, refusal) and visit.role is not Role.UNTOUCHED and visit.view.bare < turns:
        visit.view, visit.upset = replace(visit.view, bare=turns), Cause.SIGNATURE
        return True
    if not (overflow := errors.overflow(status, refusal)) or not visit.services.store.healthy:
        return False
    before = (visit.view, visit.output_limit)
    limit = _learn(visit, overflow)
    if visit.role is Role.UNTOUCHED and len(visit.history) > 1:
        return False
    if visit.role is Role.UNTOUCHED or visit.transcript_of:
        await _shorten_transcript(visit, limit)
    elif visit.output_limit == before[1]:
        lighter = emergency.without_media(visit.history, visit.view, visit.terms()) if overflow.in_bytes else visit.view
        plan = Plan(lighter, visit.meter) if lighter is not visit.view else policy.fit(visit.moment(), limit)
        await _adopt(visit, plan, is_new=False)
        if mid_reply and visit.view.bare == len(visit.history):
            visit.view = replace(visit.view, bare=turns)
    return (visit.view, visit.output_limit) != before


def _learn(visit: Visit, overflow: errors.Overflow) -> int:
    """Take what the error teaches, and return the size to aim for."""
    size, asked = overflow.sent or visit.size(), visit.output_limit or visit.request.envelope.output_limit
    if overflow.sent and not overflow.counts_output:
        visit.meter = visit.meter.after_report(visit.weight(), overflow.sent, measured=True)
    if not overflow.in_bytes and (overflow.limit or size > visit.terms().static * 1.2):
        visit.model = visit.services.models.learn(visit.model, overflow.limit or size, stated=bool(overflow.limit))
    reserve = int(visit.model.window * visit.model.settings.output_headroom_max_pct)
    if overflow.counts_output and asked > reserve > 0:
        visit.output_limit = reserve
    return min(int(visit.size() * _AFTER_OVERFLOW), visit.terms().pressure)


async def _plan(visit: Visit) -> Plan:
    services, name = visit.services, visit.meter.asked
    ordered = False
    with suppress(StoreError):
        ordered = services.store.peek(lambda db: conversations.fold_is_ordered(db, visit.conversation))
    every = visit.model.settings.checkpoint_every
    moment = replace(
        visit.moment(), ordered=ordered, checkpoint_every=visit.view.pack.checkpoint_every if every is None else every
    )
    plan = await _decide(replace(moment, draft=services.forks.draft(name), pending=services.forks.pending(name)))
    if plan.wait:
        await services.forks.wait(name, services.config.network.preflight_hold_ms / 1000)
        plan = await _decide(replace(moment, draft=services.forks.draft(name), pending=services.forks.pending(name)))
    if ordered:
        services.store.write_later(lambda db: conversations.order_fold(db, visit.conversation, False))
    return plan


async def _decide(moment: Moment) -> Plan:
    if len(moment.history) - max(moment.meter.turns, moment.view.cut) > _MANY_TURNS:
        return await asyncio.to_thread(policy.plan, moment)
    return policy.plan(moment)


async def _adopt(visit: Visit, plan: Plan, is_new: bool) -> None:
    """Whatever a view hides is stored before the view is used; if it cannot be, the old view stays."""
    view, meter = visit.view, visit.meter
    folded = plan.view.folds != view.folds
    visit.view, visit.meter, visit.ask = plan.view, plan.meter, plan.ask
    await _steer(visit, is_new, folded)
    if not (folded or (is_new and visit.view.treatment(len(visit.history) - 1).edits)):
        return
    try:
        await _save(visit, plan.fold.blocks if plan.fold else ())
    except StoreError:
        visit.view, visit.meter, visit.ask = view, meter, None
        await _steer(visit, is_new, folded=False)


async def _save(visit: Visit, blocks: tuple[Block, ...]) -> None:
    record, lineage = visit.record(blocks=blocks), visit.services.lineage
    # A history seen for the first time is stored in batches, between which other calls and lanes can write.
    for turns in range(visit.earlier.meter.turns + _MANY_TURNS, len(visit.history), _MANY_TURNS):
        await visit.services.store.write(partial(record.save_turns, turns=turns))
    await visit.services.store.write(lineage.saving(record))
    lineage.remember(record.state)
    visit.history.forget_all_but(visit.view.shown(len(visit.history)))


async def _steer(visit: Visit, is_new: bool, folded: bool) -> None:
    if visit.role is not Role.TURN:
        return
    services, history, settings = visit.services, visit.history, visit.model.settings
    rules = visit.view.rules
    with suppress(StoreError):
        rules = tuple(pin.text for pin in services.store.peek(lambda db: pins.holding_in(db, services.lane.project)))
    if is_new and settings.loop_watch and (loop := steering.loop(history)):
        visit.loop = loop.call
        if loop.notice:
            visit.view = visit.view.noting(len(history) - 1, loop.notice)
    if is_new and settings.auto_recall and (visit.view.folds or history.base_ref > 1):
        await _recall(visit)
    visit.view, visit.meter = steering.with_rules(history, visit.view, visit.meter, rules, folded)


async def _recall(visit: Visit) -> None:
    history, last = visit.history, len(visit.history) - 1
    if not (
        last and history[last].of(Kind.SAID) and (names := recall.names(history, visit.view, visit.meter.recalled))
    ):
        return
    with suppress(StoreError):
        tip, before = visit.earlier.tip, history.ref_at(last)
        found, notice = await visit.services.store.read(lambda db: recall.notice(Originals(db, tip), names, before))
        if found:
            visit.view = visit.view.noting(last, notice)
            visit.meter = replace(visit.meter, recalled=(*visit.meter.recalled, *found)[-_MOST_RECALLED:])


async def _restore_task(visit: Visit) -> None:
    """Resuming a long session, some clients drop the first user message."""
    with suppress(StoreError):
        opening = await visit.services.store.read(lambda db: Originals(db, visit.earlier.tip).at([0]))
        for part in opening[0].of(Kind.SAID) if opening else ():
            if part.text and part.text not in visit.view.treatment(0).notices:
                visit.view = visit.view.noting(0, part.text)


async def _calibrate(visit: Visit) -> None:
    """A long history that no usage report covers is sized from a counted sample."""
    history = visit.history
    if visit.meter.sent_tokens or history.spans[-1].weight < _LONG_UNREPORTED or not vocabulary.present():
        return
    step = max(1, len(history) // _SAMPLE_TURNS)
    parts = [part for index in range(0, len(history), step) for part in history[index].parts if not part.media]
    sample = [Part(part.kind, part.content[:4000]) for part in parts]
    if tokens := await asyncio.to_thread(vocabulary.count, "\n".join(part.text for part in sample)):
        visit.prior_ratio *= sum(part.weight for part in sample) / tokens / _GPT_BYTES_PER_TOKEN


async def _shorten_transcript(visit: Visit, limit: int | None) -> None:
    """Let the client compact a history that has long outgrown the window."""
    history = visit.history
    part = max(history[0].of(Kind.SAID), key=lambda part: part.weight, default=None)
    if len(history) > 1 or not part or part.weight < _SHORTEST_TRANSCRIPT or not caller.generates(visit.call.url):
        return
    if visit.named and visit.size() < (limit or visit.model.window) // 2:
        return
    named = visit.conversation if visit.named else None
    visit.transcript_of = visit.transcript_of or await visit.services.lineage.flattened_in(part.text, named)
    if not visit.transcript_of or not limit:
        return
    visit.prior_ratio = visit.transcript_of.meter.bytes_per_token(visit.model.usual_bytes_per_token)
    if (excess := visit.size() - limit) > 0:
        present = visit.view.treatment(0).edits.get(part.key)
        weight = (len(present) if present else part.weight) - visit.terms().weight(excess)
        text = handover.shortened(part.text, visit.transcript_of.view, max(weight, _SHORTEST_TRANSCRIPT))
        visit.view, visit.role = visit.view.treating(0, Treatment({part.key: text})), Role.ASIDE


def _restore_output_limit(visit: Visit) -> None:
    """Some clients take what their own history leaves of the window as the limit of the reply."""
    asked, usual = visit.request.envelope.output_limit, visit.meter.output_limit
    if visit.view.folds and visit.wire.reserves_output and 0 < asked < min(usual, _STARVED_LIMIT):
        terms = visit.terms()
        if terms.tokens(visit.history.spans[-1].weight) + usual > terms.window:
            visit.output_limit = max(asked, min(usual, (terms.window - visit.size()) // 2))
