"""Who may recall what. A library is the conversations that one reader can search and restore.

| Reader | Present conversation | Others |
|---|---|---|
| A model | Its whole line, whatever the provider | The project's, and its sub-agents: what went to its provider |
| The user | The one that was named | None, the project's, or all |

Of another conversation, only the line up to its newest call is ever in a library: what was rewound is not.
"""

import sqlite3
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from bili_addon.fold.archive import Line
from bili_addon.fold.arguments import Refused
from bili_addon.fold.search.index import Index, Source
from bili_addon.fold.search.listing import day_and_time
from bili_addon.paths import project_of
from bili_addon.store import indexing, lookup, turns, upgrading
from bili_addon.store.codec import storable
from bili_addon.store.conversations import folders_of
from bili_addon.store.database import StoreError
from bili_addon.store.lookup import Shelf
from bili_addon.store.originals import Originals
from bili_addon.store.pacing import paced
from bili_addon.store.turns import Stretch

# Hosts through which one company serves the same models.
_SAME_PROVIDER = {"chatgpt.com": "api.openai.com"}


def provider_of(host: str) -> str:
    """One name for all the ways of writing a provider's host."""
    host = host.lower().removesuffix(":443")
    return _SAME_PROVIDER.get(host, host)


def is_project(folder: Path) -> bool:
    """False for the home folder and those above it, where people start conversations about anything."""
    return not Path.home().resolve().is_relative_to(folder.resolve())


@dataclass(frozen=True)
class Reach:
    """Which other conversations are in a library. By default, none."""

    project: Path | None = None  # its root
    parent: str = ""  # this conversation's sub-agents
    everything: bool = False
    provider: str | None = None  # only what was sent there
    for_a_model: bool = False


@dataclass(frozen=True)
class _Other:
    """What may be seen of a conversation other than the present one."""

    source: Source
    seen_at: float
    stretches: list[Stretch]
    answered: bool


