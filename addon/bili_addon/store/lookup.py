"""The index as one search sees it: the segments of some stretches of turns, with their passages numbered in one run."""

import sqlite3
import time
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from bili_addon.fold.search.index import Located, Source
from bili_addon.fold.search.passages import Passage
from bili_addon.fold.search.periods import Period
from bili_addon.store import indexing, segments, term_keys
from bili_addon.store.segments import Segment
from bili_addon.store.turns import Stretch

_GAP = 32  # unused numbers between conversations, so that one's passages are no neighbours of the next one's
_MOST_UNINDEXED = 16_000_000  # characters of other conversations that a search reads by itself


@dataclass(frozen=True)
class Shelf:
    """What a search may see of one conversation."""

    source: Source
    stretches: list[Stretch]  # oldest first
    answered_turn: int = 0  # the id of the turn whose answer may be seen too


@dataclass(frozen=True)
class _Window:
    """The part of a segment that a search may see."""

    segment: Segment
    shelf: Shelf
    visible: range  # in the segment's own numbers
    shift: int  # from those to the search's


@contextmanager
def opened(db: sqlite3.Connection, shelves: list[Shelf]) -> Iterator["Lookup"]:
    """The index of these conversations, the newest last. It stays as it is while others write."""
    db.execute("SAVEPOINT search")
    try:
        yield Lookup(db, shelves)
    finally:
        if db.in_transaction:
            db.execute("RELEASE search")


class Lookup:
    """Implements `fold.search.index.Index`."""

    def __init__(self, db: sqlite3.Connection, shelves: list[Shelf]) -> None:
        self._db = db
        self.now = time.time()
        self.incomplete = False
        self._windows: list[_Window] = []
        self._passages: dict[int, list[Passage]] = {}  # by turn
        number = _GAP
        self.present_from = 2**62
        for shelf, pieces in self._segments(shelves):
            if shelf.source.present:
                self.present_from = min(self.present_from, number)
            for segment, stretch in pieces:
                if visible := self._visible(segment, stretch):
                    self._windows.append(_Window(segment, shelf, visible, number - visible.start))
                    number += len(visible)
            number += _GAP
        self._starts = [window.visible.start + window.shift for window in self._windows]
        self.size = sum(len(window.visible) for window in self._windows)
        whole_size = sum(window.segment.size for window in self._windows)
        self.mean_length = sum(window.segment.words for window in self._windows) / max(whole_size, 1)

    def holding(self, term: str) -> set[int]:
        key = term_keys.key(term)
        return self._with_keys(range(key, key + 1))

    def holding_prefix(self, prefix: str) -> set[int]:
        return self._with_keys(term_keys.keys_from(prefix))

    def during(self, period: Period) -> set[int]:
        found: set[int] = set()
        for window in self._windows:
            segment = window.segment
            if segment.first_at in period and segment.last_at in period:
                found.update(_shifted(window, window.visible))
            elif segment.first_at < period.end and segment.last_at >= period.start:
                dates = segments.table_of(self._db, segment).dates
                found.update(number + window.shift for number in window.visible if dates[number] in period)
        return found

    def length(self, number: int) -> int:
        window = self._window_of(number)
        return segments.table_of(self._db, window.segment).lengths[number - window.shift] if window else 0

    def read(self, number: int) -> Located | None:
        if not (window := self._window_of(number)):
            return None
        table, place = segments.table_of(self._db, window.segment), number - window.shift
        turn = table.turns[place]
        if turn not in self._passages:
            self._passages[turn] = indexing.passages_of(self._db, turn)
        within_turn = place - bisect_left(table.turns, turn)
        if within_turn >= len(self._passages[turn]):  # an answer, which has since become a turn
            return None
        passage = self._passages[turn][within_turn]
        if passage.document.is_answer and turn != window.shelf.answered_turn:
            return None
        return Located(passage, window.shelf.source, table.dates[place])

    def _segments(self, shelves: list[Shelf]) -> list[tuple[Shelf, list[tuple[Segment, Stretch]]]]:
        """Each conversation's segments. Those that are missing are built here, the newest conversation's first."""
        stored = segments.of_branches(self._db, {each.branch for shelf in shelves for each in shelf.stretches})
        found, unindexed = [], 0
        for shelf in reversed(shelves):
            pieces = []
            for stretch in shelf.stretches:
                pieces += [(segment, stretch) for segment in stored[stretch.branch]]
                after = max([stretch.after, *(segment.last_turn for segment in stored[stretch.branch])])
                while after < stretch.last:
                    if unindexed > _MOST_UNINDEXED and not shelf.source.present:
                        self.incomplete = True
                        break
                    if not (built := indexing.unstored(self._db, stretch.branch, after, stretch.last)):
                        break
                    pieces.append((built.segment, stretch))
                    after, unindexed = built.segment.last_turn, unindexed + built.characters
            found.append((shelf, pieces))
        return found[::-1]

    def _visible(self, segment: Segment, stretch: Stretch) -> range:
        """The segment's passages that lie on the stretch."""
        if stretch.after < segment.first_turn and segment.last_turn <= stretch.last:
            return range(segment.size)
        if segment.last_turn <= stretch.after or segment.first_turn > stretch.last:
            return range(0)
        turns = segments.table_of(self._db, segment).turns
        return range(bisect_right(turns, stretch.after), bisect_right(turns, stretch.last))

    def _window_of(self, number: int) -> _Window | None:
        window = self._windows[bisect_right(self._starts, number) - 1]
        return window if number - window.shift in window.visible else None

    def _with_keys(self, keys: range) -> set[int]:
        found: set[int] = set()
        for segment, numbers in segments.postings(self._db, self._stored_segments, keys):
            for window in self._stored[segment]:
                found.update(_shifted(window, numbers))
        for window in self._unstored:
            own_keys = window.segment.sorted_keys
            for key in own_keys[bisect_left(own_keys, keys.start) : bisect_left(own_keys, keys.stop)]:
                found.update(_shifted(window, window.segment.postings[key]))
        return found

    @cached_property
    def _stored(self) -> dict[int, list[_Window]]:
        """By the segment's id. Where a conversation was forked, two windows look onto one segment."""
        by_segment: dict[int, list[_Window]] = {}
        for window in self._windows:
            if window.segment.id:
                by_segment.setdefault(window.segment.id, []).append(window)
        return by_segment

    @cached_property
    def _stored_segments(self) -> dict[int, Segment]:
        return {number: windows[0].segment for number, windows in self._stored.items()}

    @cached_property
    def _unstored(self) -> list[_Window]:
        """The windows onto segments that are only in memory."""
        return [window for window in self._windows if not window.segment.id]


def _shifted(window: _Window, numbers: Iterable[int]) -> Iterator[int]:
    """A segment's numbers as the search's, less those that it may not see."""
    if len(window.visible) < window.segment.size:
        numbers = filter(window.visible.__contains__, numbers)
    return map(window.shift.__add__, numbers)
