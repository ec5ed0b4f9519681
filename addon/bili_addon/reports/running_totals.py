"""The ledger's sums for every conversation, kept up to date for a page that asks every few seconds."""

import sqlite3
import threading
from collections import defaultdict

from bili_addon.reports import totals
from bili_addon.reports.totals import Totals


class RunningTotals:
    """Reads the whole ledger once, and after that only the conversations that have had new calls.

    The ledger only grows, until a conversation is deleted. That shows in the count of its rows, and all is read again.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._groups: dict[str | None, list[sqlite3.Row]] = defaultdict(list)
        self._rows = self._last_id = 0
        self._last_at: float | None = None
        self._overall = Totals()

    def overall(self, db: sqlite3.Connection) -> Totals:
        """Catch up with the ledger, and return the sums of all of it."""
        with self._lock, db:
            db.execute("BEGIN")  # so that the count and the rows are of one moment
            self._catch_up(db)
            return self._overall

    def of(self, conversations: list[str]) -> Totals:
        """The sums of these conversations, as of the last `overall`."""
        with self._lock:
            return totals.added([row for name in conversations for row in self._groups.get(name, ())])

    def _catch_up(self, db: sqlite3.Connection) -> None:
        rows = db.execute("SELECT count(*) FROM calls").fetchone()[0]
        newer = db.execute("SELECT count(*) FROM calls WHERE id > ?", (self._last_id,)).fetchone()[0]
        only_grew = rows == self._rows + newer and self._time_of(db, self._last_id) == self._last_at
        if only_grew and not newer:
            return
        if only_grew and self._rows:
            select = "SELECT DISTINCT +conversation FROM calls WHERE id > ?"
            for (name,) in db.execute(select, (self._last_id,)).fetchall():
                self._groups[name] = totals.groups(db, "conversation IS ?", name)
        else:
            self._groups.clear()
            for row in totals.groups(db, "1"):
                self._groups[row["conversation"]].append(row)
        self._rows, self._last_id = rows, db.execute("SELECT coalesce(max(id), 0) FROM calls").fetchone()[0]
        self._last_at = self._time_of(db, self._last_id)
        self._overall = totals.added([row for group in self._groups.values() for row in group])

    @staticmethod
    def _time_of(db: sqlite3.Connection, number: int) -> float | None:
        """Tells a row from a later one that has been given its id."""
        row = db.execute("SELECT at FROM calls WHERE id = ?", (number,)).fetchone()
        return float(row["at"]) if row else None
