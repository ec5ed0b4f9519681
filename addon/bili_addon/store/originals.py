"""Originals and summaries: written once, and read back along one line of conversation."""

import sqlite3
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from bili_addon.dialects import ANY_CLIENT
from bili_addon.fold.history import History, Kind, Part, Turn
from bili_addon.fold.view import Block
from bili_addon.store import codec, words

# The branches above a turn, each with the last of its turns that lies on the way.
_LINE = """
    WITH RECURSIVE line (branch, last) AS (
        SELECT branch, id FROM turns WHERE key = ?
        UNION ALL
        SELECT turns.branch, turns.id FROM line
        JOIN branches ON branches.id = line.branch JOIN turns ON turns.id = branches.parent_turn
    )
    SELECT turns.id, turns.first_ref, turns.position FROM line
    JOIN turns ON turns.branch = line.branch AND turns.id <= line.last ORDER BY turns.id
"""


@dataclass(frozen=True)
class Origin:
    """In which conversation some turns were sent, to whom and when."""

    conversation: str
    provider: str
    at: float


def save_turns(
    db: sqlite3.Connection,
    origin: Origin,
    history: History,
    key_of: Callable[[int], bytes],
    known: dict[int, bytes],
    turns: int,
) -> int:
    """Store what is missing of the first `turns` turns, and return the id of the last.

    `known` gives the keys under which earlier states knew the turn before a position. Before position 0, that is the
    end of the history that this one follows.
    """
    start, parent = turns, None
    while start >= 0:
        keys = [key_of(start - 1)] * (start > 0) + ([known[start]] if start in known else [])
        if parent := next(filter(None, (find(db, key) for key in keys)), None):
            break
        start -= 1
    for position in range(max(start, 0), turns):
        parent = append(db, origin, parent, key_of(position), position, history.ref_at(position), history[position])
    return parent or 0


def append(
    db: sqlite3.Connection, origin: Origin, parent: int | None, key: bytes, position: int, first_ref: int, turn: Turn
) -> int:
    """Store one turn under the turn `parent`, and return its id."""
    turn = _stored(turn, position)
    insert = "INSERT INTO turns (key, branch, position, first_ref, data, at) VALUES (?, ?, ?, ?, ?, ?)"
    row = (key, _branch(db, origin, parent), position, first_ref, codec.pack(turn.parts), origin.at)
    number = db.execute(insert, row).lastrowid or 0
    _index(db, number, turn)
    return number


def save_block(db: sqlite3.Connection, turn: int, block: Block) -> None:
    insert = "INSERT OR IGNORE INTO blocks (turn, number, data) VALUES (?, ?, ?)"
    cursor = db.execute(insert, (turn, block.number, codec.pack(block)))
    if cursor.rowcount:
        _index(db, -(cursor.lastrowid or 0), block)


def holds(db: sqlite3.Connection, key: bytes) -> bool:
    return find(db, key) is not None


def read_document(db: sqlite3.Connection, number: int) -> Turn | Block:
    table = "turns" if number > 0 else "blocks"
    if not (row := db.execute(f"SELECT data FROM {table} WHERE id = ?", (abs(number),)).fetchone()):
        raise sqlite3.DatabaseError("a record has just been deleted")
    value = codec.unpack(row["data"])
    return Turn(codec.typed(value, list[Part]), ANY_CLIENT) if number > 0 else codec.typed(value, Block)


class Originals:
    """All that led to the turn `tip`: no other branch, and no other conversation."""

    def __init__(self, db: sqlite3.Connection, tip: bytes) -> None:
        self._db = db
        self._tip = tip

    def __len__(self) -> int:
        return len(self._rows)

    def matching(self, term: str) -> set[int]:
        if not self._rows or not (query := words.query(term)):
            return set()
        bounds = (query, -max(self._blocks.values(), default=0), self._rows[-1][0])
        rows = self._plain("SELECT rowid FROM words WHERE words MATCH ? AND rowid BETWEEN ? AND ?", bounds)
        return self._documents.intersection([row[0] for row in rows])

    def document(self, number: int) -> Turn | Block:
        return read_document(self._db, number)

    def turns(self, first_ref: int = 0, last_ref: int = 2**62) -> Iterator[Turn]:
        start = max(bisect_right(self._rows, first_ref, key=lambda row: row[1]) - 1, 0)
        for number, ref, _ in self._rows[start:]:
            if ref > last_ref:
                return
            yield self._turn(number)

    def at(self, positions: list[int]) -> dict[int, Turn]:
        """Turns of the client's present history, by their place in it."""
        numbers = {position: number for number, _, position in self._rows}
        return {position: self._turn(numbers[position]) for position in positions if position in numbers}

    def block(self, number: int) -> Block | None:
        block = self.document(-self._blocks[number]) if number in self._blocks else None
        return block if isinstance(block, Block) else None

    def blocks(self) -> list[Block]:
        return [block for number in sorted(self._blocks) if (block := self.block(number))]

    def _turn(self, number: int) -> Turn:
        turn = self.document(number)
        assert isinstance(turn, Turn)
        return turn

    def _plain(self, sql: str, parameters: tuple[object, ...]) -> list[tuple[int, ...]]:
        cursor = self._db.cursor()
        cursor.row_factory = None
        return cursor.execute(sql, parameters).fetchall()

    @cached_property
    def _rows(self) -> list[tuple[int, ...]]:
        return self._plain(_LINE, (self._tip,))

    @cached_property
    def _blocks(self) -> dict[int, int]:
        if not self._rows:
            return {}
        turns = {row[0] for row in self._rows}
        select = "SELECT id, turn, number FROM blocks WHERE turn BETWEEN ? AND ? ORDER BY turn"
        rows = self._plain(select, (self._rows[0][0], self._rows[-1][0]))
        return {number: row_id for row_id, turn, number in rows if turn in turns}

    @cached_property
    def _documents(self) -> set[int]:
        return {row[0] for row in self._rows} | {-row_id for row_id in self._blocks.values()}


def find(db: sqlite3.Connection, key: bytes) -> int | None:
    """The id of the turn with this key."""
    row = db.execute("SELECT id FROM turns WHERE key = ?", (key,)).fetchone()
    return int(row["id"]) if row else None


def _branch(db: sqlite3.Connection, origin: Origin, parent: int | None) -> int:
    """The branch for a new turn: its parent's, unless that has gone on, or has another conversation or provider."""
    owner = (origin.conversation, codec.storable(origin.provider))
    ending_there = """SELECT id FROM branches WHERE id = (SELECT branch FROM turns WHERE id = ?3)
        AND conversation = ?1 AND provider = ?2 AND ?3 = (SELECT max(id) FROM turns WHERE branch = branches.id)"""
    if row := db.execute(ending_there, (*owner, parent)).fetchone():
        return int(row["id"])
    insert = "INSERT INTO branches (conversation, provider, parent_turn) VALUES (?, ?, ?)"
    return db.execute(insert, (*owner, parent)).lastrowid or 0


def _stored(turn: Turn, position: int) -> Turn:
    """The opening's instructions are not part of a history's identity, so another conversation's must not be kept."""
    parts = [part for part in turn.parts if position or part.kind not in (Kind.RULE, Kind.REMINDER)]
    return Turn([replace(part, place=(0, 0), call_id="") for part in parts], turn.dialect)


def _index(db: sqlite3.Connection, number: int, document: Turn | Block) -> None:
    db.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", (number, words.indexed(document)))