class Library:
    """The conversations that one reader can recall. Implements `fold.archive.Archive`."""

    def __init__(self, db: sqlite3.Connection, present: Originals | None, source: Source, reach: Reach) -> None:
        self._db = db
        self._present = present
        self._source = source
        self._reach = reach

    @classmethod
    def of_conversation(cls, db: sqlite3.Connection, conversation: str) -> Self:
        """The user's view of one conversation, as of its newest call."""
        stretches = turns.lines(db, "id = ?", [conversation]).get(conversation, [])
        titles = [row["title"] for row in db.execute("SELECT title FROM conversations WHERE id = ?", (conversation,))]
        return cls(db, Originals(db, stretches, answered=True), Source(conversation, "".join(titles)), Reach())

    @classmethod
    def of_project(cls, db: sqlite3.Connection, root: Path) -> Self:
        """The user's view of all of a project's conversations."""
        return cls(db, None, Source(), Reach(project=root))

    @classmethod
    def of_everything(cls, db: sqlite3.Connection) -> Self:
        return cls(db, None, Source(), Reach(everything=True))

    @classmethod
    def of_model(
        cls, db: sqlite3.Connection, conversation: str, tip: bytes, folder: Path | None, host: str, scope: str
    ) -> Self:
        """A model's view from the turn `tip`, in a call to `host`. `scope` is the setting `memory.scope`."""
        reach = Reach(for_a_model=True)
        if scope != "off":
            root = folder and project_of(folder)
            project = root if root and is_project(root) else None
            provider = provider_of(storable(host)) if scope == "provider" else None
            reach = Reach(project, conversation, provider=provider, for_a_model=True)
        return cls(db, Originals(db, tip), Source(conversation), reach)

    @property
    def provider(self) -> str:
        return self._reach.provider or ""

    def alone(self) -> "Library":
        return Library(self._db, self._present, self._source, Reach(for_a_model=self._reach.for_a_model))

    def has_others(self) -> bool:
        """Whether another conversation is within reach. It stops at the first, since a call waits for this."""
        condition, parameters = self._condition()
        select = f"""SELECT branches.provider FROM (SELECT id FROM conversations WHERE {condition}) AS others
            CROSS JOIN branches ON branches.conversation = others.id WHERE others.id != ?"""
        with closing(self._db.execute(select, [*parameters, self._source.conversation])) as rows:
            return any(self._was_sent_to(row["provider"]) for row in rows)

    def index(self) -> AbstractContextManager[Index]:
        shelves = self._shelves()
        if not self._reach.for_a_model:  # no proxy may be running to do this
            with suppress(sqlite3.OperationalError, StoreError):
                paced(upgrading.steps(self._db))
                indexing.catch_up(self._db, {stretch.branch for shelf in shelves for stretch in shelf.stretches})
        return lookup.opened(self._db, shelves)

    def line(self, conversation: str = "") -> tuple[Line, str]:
        if self._present is not None and self._source.conversation.startswith(conversation):
            return self._present, ""
        if not conversation:
            raise Refused("put the conversation's id before the ref, as search_context gives it: 1a2b3c4d:m00042")
        named = [other for name, other in self._others.items() if name.startswith(conversation)]
        if len(named) > 1:
            raise Refused(f"{len(named)} conversations begin with {conversation}; give more of the id")
        if not named:
            raise Refused(f"no conversation {conversation} is within reach; search_context gives refs that are")
        other = named[0]
        title = f' "{other.source.title}"' if other.source.title else ""
        description = f"{other.source.conversation[:8]}{title}, last active {day_and_time(other.seen_at)}"
        return Originals(self._db, other.stretches, other.answered), description

    def _shelves(self) -> list[Shelf]:
        """The oldest conversation first, and the present one last. Turns that several share are on one shelf only."""
        own = self._present.stretches if self._present is not None else []
        shelved = {stretch.branch: stretch.last for stretch in own}
        shelves = []
        for other in self._others.values():
            stretches = [
                stretch._replace(after=shelved[stretch.branch]) if stretch.branch in shelved else stretch
                for stretch in other.stretches
                if stretch.last > shelved.get(stretch.branch, 0)
            ]
            shelved.update((stretch.branch, stretch.last) for stretch in stretches)
            shelves.append(Shelf(other.source, stretches, other.stretches[-1].last if other.answered else 0))
        # A model that is asked again must not find the answer that the user has just taken back.
        answered_turn = own[-1].last if own and not self._reach.for_a_model else 0
        return [*shelves, Shelf(self._source, own, answered_turn)]

    @cached_property
    def _others(self) -> dict[str, _Other]:
        """The other conversations of which anything may be seen, by id, the oldest first."""
        condition, parameters = self._condition()
        select = f"SELECT id, title, seen_at, provider FROM conversations WHERE {condition} ORDER BY started_at"
        rows = self._db.execute(select, parameters).fetchall()
        lines = turns.lines(self._db, condition, parameters) if rows else {}
        owners = {self._source.conversation, *lines}
        others = {}
        for name, title, seen_at, provider in rows:
            line = lines.get(name, [])
            visible = [stretch for stretch in line if self._may_see(stretch, owners)]
            if visible and name != self._source.conversation:
                # The title comes from the opening, and the last answer from the last call's provider.
                has_title = all(stretch in visible for stretch in line if stretch.conversation == name)
                answered = visible[-1] == line[-1] and line[-1].conversation == name and self._was_sent_to(provider)
                others[name] = _Other(Source(name, title if has_title else "", False), seen_at, visible, answered)
        return others

    def _may_see(self, stretch: Stretch, owners: set[str]) -> bool:
        """A line may run on into a conversation of another project, or a deleted one. Other models stop there."""
        return not self._reach.for_a_model or (stretch.conversation in owners and self._was_sent_to(stretch.provider))

    def _was_sent_to(self, host: str) -> bool:
        """Whether that is the reader's provider. An unknown one never is."""
        return self._reach.provider is None or (host != "" and provider_of(host) == self._reach.provider)

    def _condition(self) -> tuple[str, list[str]]:
        """The reach in SQL, with its parameters."""
        reach = self._reach
        if reach.everything:
            return "1", []
        folders = folders_of(self._db, reach.project) if reach.project else []
        tests = [f"project IN ({', '.join('?' * len(folders))})"] if folders else []
        if reach.parent:
            return " OR ".join([*tests, "parent = ?"]), [*folders, reach.parent]
        return "".join(tests) or "0", folders
