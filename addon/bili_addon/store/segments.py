"""The search index on disk: for each term, the passages that have it.

The index is cut into segments, each for a run of turns of one branch. A search opens only the segments of the
conversations that it may see, and deleting a conversation deletes whole segments. SQLite's own full-text index can do
neither: every query walks all conversations' entries, and deleted words stay until all of it is rewritten.

Segments are derived from the turns, so any may be dropped at any time. `indexing` builds what is missing.
"""

import sqlite3
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from typing import Self

from bili_addon.fold.search import terms
from bili_addon.fold.search.passages import Passage
from bili_addon.store import term_keys

VERSION = 4  # of the rules that made a segment; those of any other version are ignored, and replaced
FULL = 512 * 1024  # characters of text; a smaller segment is built again when its branch has grown
_COMMON_TOKENS = 16_000  # whose keys are remembered


@dataclass
class Table:
    """For each passage of a segment, in order: its turn's id, its date and its number of distinct words."""

    turns: "array[int]" = field(default_factory=lambda: array("I"))
    dates: "array[int]" = field(default_factory=lambda: array("I"))
    lengths: "array[int]" = field(default_factory=lambda: array("I"))

    def packed(self) -> bytes:
        return (self.turns + self.dates + self.lengths).tobytes()

    @classmethod
    def unpacked(cls, data: bytes) -> Self:
        numbers = array("I", data)
        size = len(numbers) // 3
        return cls(numbers[:size], numbers[size : 2 * size], numbers[2 * size :])


@dataclass
class Segment:
    """The index of a run of turns."""

    branch: int
    first_turn: int
    last_turn: int
    size: int  # passages
    words: int  # the sum of their lengths
    first_at: int
    last_at: int
    id: int = 0  # none until it is stored
    table: Table | None = None  # of a stored segment, read when it is needed
    postings: dict[int, list[int]] = field(default_factory=dict)  # of one that is not stored, by the term's key

    @cached_property
    def sorted_keys(self) -> list[int]:
        return sorted(self.postings)


class Builder:
    """Collects the passages of consecutive turns into a segment."""

    def __init__(self) -> None:
        self._table = Table()
        self._by_token: dict[bytes, list[int]] = defaultdict(list)
        self._renewals: dict[str, list[int]] = defaultdict(list)

    def add(self, turn: int, passage: Passage, at: float) -> None:
        number, document = len(self._table.turns), passage.document
        tokens = terms.tokens(f"{passage.text}\n{document.locator}")
        for token in tokens:
            self._by_token[token].append(number)
        for topic in document.renews if passage.start == 0 else ():
            self._renewals[topic].append(number)
        self._table.turns.append(turn)
        self._table.dates.append(min(max(int(at), 0), 2**32 - 1))
        self._table.lengths.append(max(len(tokens), 1))

    def segment(self, branch: int, first_turn: int, last_turn: int) -> Segment:
        """What has been added, with each distinct token turned into its terms once."""
        postings: dict[int, list[int]] = defaultdict(list)
        for topic, numbers in self._renewals.items():
            postings[term_keys.key(topic)] += numbers
        for token, numbers in self._by_token.items():
            for key in _keys_of(token):
                postings[key] += numbers
        table = self._table
        totals = (len(table.turns), sum(table.lengths), min(table.dates, default=0), max(table.dates, default=0))
        return Segment(branch, first_turn, last_turn, *totals, table=table, postings=postings)


@lru_cache(maxsize=_COMMON_TOKENS)
def _keys_of(token: bytes) -> tuple[int, ...]:
    """The keys of a token's terms. Most of a segment's tokens were in the last one too."""
    return tuple(map(term_keys.key, terms.of_token(token.decode())))


def save(db: sqlite3.Connection, segment: Segment, characters: int) -> None:
    """Store a segment in place of all that its branch has from its first turn on."""
    assert segment.table
    drop(db, segment.branch, segment.first_turn)
    insert = """INSERT INTO segments
        (branch, first_turn, last_turn, size, words, first_at, last_at, version, characters)
        VALUES (:branch, :first_turn, :last_turn, :size, :words, :first_at, :last_at, :version, :characters)"""
    number = db.execute(insert, vars(segment) | {"version": VERSION, "characters": characters}).lastrowid
    db.execute("INSERT INTO passages VALUES (?, ?)", (number, segment.table.packed()))
    width = _typecode(segment.size)
    rows = ((number, term, array(width, set(found)).tobytes()) for term, found in sorted(segment.postings.items()))
    db.executemany("INSERT INTO postings VALUES (?, ?, ?)", rows)


def drop(db: sqlite3.Connection, branch: int, turn: int) -> None:
    """Delete a branch's segments from the one that holds this turn on."""
    for row in db.execute("SELECT id FROM segments WHERE branch = ? AND last_turn >= ?", (branch, turn)).fetchall():
        db.execute("DELETE FROM postings WHERE segment = ?", (row["id"],))
        db.execute("DELETE FROM passages WHERE segment = ?", (row["id"],))
        db.execute("DELETE FROM segments WHERE id = ?", (row["id"],))


def drop_at(db: sqlite3.Connection, turn: int) -> None:
    """Have a turn indexed again, because something has been attached to it."""
    if row := db.execute("SELECT branch FROM turns WHERE id = ?", (turn,)).fetchone():
        drop(db, row["branch"], turn)


def of_branches(db: sqlite3.Connection, branches: Iterable[int]) -> dict[int, list[Segment]]:
    """Each branch's stored segments, oldest first."""
    select = f"""SELECT branch, first_turn, last_turn, size, words, first_at, last_at, id FROM segments
        WHERE branch IN ({_listed(branches)}) AND version = ? ORDER BY branch, last_turn"""
    found: dict[int, list[Segment]] = defaultdict(list)
    for row in db.execute(select, (VERSION,)):
        found[row[0]].append(Segment(*row))
    return found


def table_of(db: sqlite3.Connection, segment: Segment) -> Table:
    """A segment's table, read from the store at the first use."""
    if segment.table is None:
        row = db.execute("SELECT data FROM passages WHERE segment = ?", (segment.id,)).fetchone()
        segment.table = Table.unpacked(row["data"])
    return segment.table


def postings(db: sqlite3.Connection, stored: dict[int, Segment], keys: range) -> Iterator[tuple[int, "array[int]"]]:
    """The passages of stored segments that have a term with one of these keys, each time with the segment's id."""
    select = f"SELECT segment, passages FROM postings WHERE segment IN ({_listed(stored)}) AND term BETWEEN ? AND ?"
    for number, data in db.execute(select, (keys[0], keys[-1])):
        yield number, array(_typecode(stored[number].size), data)


@cache
def _typecode(size: int) -> str:
    """The narrowest type for the numbers of a segment's passages."""
    return next(code for code in "BHI" if size <= 256 ** array(code).itemsize)


def _listed(numbers: Iterable[int]) -> str:
    """For `IN (...)`. Older versions of SQLite take only 999 parameters."""
    return ",".join(map(str, numbers))
