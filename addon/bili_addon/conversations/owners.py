"""Whose a conversation is: its project, and for a sub-agent its parent.

The id that a client sends is a hint, never a key to a history. It names a conversation only within one project.
"""

from contextlib import suppress
from dataclasses import dataclass
from hashlib import blake2b

from cachetools import LRUCache

from bili_addon.fold.history import encode
from bili_addon.store import conversations
from bili_addon.store.codec import storable
from bili_addon.store.database import StoreError
from bili_addon.store.workers import Store

_MOST_REMEMBERED = 4096


@dataclass(frozen=True)
class Owner:
    project: str  # empty if the caller's folder is not known
    parent: str = ""


class Owners:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: LRUCache[str, Owner] = LRUCache(_MOST_REMEMBERED)  # ahead of the store, whose writes lag

    def of(self, conversation: str) -> Owner | None:
        """None for a conversation that has not begun."""
        if conversation not in self._known:
            with suppress(StoreError):
                if row := self._store.peek(lambda db: conversations.get(db, conversation)):
                    self._known[conversation] = Owner(row.project, row.parent)
        return self._known.get(conversation)

    def parent_of(self, conversation: str) -> str:
        owner = self.of(conversation)
        return owner.parent if owner else ""

    def note(self, conversation: str, owner: Owner) -> None:
        self._known[conversation] = Owner(storable(owner.project), owner.parent)

    def is_foreign(self, conversation: str, project: str) -> bool:
        """Whether the conversation belongs to another project."""
        owner = self.of(conversation)
        return owner is not None and owner.project != storable(project)

    def is_of_no_project(self, conversation: str) -> bool:
        """Whether its caller's folder was not known, as for all that 0.1's `bili start` stored."""
        owner = self.of(conversation)
        return owner is not None and not owner.project

    def id_within(self, project: str, named: str) -> str:
        """The id of a client's session in this project: its own, unless another project has used that first."""
        return scoped_id(named, project) if self.is_foreign(named, project) else named


def scoped_id(named: str, project: str) -> str:
    return blake2b(encode(f"{named}\0{project}"), digest_size=6).hexdigest()


def subagent_id(parent: str, opening_hash: bytes) -> str:
    """The id of a sub-agent that sends its parent's session id and no mark. It ends in the parent's."""
    return blake2b(opening_hash + encode(parent), digest_size=6).hexdigest() + parent


def is_of_session(conversation: str, named: str | None) -> bool:
    """Whether the conversation is the named one, or one of its unmarked sub-agents."""
    return named is not None and conversation.endswith(named)
