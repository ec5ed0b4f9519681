"""Bringing the search index up to date.

No call waits for this. A proxy does it in the background, a segment at a time, and a search reads the few turns that
are not indexed yet by itself.
"""

import sqlite3
import threading
from collections.abc import Iterator
from dataclasses import dataclass

from cachetools import LRUCache

from bili_addon.fold.history import Kind, Turn
from bili_addon.fold.search import passages
from bili_addon.fold.search.passages import Passage
from bili_addon.store import answers, segments, turns
from bili_addon.store.database import transaction
from bili_addon.store.pacing import paced
from bili_addon.store.segments import Builder, Segment

_REPLY = (Kind.PROSE, Kind.CALL)
_LAST_TURN = 2**62
_MOST_KEPT = 4 * segments.FULL  # characters
_BEHIND = """SELECT id FROM branches WHERE (SELECT max(id) FROM turns WHERE branch = branches.id) >
    coalesce((SELECT max(last_turn) FROM segments WHERE branch = branches.id AND version = ?), 0) ORDER BY id DESC"""


@dataclass(frozen=True)
class Built:
    """A segment that is not stored yet, with the length of its text."""

    segment: Segment
    characters: int


# What searches have built, by the branch and the key of the first turn, with what was attached to its turns then.
_KEPT: LRUCache[tuple[int, bytes], tuple[Built, object]] = LRUCache(
    _MOST_KEPT, getsizeof=lambda kept: kept[0].characters + 1
)
_KEPT_LOCK = threading.Lock()


def catch_up(db: sqlite3.Connection, branches: set[int] | None = None) -> None:
    """Index all that is missing, or only that of some branches. Call it outside a transaction."""
    paced(steps(db, branches))


def steps(db: sqlite3.Connection, branches: set[int] | None = None) -> Iterator[None]:
    """Index a segment at each step, the newest branch first. The write lock is held only while one is saved."""
    for (branch,) in db.execute(_BEHIND, (segments.VERSION,)).fetchall():
        more = branches is None or branch in branches
        while more:
            more = _index_next(db, branch)
            yield


def unstored(db: sqlite3.Connection, branch: int, after: int, last: int) -> Built | None:
    """As `build`, for a search. What it builds is kept in memory, since one search is often followed by more.

    The last turn gets a segment of its own, which is not kept: its answer and summaries may be still to come.
    """
    select = "SELECT key FROM turns WHERE branch = ? AND id > ? AND id < ? ORDER BY id LIMIT 1"
    if not (first := db.execute(select, (branch, after, last)).fetchone()):
        return build(db, branch, after, last)
    name = (branch, first["key"])
    with _KEPT_LOCK:
        built, attached = _KEPT.get(name, (None, None))
    if built and built.segment.last_turn < last and _attached(db, built.segment) == attached:
        return built
    built = build(db, branch, after, last - 1)
    if built and built.characters < _MOST_KEPT:
        kept = built, _attached(db, built.segment)
        with _KEPT_LOCK:
            _KEPT[name] = kept
    return built


def build(db: sqlite3.Connection, branch: int, after: int, last: int = _LAST_TURN) -> Built | None:
    """The next segment of a branch's turns above `after`, or None if there are none up to `last`."""
    select = "SELECT id FROM turns WHERE branch = ? AND id > ? AND id <= ? ORDER BY id"
    read: dict[int, list[Passage]] = {}
    characters = 0
    cursor = db.execute(select, (branch, after, last))
    for (turn,) in cursor:
        read[turn] = passages_of(db, turn)
        characters += sum(passage.end - passage.start for passage in read[turn])
        if characters >= segments.FULL:
            break
    cursor.close()
    if not read:
        return None
    first_turn, last_turn = min(read), max(read)
    dates = turns.dates(db, branch, first_turn, last_turn)
    builder, called_at = Builder(), _date_before(db, branch, after) or dates[first_turn]
    for turn, its_passages in read.items():
        for passage in its_passages:
            # A turn opens with the reply to the call before it, which may have been days earlier.
            is_reply = passage.document.kind in _REPLY and not passage.document.is_answer
            builder.add(turn, passage, called_at if is_reply else dates[turn])
        called_at = dates[turn]
    return Built(builder.segment(branch, first_turn, last_turn), characters)


def passages_of(db: sqlite3.Connection, turn: int) -> list[Passage]:
    """All that is indexed with a turn: its parts, the summaries applied at it, and the answer if it is the last."""
    stored = turns.read(db, turn)
    answer: Turn | None = answers.turn_after(db, turn, stored)
    return passages.of_turn(stored, turns.blocks_at(db, turn), answer)


def _index_next(db: sqlite3.Connection, branch: int) -> bool:
    """Build and save one segment. Returns whether the branch may need another."""
    db.execute("BEGIN")
    with db:
        after = _last_in_full_segment(db, branch)
        built = build(db, branch, after)
        attached = built and _attached(db, built.segment)
    if not built:
        return False
    with transaction(db):
        # Another process may have indexed, deleted or attached something meanwhile.
        if _last_in_full_segment(db, branch) != after or _attached(db, built.segment) != attached:
            return True
        segments.save(db, built.segment, built.characters)
    with _KEPT_LOCK:
        for name in [name for name in _KEPT if name[0] == branch]:
            del _KEPT[name]
    return built.characters >= segments.FULL


def _last_in_full_segment(db: sqlite3.Connection, branch: int) -> int:
    select = "SELECT max(last_turn) FROM segments WHERE branch = ? AND version = ? AND characters >= ?"
    return db.execute(select, (branch, segments.VERSION, segments.FULL)).fetchone()[0] or 0


def _attached(db: sqlite3.Connection, segment: Segment) -> tuple[object, ...]:
    """Changes if a segment's turns are deleted, or gain a summary or an answer."""
    select = """SELECT count(*), count(blocks.id) FROM turns LEFT JOIN blocks ON blocks.turn = turns.id
        WHERE branch = ? AND turns.id BETWEEN ? AND ?"""
    counts = db.execute(select, (segment.branch, segment.first_turn, segment.last_turn)).fetchone()
    last_key = db.execute("SELECT key FROM turns WHERE id = ?", (segment.last_turn,)).fetchone()  # ids are used again
    return *counts, *(last_key or ()), answers.text_after(db, segment.last_turn)


def _date_before(db: sqlite3.Connection, branch: int, after: int) -> float | None:
    """The date of the turn `after`, or at the start of a branch, of the turn that it hangs under."""
    select = """SELECT branch, id FROM turns
        WHERE id = coalesce(nullif(?, 0), (SELECT parent_turn FROM branches WHERE id = ?))"""
    row = db.execute(select, (after, branch)).fetchone()
    return turns.dates(db, row["branch"], row["id"], row["id"])[row["id"]] if row else None
