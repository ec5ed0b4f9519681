"""Putting a client's logged sessions into the store, beside those that the proxy has served.

A session is stored under the id that the proxy would give it, as one line of turns across all its compactions. Of a
session that the proxy has seen, only what it lacks is added.
"""

import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from bili_addon.client_logs import turns
from bili_addon.client_logs.finding import project_of
from bili_addon.client_logs.overlap import Overlap, Served
from bili_addon.client_logs.turns import Step
from bili_addon.conversations.owners import scoped_id
from bili_addon.dialects.logs.records import Log, Session, UnreadableLog
from bili_addon.dialects.sessions import conversation_of
from bili_addon.fold.prompts import PACKS
from bili_addon.fold.view import View
from bili_addon.store import conversations, facts, imports, indexing, removal
from bili_addon.store.conversations import Conversation
from bili_addon.store.imports import Line, LoggedTurn

_READ = "log last read"  # a fact about a conversation: the log's revision, and the conversation that then held it
_TURNS_BETWEEN_INDEXING = 500  # so that the progress shown covers the indexing too
_MISSED = "before the proxy"  # in place of a sub-agent's id, names the part of a session that the proxy never saw


@dataclass
class Report:
    """What became of the logs, each of which is counted once."""

    imported: int = 0
    extended: int = 0  # conversations that were stored before, and have gained turns
    unchanged: int = 0  # wholly stored already, by an import or by the proxy
    empty: int = 0  # the model never replied
    skipped: list[str] = field(default_factory=list)  # each log that cannot be read, and why
    turns: int = 0  # that were added
    damaged: list[str] = field(default_factory=list)  # logs that were read without some of their lines


class Importer:
    """One run of `bili import`."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._served = Served(db)
        self.report = Report()

    def run(self, logs: Iterable[Log]) -> None:
        """Store and index what is new in these logs."""
        indexed = 0
        for log in logs:
            self._add(log)
            if self.report.turns - indexed >= _TURNS_BETWEEN_INDEXING:
                indexing.catch_up(self._db)
                indexed = self.report.turns
        indexing.catch_up(self._db)

    def _add(self, log: Log) -> None:
        """Store what is new in a log, and count the outcome."""
        name = self._id_of(log.session, log.agent, log)
        revision, holder = facts.get(self._db, name, _READ) or ("", "")
        if revision == log.revision and conversations.get(self._db, holder):
            self.report.unchanged += 1
            return
        try:
            session, steps = turns.read(log)
        except UnreadableLog as error:
            self.report.skipped.append(str(error))
            return
        if session.damaged_lines:
            self.report.damaged.append(log.name)
        if not steps:
            self.report.empty += 1
            return
        parent = self._id_of(log.parent, "", log) if log.parent else ""
        holder = self._store(log, _conversation(name, parent, log, session, steps), session, steps)
        facts.put(self._db, name, _READ, [log.revision, holder])

    def _id_of(self, session: str, agent: str, log: Log) -> str:
        """The id under which the proxy keeps a session in the log's project."""
        name = conversation_of(session, agent)
        scoped = scoped_id(name, str(project_of(log.folder)))
        return scoped if conversations.get(self._db, scoped) else name

    def _store(self, log: Log, logged: Conversation, session: Session, steps: list[Step]) -> str:
        """Returns the id of the conversation that now holds the session."""
        line = _line(logged, session, steps)
        steps = steps[: len(line.turns)]
        was_stored = conversations.get(self._db, logged.id) is not None
        overlap = self._served.overlap(logged, steps, log.forked_at)
        if overlap is None:
            added = imports.save(self._db, logged, line)
        else:
            added = self._add_to(overlap, logged, line, steps)
            was_stored |= overlap.is_same
        self.report.turns += added
        if not added:
            self.report.unchanged += 1
        elif was_stored:
            self.report.extended += 1
        else:
            self.report.imported += 1
        return overlap.conversation.id if overlap and not conversations.get(self._db, logged.id) else logged.id

    def _add_to(self, overlap: Overlap, logged: Conversation, line: Line, steps: list[Step]) -> int:
        """Store what a served conversation lacks of a line, and return the number of turns."""
        last, end = overlap.last_shared(steps)
        rest = replace(line, turns=line.turns[last + 1 :], after=end)
        if not overlap.is_same:
            return imports.save(self._db, logged, rest)
        served, view = overlap.conversation, overlap.state.view
        if served.id != logged.id and conversations.get(self._db, logged.id):
            removal.remove(self._db, [logged.id])  # it was imported, and then resumed by a client that sends no id
        missed = Line(_logged(list(overlap.missed(steps))), _view(""), line.family)
        earlier = replace(logged, id=conversation_of(logged.id, _MISSED), parent=served.id, session="")
        added = imports.save(self._db, replace(earlier, seen_at=served.started_at), missed)
        if view.covered <= end.next_position:  # else a rewind has undone turns that its summaries tell of
            rest = replace(rest, view=view)
        return added + imports.save(self._db, replace(served, seen_at=logged.seen_at), rest)


def _conversation(name: str, parent: str, log: Log, session: Session, steps: list[Step]) -> Conversation:
    newest = next((step.call for step in reversed(steps) if step.call), None)
    return Conversation(
        id=name,
        named=True,
        lane=imports.LANE,
        client=log.client,
        project=str(project_of(log.folder)),
        protocol=session.protocol,
        model=newest.model if newest else "",
        title=session.title,
        started_at=steps[0].at,
        seen_at=steps[-1].at,
        provider=newest.provider if newest else "",
        parent=parent,
        session=log.parent or log.session,
    )


def _line(conversation: Conversation, session: Session, steps: list[Step]) -> Line:
    """The steps as the proxy stores them: a last answer is kept apart, since the turn that it begins will grow."""
    answer = steps[-1].final_answer
    summaries = [step.compaction.summary for step in steps if step.compaction]
    family = f"{conversation.client} {conversation.project} {session.family or conversation.id}"
    logged = _logged(steps)
    return Line(logged[:-1] if answer else logged, _view(summaries[-1] if summaries else ""), family, answer)


def _logged(steps: list[Step]) -> list[LoggedTurn]:
    """Each turn has the provider of the call that first carried it, which produced the next reply."""
    logged, provider = [], next((step.call.provider for step in reversed(steps) if step.call), "")
    for step in reversed(steps):
        logged.append(LoggedTurn(step.parts, step.at, provider))
        provider = step.call.provider if step.call else provider
    return logged[::-1]


def _view(summary: str) -> View:
    """Nothing is folded. The client's own last summary serves as the checkpoint."""
    return View(PACKS["default"], (), checkpoint=summary)
