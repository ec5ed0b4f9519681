"""What the dashboard polls: a page of conversations, one conversation's heading, and a project's."""

import sqlite3
import threading
from pathlib import Path
from typing import Any

from cachetools import TTLCache

from bili_addon.paths import project_of
from bili_addon.reports import families, sessions
from bili_addon.reports.data import as_data
from bili_addon.reports.running_totals import RunningTotals
from bili_addon.reports.selection import NotFound
from bili_addon.reports.sessions import Session
from bili_addon.reports.wording import ago
from bili_addon.store import conversations, pins
from bili_addon.store.conversations import Conversation
from bili_addon.web import figures
from bili_addon.web.query import Query

LISTED = 200
_SUB_AGENTS_LISTED = 3
_PAGES_KEPT, _SECONDS_KEPT = 8, 20  # a page says how long ago things were, so it also ages while nothing happens
# Changes with every call, import and deletion.
_REVISION = "SELECT (SELECT max(id) FROM calls), (SELECT max(id) FROM states), (SELECT count(*) FROM conversations)"


class Lists:
    """Only one page of conversations is ever read, and only when the store has changed."""

    def __init__(self) -> None:
        self._totals = RunningTotals()
        self._pages: TTLCache[tuple[object, ...], Any] = TTLCache(_PAGES_KEPT, _SECONDS_KEPT)
        self._lock = threading.Lock()

    def sessions(self, db: sqlite3.Connection, query: Query) -> Any:
        """A page of main conversations, each followed by its newest sub-agents, and the sums of all."""
        key = (*db.execute(_REVISION).fetchone(), *query.items())
        with self._lock:
            if (page := self._pages.get(key)) is None:
                page = self._pages[key] = self._page(db, query)
            return page

    def project(self, db: sqlite3.Connection, query: Query) -> Any:
        """A project's sums, with its sub-agents', and the rules that are pinned in it."""
        root = Path(query.text("project"))
        if not (found := families.every(db, root)):
            raise NotFound(f"no conversation of the project {query.text('project')} is stored")
        self._totals.overall(db)
        sums = self._totals.of([name for family in found for name in (family.main, *family.sub_agents)])
        return {
            "name": root.name or str(root),
            "count": len(found),
            "subAgentCount": sum(len(family.sub_agents) for family in found),
            "figures": figures.of_totals(sums),
            "pins": pins.holding_in(db, root),
        }

    def _page(self, db: sqlite3.Connection, query: Query) -> Any:
        overall = self._totals.overall(db)
        project = Path(query["project"]) if query.text("project") else None
        found = families.every(db, project, query.text("find"))
        first = query.number("from")
        listed = []
        for family in found[first : first + query.number("limit", LISTED)]:
            entries = self._entries(db, [family.main, *family.sub_agents[:_SUB_AGENTS_LISTED]])
            listed += [entry | {"main": family.main, "subAgentCount": len(family.sub_agents)} for entry in entries]
        return {"totals": as_data(overall), "count": len(found), "sessions": listed}

    def _entries(self, db: sqlite3.Connection, ids: list[str]) -> list[dict[str, Any]]:
        found = filter(None, (conversations.get(db, name) for name in ids))
        return [_entry(Session(conversation, self._totals.of([conversation.id]))) for conversation in found]


def heading(db: sqlite3.Connection, conversation: Conversation, _: Query) -> Any:
    """One conversation, with its parent and all its sub-agents."""
    parent = conversations.get(db, conversation.parent)
    sub_agents = sessions.with_ids(db, families.sub_agents_of(db, conversation.id))
    return _entry(sessions.one(db, conversation)) | {"parent": parent, "subAgents": [*map(_entry, sub_agents)]}


def _entry(session: Session) -> dict[str, Any]:
    folder = session.conversation.project
    root = project_of(Path(folder)) if folder else None
    project = root and {"root": str(root), "name": root.name}
    return {**as_data(session), "ago": ago(session.conversation.seen_at), "project": project}
