"""Pinned rules. Only the user's commands write here; nothing in a conversation can."""

import sqlite3
from dataclasses import dataclass
from pathlib import Path

from bili_addon.store.codec import storable


@dataclass(frozen=True)
class Pin:
    id: int
    project: str  # empty for everywhere
    text: str


def add(db: sqlite3.Connection, project: Path | None, text: str) -> None:
    """Pin a rule for a project, or with none for everywhere."""
    db.execute("INSERT OR IGNORE INTO pins (project, text) VALUES (?, ?)", (storable(str(project or "")), text))


def remove(db: sqlite3.Connection, pin: Pin) -> None:
    db.execute("DELETE FROM pins WHERE id = ?", (pin.id,))


def every(db: sqlite3.Connection) -> list[Pin]:
    return [Pin(*row) for row in db.execute("SELECT id, project, text FROM pins ORDER BY id")]


def holding_in(db: sqlite3.Connection, project: Path | None) -> list[Pin]:
    """The pins that hold in a folder: the global ones, and those of any project that it lies in."""
    here = project and Path(storable(str(project)))
    return [pin for pin in every(db) if not pin.project or (here and here.is_relative_to(pin.project))]
