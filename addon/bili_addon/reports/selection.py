"""Which conversation is meant."""

import sqlite3
from pathlib import Path

from bili_addon.paths import project_of
from bili_addon.store import conversations
from bili_addon.store.codec import storable
from bili_addon.store.conversations import Conversation


class NotFound(LookupError):
    """The message says what is missing, and how to find what exists."""


def in_project(db: sqlite3.Connection, project: Path) -> list[Conversation]:
    """Newest first. A home folder does not own the repositories under it, so each is traced to its own root."""
    stored_as = Path(storable(str(project)))
    return [each for each in conversations.recent(db) if each.project and project_of(Path(each.project)) == stored_as]


def by_prefix(candidates: list[Conversation], prefix: str) -> Conversation:
    found = [each for each in candidates if prefix and each.id.startswith(prefix)]
    if len(found) > 1:
        raise NotFound(f"{len(found)} conversations begin with {prefix!r}; give more of the id")
    if not found:
        raise NotFound(f"no conversation's id begins with {prefix!r}; `bili sessions` lists them")
    return found[0]


def choose(db: sqlite3.Connection, project: Path, prefix: str | None) -> tuple[Conversation, str]:
    """The conversation, and why it is that one."""
    if prefix is not None:
        return by_prefix(conversations.recent(db), prefix), ""
    if here := in_project(db, project):
        return here[0], "the newest in this project"
    if anywhere := conversations.recent(db, 1):
        return anywhere[0], "the newest of all, as this project has none"
    raise NotFound("no conversation is stored yet; start one with `bili-launch CLIENT`")
