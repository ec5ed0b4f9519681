"""The stored conversations as people look for them: newest first, with each sub-agent under its conversation."""

import sqlite3
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from bili_addon.store.conversations import folders_of


class Family(NamedTuple):
    """A main conversation and its sub-agents at any depth, newest first. All are ids."""

    main: str
    sub_agents: list[str]


def every(db: sqlite3.Connection, project: Path | None = None, words: str = "") -> list[Family]:
    """Those of a project, or all. With `words`, those in which some id, title, client or folder has them all.

    Only ids are read, so that a page of thousands of conversations costs little more than a page of a few.
    """
    cursor = db.cursor()
    cursor.row_factory = None
    parents = dict(cursor.execute("SELECT id, parent FROM conversations ORDER BY seen_at DESC"))
    sub_agents: dict[str, list[str]] = defaultdict(list)
    for name, parent in parents.items():
        main = _main_of(name, parents) if parent else name
        sub_agents[main] += [name] if name != main else []
    found = [Family(main, others) for main, others in sub_agents.items()]
    if project:
        here = _in_project(db, project)
        found = [family for family in found if family.main in here]
    if wanted := words.casefold().split():
        facts = cursor.execute("SELECT id, id || ' ' || title || ' ' || client || ' ' || project FROM conversations")
        matching = {name for name, text in facts if all(word in text.casefold() for word in wanted)}
        found = [family for family in found if matching.intersection([family.main, *family.sub_agents])]
    return found


def sub_agents_of(db: sqlite3.Connection, conversation: str) -> list[str]:
    """The ids of a conversation's sub-agents at any depth, newest first."""
    select = """WITH RECURSIVE below (id, seen_at) AS (
            SELECT id, seen_at FROM conversations WHERE parent = :id
            UNION SELECT child.id, child.seen_at FROM conversations AS child JOIN below ON child.parent = below.id
        ) SELECT id FROM below WHERE id != :id ORDER BY seen_at DESC"""
    return [row["id"] for row in db.execute(select, {"id": conversation})]


def _in_project(db: sqlite3.Connection, project: Path) -> set[str]:
    select = "SELECT id FROM conversations WHERE project = ?"
    return {row["id"] for folder in folders_of(db, project) for row in db.execute(select, (folder,))}


def _main_of(name: str, parents: dict[str, str]) -> str:
    """The top of a conversation's chain of parents. One whose parent has been deleted stands by itself."""
    chain = [name]
    while (parent := parents[chain[-1]]) in parents:
        if parent in chain:
            return name
        chain.append(parent)
    return chain[-1]
