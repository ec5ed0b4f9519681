"""A conversation's earlier states, found by the time of their call. Reports compare them to see what a fold did."""

import sqlite3
from bisect import bisect_left

from bili_addon.fold.meter import Meter
from bili_addon.store import codec, records, states
from bili_addon.store.states import State


class Past:
    """States are in the order of their calls, so a search reads only a few of them."""

    def __init__(self, db: sqlite3.Connection, conversation: str) -> None:
        self._db, self._conversation = db, conversation
        select = "SELECT id FROM states WHERE conversation = ? ORDER BY id"
        self._ids: list[int] = [row["id"] for row in db.execute(select, (conversation,))]

    def around(self, at: float) -> tuple[State | None, State | None]:
        """The states before and after the call that began at this time. The first call has none before it."""
        place = self._place(at)
        after = states.load(self._db, self._ids[place]) if place < len(self._ids) else None
        if not after:
            return None, None
        for number in reversed(self._ids[:place]):
            meter = self._meter(number)
            # Passed over: a fold that was stored ahead of its reply, and the turns of a branch that was rewound.
            if not meter.unbilled_fold and meter.turns <= after.meter.turns:
                before = states.load(self._db, number)
                return before if before and before.base_ref == after.base_ref else None, after
        return None, after

    def next_block(self, at: float) -> int:
        """The number of the first summary that had not been applied when the call at this time was answered."""
        place = min(self._place(at), len(self._ids) - 1)
        select = "SELECT data FROM texts WHERE conversation = ? AND key = (SELECT view FROM states WHERE id = ?)"
        row = self._db.execute(select, (self._conversation, self._ids[place])).fetchone()
        return int(codec.unpack(row["data"]).get("next_block", 1)) if row else 1

    def _place(self, at: float) -> int:
        return bisect_left(self._ids, at, key=lambda number: self._meter(number).cache.at)

    def _meter(self, number: int) -> Meter:
        row = self._db.execute("SELECT meter FROM states WHERE id = ?", (number,)).fetchone()
        return records.meter_from(codec.unpack(row["meter"])) if row else Meter()
