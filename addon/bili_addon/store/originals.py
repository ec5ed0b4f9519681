"""Originals and summaries: written once, and read back along one line of conversation."""

import sqlite3
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from bili_addon.fold.history import History, Kind, Turn
from bili_addon.fold.search.index import Index, Source
from bili_addon.fold.view import Block
from bili_addon.store import answers, codec, lookup, segments, turns
from bili_addon.store.turns import Stretch
from bili_addon.store.turns import find as find


@dataclass(frozen=True)
class Origin:
    """In which conversation some turns were sent, to whom and when."""

    conversation: str
    provider: str
    at: float


class _Row(NamedTuple):
    id: int
    first_ref: int
    position: int


def save_turns(
    db: sqlite3.Connection,
    origin: Origin,
    history: History,
    key_of: Callable[[int], bytes],
    known: dict[int, bytes],
    count: int,
) -> int:
    """Store what is missing of the first `count` turns, and return the id of the last.

    `known` gives the keys under which earlier states knew the turn before a position. Before position 0, that is the
    end of the history that this one follows.
    """
    start, parent, parent_key = count, None, b""
    while start >= 0 and not parent:
        keys = [key_of(start - 1)] if start else []
        for parent_key in [*keys, known.get(start, b"")]:
            if parent := find(db, parent_key):
                break
        start -= not parent
    # Older turns that are stored late, as when a client respells them, may have been said to the provider before.
    is_late = parent and start < min(count, len(history) - 1)
    in_doubt = is_late and any(stretch.provider != origin.provider for stretch in turns.line(db, parent_key))
    for position in range(max(start, 0), count):
        sent = replace(origin, provider="") if in_doubt and position < len(history) - 1 else origin
        parent = append(db, sent, parent, key_of(position), position, history.ref_at(position), history[position])
    return parent or 0


def append(
    db: sqlite3.Connection, origin: Origin, parent: int | None, key: bytes, position: int, first_ref: int, turn: Turn
) -> int:
    """Store one turn under the turn `parent`, and return its id."""
    insert = "INSERT INTO turns (key, branch, position, first_ref, data, at) VALUES (?, ?, ?, ?, ?, ?)"
    row = (key, _branch(db, origin, parent), position, first_ref, _packed(turn, position), origin.at)
    return db.execute(insert, row).lastrowid or 0


def save_block(db: sqlite3.Connection, turn: int, block: Block) -> None:
    """Store a summary with the turn at which it was applied."""
    insert = "INSERT OR IGNORE INTO blocks (turn, number, data) VALUES (?, ?, ?)"
    if db.execute(insert, (turn, block.number, codec.pack(block))).rowcount:
        segments.drop_at(db, turn)


def holds(db: sqlite3.Connection, key: bytes) -> bool:
    return find(db, key) is not None


class Originals:
    """All that led to the turn `tip`: no other branch, and no other conversation.

    In place of a key, `tip` can be the stretches that may be read. With `answered`, the model's last answer follows.
    """

    def __init__(self, db: sqlite3.Connection, tip: bytes | list[Stretch], answered: bool = False) -> None:
        self._db = db
        self._tip = tip
        self._answered = answered

    def __len__(self) -> int:
        return len(self._rows)

    @cached_property
    def stretches(self) -> list[Stretch]:
        return turns.line(self._db, self._tip) if isinstance(self._tip, bytes) else self._tip

    def turn_ids(self) -> list[int]:
        """Oldest first."""
        return [row.id for row in self._rows]

    def index(self) -> AbstractContextManager[Index]:
        """For a search of this line alone."""
        return lookup.opened(self._db, [lookup.Shelf(Source(), self.stretches)])

    def turns(self, first_ref: int = 0, last_ref: int = 2**62) -> Iterator[Turn]:
        """The turns that hold any of these refs."""
        start = max(bisect_right(self._rows, first_ref, key=lambda row: row.first_ref) - 1, 0)
        for row in self._rows[start:]:
            if row.first_ref > last_ref:
                return
            turn = turns.read(self._db, row.id)
            yield turn
            if self._answered and row is self._rows[-1] and (answer := answers.turn_after(self._db, row.id, turn)):
                yield answer

    def at(self, positions: list[int]) -> dict[int, Turn]:
        """Turns of the client's present history, by their place in it."""
        ids = {row.position: row.id for row in self._rows}
        return {position: turns.read(self._db, ids[position]) for position in positions if position in ids}

    def block(self, number: int) -> Block | None:
        return turns.read_block(self._db, self._blocks[number]) if number in self._blocks else None

    def blocks(self) -> list[Block]:
        return [turns.read_block(self._db, row_id) for _, row_id in sorted(self._blocks.items())]

    @cached_property
    def _rows(self) -> list[_Row]:
        select = "SELECT id, first_ref, position FROM turns WHERE branch = ? AND id <= ? ORDER BY id"
        return [_Row(*row) for each in self.stretches for row in self._db.execute(select, (each.branch, each.last))]

    @cached_property
    def _blocks(self) -> dict[int, int]:
        """The id of each summary's row, by its number."""
        select = """SELECT number, blocks.id FROM turns CROSS JOIN blocks ON blocks.turn = turns.id
            WHERE branch = ? AND turns.id <= ? ORDER BY turns.id"""
        rows = (row for each in self.stretches for row in self._db.execute(select, (each.branch, each.last)))
        return {row["number"]: row["id"] for row in rows}


def _branch(db: sqlite3.Connection, origin: Origin, parent: int | None) -> int:
    """The branch for a new turn: its parent's, unless that has gone on, or has another conversation or provider."""
    wanted = {"conversation": origin.conversation, "provider": codec.storable(origin.provider), "parent": parent}
    ending_there = """SELECT id FROM branches WHERE id = (SELECT branch FROM turns WHERE id = :parent)
        AND conversation = :conversation AND provider = :provider
        AND :parent = (SELECT max(id) FROM turns WHERE branch = branches.id)"""
    if row := db.execute(ending_there, wanted).fetchone():
        return int(row["id"])
    insert = "INSERT INTO branches (conversation, provider, parent_turn) VALUES (:conversation, :provider, :parent)"
    return db.execute(insert, wanted).lastrowid or 0


def _packed(turn: Turn, position: int) -> bytes:
    """A turn as it is stored. The opening's instructions are left out: they are no part of a history's identity, so
    they might be another conversation's."""
    parts = [part for part in turn.parts if position or part.kind not in (Kind.RULE, Kind.REMINDER)]
    return codec.pack([replace(part, place=(0, 0), call_id="") for part in parts])
