"""Which conversation a command means."""

import sqlite3
from pathlib import Path

from bili_addon.store import conversations
from bili_addon.store.codec import storable
from bili_addon.store.conversations import Conversation, folders_of

THIS_LAUNCH = "the main one of this launch"
_MAINS_FIRST = "SELECT id FROM conversations WHERE {} ORDER BY parent != '', seen_at DESC LIMIT 1"


class NotFound(LookupError):
    """The message says what is missing, and how to find what exists."""


def choose(db: sqlite3.Connection, project: Path, prefix: str | None, run: str = "") -> tuple[Conversation, str]:
    """The conversation, and why it is that one. `run` is the launch that the command was given in, if any.

    Unless it is named, a sub-agent is never chosen over a main conversation, however much newer it is.
    """
    if prefix is not None:
        return named(db, prefix), ""
    if run:
        if launched := of_launch(db, run):
            return launched, THIS_LAUNCH
        raise NotFound("this launch has no conversation yet; `bili sessions` lists others, for --session")
    folders = folders_of(db, project)
    if here := _newest(db, f"project IN ({', '.join('?' * len(folders))})", *folders):
        return here, "the newest in this project"
    if anywhere := _newest(db, "1"):
        return anywhere, "the newest of all, as this project has none"
    raise NotFound("no conversation is stored yet; start one with `bili-launch CLIENT`")


def of_launch(db: sqlite3.Connection, run: str) -> Conversation | None:
    """A launch's main conversation: the newest, since a client can begin another."""
    return _newest(db, "run = ?", run)


def named(db: sqlite3.Connection, name: str) -> Conversation:
    """The conversation whose id begins with `name`, or that its client knows by that id."""
    name = storable(name.strip())
    select = "SELECT id FROM conversations WHERE id >= :start AND id < :start || '~'"
    found = [row["id"] for row in db.execute(select, {"start": name.lower()})] if name else []
    if name and not found and (resumable := _newest(db, "session = ?", name)):
        return resumable
    return get(db, _only(found, name))


def get(db: sqlite3.Connection, conversation: str) -> Conversation:
    """The conversation with exactly this id."""
    if found := conversations.get(db, conversation):
        return found
    raise NotFound(f"the conversation {conversation} has just been deleted")


def in_project(db: sqlite3.Connection, project: Path) -> list[Conversation]:
    """A project's conversations and sub-agents, newest first."""
    folders = folders_of(db, project)
    select = f"SELECT id FROM conversations WHERE project IN ({', '.join('?' * len(folders))}) ORDER BY seen_at DESC"
    return [get(db, row["id"]) for row in db.execute(select, folders).fetchall()]


def by_prefix(candidates: list[Conversation], prefix: str) -> Conversation:
    """The one candidate whose id begins with `prefix`."""
    return _only([each for each in candidates if prefix and each.id.startswith(prefix)], prefix)


def _only[T](found: list[T], prefix: str) -> T:
    if len(found) > 1:
        raise NotFound(f"{len(found)} conversations begin with {prefix!r}; give more of the id")
    if not found:
        raise NotFound(f"no conversation's id begins with {prefix!r}; `bili sessions` lists them")
    return found[0]


def _newest(db: sqlite3.Connection, condition: str, *values: str) -> Conversation | None:
    row = db.execute(_MAINS_FIRST.format(condition), values).fetchone()
    return conversations.get(db, row["id"]) if row else None
