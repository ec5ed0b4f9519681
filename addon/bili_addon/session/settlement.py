"""What follows an answer: the ledger, the new state, and the summary call if one is due."""

import secrets
import sqlite3
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

from bili_addon.fold.history import Kind, Part
from bili_addon.fold.summary import Draft
from bili_addon.fold.view import Round, Treatment
from bili_addon.session import accounts, comparison
from bili_addon.session.recorder import Record
from bili_addon.session.snapshot import record_of, status_of
from bili_addon.session.summaries import summarise
from bili_addon.session.visit import Role, Visit
from bili_addon.store import ledger
from bili_addon.store.ledger import Line, Purpose
from bili_addon.store.states import State
from bili_addon.store.workers import Work
from bili_addon.wire.base import Reply, Usage
from bili_addon.wire.echo import reply_key
from bili_addon.wire.render import Extras


class Settlement:
    def __init__(self, visit: Visit) -> None:
        self._visit = visit
        self._lines: list[Line] = []

    def bill(self, reply: Reply | None, extras: Extras) -> None:
        visit = self._visit
        weight = visit.weight(extras)
        usage, measured = accounts.usage_of(visit, reply, visit.size(extras))
        purpose = Purpose.HIDDEN if self._lines else Purpose.TURN if visit.role is Role.TURN else Purpose.SIDE
        line = accounts.priced(visit, purpose, usage, measured)
        if purpose is Purpose.TURN:
            line = comparison.explained(line, visit, usage)
            self._after_first_round(line, usage)
        if measured:
            visit.services.models.accepted(visit.model, usage.prompt)
        visit.meter = visit.meter.after_report(weight, usage.prompt, measured)
        self._lines.append(line)
        accounts.log(line, len(self._lines))

    def close(self, visible: list[Part] | None, hidden: tuple[Round, ...], draft: Draft | None) -> Future[None]:
        """`visible` is what the client was given, or None if the reply was never finished."""
        visit, services, lines = self._visit, self._visit.services, self._lines
        record, parts = None, visible or []
        ended = not any(part.kind is Kind.CALL for part in parts)
        answer = "\n\n".join(part.text for part in parts if ended and part.kind is Kind.PROSE)
        if visit.role is Role.TURN and lines:
            if visible is not None:
                self._follow_up(hidden, draft)
            reply = "" if visible is None else reply_key(visit.wire, visible)
            record = replace(record_of(visit, reply, status=status_of(visit)), answer=answer)
            services.lineage.remember(record.state, visit.earlier)
        if answer and (summarised := self._summarised(record)):
            services.succession.expect_handover(answer, summarised, visit.named)
        whole = partial(services.recorder.save, record) if record else None
        # A request can be tens of megabytes, and the next call brings its turns again.
        bare = partial(services.recorder.save_without_turns, record.state, record.conversation) if record else None
        return services.store.write_eventually(partial(_write, whole, lines), partial(_write, bare, lines))

    def _summarised(self, record: Record | None) -> State | None:
        """What the reply sums up, if it is a summary. With no id, a pasted answer must not join two conversations."""
        visit = self._visit
        if record:
            return record.state if visit.named else None
        saw_a_history = visit.role is Role.ASIDE and visit.earlier.meter.turns
        return visit.transcript_of or (visit.earlier if saw_a_history else None)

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
            forks.start(name, visit.conversation, visit.model, partial(summarise, visit, visit.ask))

    def _after_first_round(self, line: Line, usage: Usage) -> None:
        visit, meter = self._visit, self._visit.meter
        missed_all = line.measured and usage.reports_cache and not usage.cached and not meter.unbilled_fold
        visit.meter = replace(
            meter,
            at=visit.at,
            alone=line.alone_tokens,
            raw_weight=visit.request.weight,
            unbilled_fold=None,
            fixed_digest=visit.fixed_digest,
            output_limit=max(meter.output_limit, visit.request.envelope.output_limit),
            uncached=0 if usage.cached else meter.uncached + bool(missed_all and meter.sent_tokens and not visit.cold),
        )


def _write(save_state: Work[None] | None, lines: list[Line], db: sqlite3.Connection) -> None:
    if save_state:
        save_state(db)
    for line in lines:
        ledger.add(db, line)
