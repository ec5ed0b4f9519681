"""Choosing the view of a call before it is sent."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from bili_addon import vocabulary
from bili_addon.fold import policy
from bili_addon.fold.history import Kind, Part
from bili_addon.fold.meter import MODEST_OUTPUT_LIMIT
from bili_addon.fold.policy import Moment, Plan
from bili_addon.session.adoption import adopt
from bili_addon.session.compaction import shorten_transcript
from bili_addon.session.forks import Forks
from bili_addon.session.notices import restore_task
from bili_addon.session.visit import Role, Visit
from bili_addon.store import conversations
from bili_addon.store.database import StoreError
from bili_addon.store.ledger import Cause
from bili_addon.wire import caller

_MANY_TURNS = 200  # planning over more than this runs off the event loop
_LONG_UNREPORTED, _SAMPLE_TURNS = 200_000, 200
_GPT_BYTES_PER_TOKEN = 3.3


async def prepare(visit: Visit) -> None:
    if visit.role is Role.UNTOUCHED:
        await shorten_transcript(visit, None if visit.model.guessed else visit.terms().pressure)
        return
    if caller.counts_tokens(visit.call.url):
        return
    await _calibrate(visit)
    if visit.upset is Cause.PREFIX and visit.view.folds and not visit.history[0].of(Kind.SAID):
        await restore_task(visit)
    plan = Plan(visit.view, visit.meter)
    if visit.services.store.healthy and (visit.is_new or not visit.request.envelope.continuation):
        plan = await _plan(visit) if visit.is_new else policy.fit(visit.moment())
    await adopt(visit, plan, visit.is_new)
    _restore_output_limit(visit)


async def _plan(visit: Visit) -> Plan:
    services = visit.services
    ordered = False
    with suppress(StoreError):
        ordered = services.store.peek(lambda db: conversations.fold_is_ordered(db, visit.conversation))
    every = visit.model.settings.checkpoint_every
    moment = replace(
        visit.moment(), ordered=ordered, checkpoint_every=visit.view.pack.checkpoint_every if every is None else every
    )
    plan = await _decide(moment, services.forks)
    if plan.wait:
        await services.forks.wait(visit.meter.asked, services.config.network.preflight_hold_ms / 1000)
        plan = await _decide(moment, services.forks)
    if ordered:
        services.store.write_later(lambda db: conversations.order_fold(db, visit.conversation, False))
    return plan


async def _decide(moment: Moment, forks: Forks) -> Plan:
    moment = replace(moment, draft=forks.draft(moment.meter.asked), pending=forks.pending(moment.meter.asked))
    if len(moment.history) - max(moment.meter.turns, moment.view.cut) > _MANY_TURNS:
        return await asyncio.to_thread(policy.plan, moment)
    return policy.plan(moment)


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


def _restore_output_limit(visit: Visit) -> None:
    """Some clients take what their own history leaves of the window as the limit of the reply."""
    asked, usual = visit.request.envelope.output_limit, visit.meter.output_limit
    if visit.view.folds and visit.wire.reserves_output and 0 < asked < min(usual, MODEST_OUTPUT_LIMIT):
        terms = visit.terms()
        if terms.tokens(visit.history.spans[-1].weight) + usual > terms.window:
            visit.output_limit = max(asked, min(usual, (terms.window - visit.size()) // 2))
