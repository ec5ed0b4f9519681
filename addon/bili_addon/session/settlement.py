"""What follows an answer: the ledger, the new state, and the summary call if one is due."""

import secrets
import sqlite3
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

from bili_addon.fold import summary
from bili_addon.fold.arguments import Refused, arguments_of
from bili_addon.fold.history import Kind, Part
from bili_addon.fold.summary import Ask, Draft
from bili_addon.fold.view import Round, Treatment
from bili_addon.session import accounts, rounds
from bili_addon.session.visit import Role, Visit
from bili_addon.store import ledger
from bili_addon.store.ledger import Line, Purpose
from bili_addon.wire.base import Reply, Usage
from bili_addon.wire.render import Extras
from bili_addon.wire.request import reply_key


class Settlement:
    def __init__(self, visit: Visit) -> None:
        self._visit = visit
        self._lines: list[Line] = []

    def bill(self, reply: Reply | None, extras: Extras) -> None:
        visit = self._visit
        weight = visit.weight(extras)
        usage, measured = _usage(visit, reply, visit.size(extras))
        purpose = Purpose.HIDDEN if self._lines else Purpose.TURN if visit.role is Role.TURN else Purpose.SIDE
        lane, name = visit.services.lane, visit.conversation or None
        line = accounts.priced(lane, name, visit.at, purpose, visit.model, usage, measured)
        if purpose is Purpose.TURN:
            line = accounts.explained(line, visit.model, usage, self._circumstances(weight))
            self._after_first_round(line, usage)
        if measured:
            visit.services.models.accepted(visit.model, usage.prompt)
        visit.meter = visit.meter.after_report(weight, usage.prompt, measured)
        self._lines.append(line)
        accounts.log(line, len(self._lines))

    def close(self, visible: list[Part] | None, hidden: tuple[Round, ...], draft: Draft | None) -> Future[None]:
        """`visible` is what the client was given, or None if the reply was never finished."""
        visit, services, lines = self._visit, self._visit.services, self._lines
        saving = None
        if visit.role is Role.TURN and lines:
            if visible is not None:
                self._follow_up(hidden, draft)
            record = visit.record(reply_key(visit.wire, visible) if visible is not None else "", status=True)
            services.lineage.remember(record.state)
            saving = services.lineage.saving(record)
        elif visit.transcript_of and visible:
            words = "".join(part.text for part in visible if part.kind is Kind.PROSE)
            services.lineage.expect_handover(words, visit.transcript_of)

        def write(db: sqlite3.Connection) -> None:
            if saving:
                saving(db)
            for line in lines:
                ledger.add(db, line)

        return services.store.write_later(write)

    def _follow_up(self, hidden: tuple[Round, ...], draft: Draft | None) -> None:
        visit, forks = self._visit, self._visit.services.forks
        if hidden:
            visit.view = visit.view.treating(len(visit.history), Treatment(rounds=hidden, protocol=visit.wire.name))
        may_fork = not forks.is_throttled(visit.model) and not visit.wire.forces_a_tool(visit.request.envelope.fields)
        if not draft and not (visit.ask and may_fork):
            return
        name = secrets.token_hex(8)
        visit.meter = replace(visit.meter, asked=name, checkpoint_at=len(visit.history))
        if draft:
            forks.keep(name, visit.conversation, draft)
        elif visit.ask:
            forks.start(name, visit.conversation, visit.model, partial(_summarise, visit, visit.ask))

    def _circumstances(self, weight: int) -> accounts.Circumstances:
        visit = self._visit
        earlier, terms = visit.earlier.meter, visit.terms()
        raw = visit.request.fixed_weight + visit.history.spans[-1].weight
        extra = None if visit.view.folds else terms.tokens(raw - weight)
        grown = terms.tokens(raw - earlier.raw_weight)
        return accounts.Circumstances(earlier, terms, extra, grown, visit.meter.unbilled_fold, visit.upset)

    def _after_first_round(self, line: Line, usage: Usage) -> None:
        visit, meter = self._visit, self._visit.meter
        missed_all = line.measured and usage.reports_cache and not usage.cached and not meter.unbilled_fold
        visit.meter = replace(
            meter,
            at=visit.at,
            alone=line.alone_tokens,
            raw_weight=visit.request.fixed_weight + visit.history.spans[-1].weight,
            unbilled_fold=None,
            fixed_digest=visit.fixed_digest,
            output_limit=max(meter.output_limit, visit.request.envelope.output_limit),
            uncached=0 if usage.cached else meter.uncached + bool(missed_all and meter.sent_tokens and not visit.cold),
        )


async def _summarise(visit: Visit, ask: Ask) -> Draft:
    services, wire = visit.services, visit.wire
    tool = next((name for name, tool in visit.tools.items() if tool.name == "compress"), None)
    call = await visit.upstream_call(Extras(turns=ask.turns, instruction=ask.instruction(tool)), ask.view)
    splicer = wire.splicer(())
    outcome = await rounds.exchange(services.upstream, call, wire, splicer)
    if outcome.status == 429:
        services.forks.throttled(visit.model)
    if not outcome.reply:
        raise Refused(f"the provider answered {outcome.status}")
    usage, measured = _usage(visit, outcome.reply, visit.meter.sent_tokens)
    line = accounts.priced(services.lane, visit.conversation, visit.at, Purpose.SUMMARY, visit.model, usage, measured)
    accounts.log(line, 1)
    services.store.write_later(lambda db: ledger.add(db, line))
    if outcome.reply.cut_off or outcome.broken or outcome.refusal:
        raise Refused("the reply was cut off")
    parts = rounds.parts_of(wire, outcome.reply, Kind.CALL if tool else Kind.PROSE)
    if not parts or any(part.tool != (tool or "") for part in parts):
        raise Refused("the model did not answer with a summary")
    return summary.accept(ask, *map(arguments_of, parts))


def _usage(visit: Visit, reply: Reply | None, estimate: int) -> tuple[Usage, bool]:
    if reply and reply.usage:
        return reply.usage, True
    output = visit.terms().tokens(sum(part.weight for part in rounds.parts_of(visit.wire, reply)))
    return Usage(estimate, output=output, reports_cache=False), False
