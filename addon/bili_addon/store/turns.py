"""Reading the tree of turns.

A branch is a run of turns with one conversation and one provider, whose ids ascend. It hangs under a turn of an older
branch, or under none. So a line of conversation, from a turn up to its root, is a few stretches of branches.
"""

import sqlite3
from typing import NamedTuple

from bili_addon.dialects import ANY_CLIENT
from bili_addon.fold.history import Part, Turn
from bili_addon.fold.view import Block
from bili_addon.store import codec

_LINES = """
    WITH RECURSIVE line (name, branch, last) AS (
        {tips}
        UNION ALL
        SELECT line.name, turns.branch, turns.id FROM line
        JOIN branches ON branches.id = line.branch JOIN turns ON turns.id = branches.parent_turn
    )
    SELECT name, branch, last, conversation, provider FROM line JOIN branches ON branches.id = branch ORDER BY last
"""


class Stretch(NamedTuple):
    """The turns of a branch whose ids are above `after`, up to and with `last`."""

    branch: int
    last: int
    conversation: str  # in which they were stored
    provider: str  # to which they were sent; empty if that is not known
    after: int = 0


def line(db: sqlite3.Connection, tip: bytes) -> list[Stretch]:
    """All that led to the turn with this key, oldest first."""
    select = _LINES.format(tips="SELECT '', branch, id FROM turns WHERE key = ?")
    return [Stretch(*row[1:]) for row in db.execute(select, (tip,))]


def lines(db: sqlite3.Connection, condition: str, parameters: list[str]) -> dict[str, list[Stretch]]:
    """The line up to the newest state of each conversation that meets a condition in SQL. Rewound turns are on none."""
    tips = f"""SELECT chosen.id, turns.branch, turns.id
        FROM (SELECT id, state FROM conversations WHERE {condition}) chosen
        CROSS JOIN states ON states.id = chosen.state CROSS JOIN turns ON turns.key = states.tip"""
    found: dict[str, list[Stretch]] = {}
    for name, *stretch in db.execute(_LINES.format(tips=tips), parameters):
        found.setdefault(name, []).append(Stretch(*stretch))
    return found


def find(db: sqlite3.Connection, key: bytes) -> int | None:
    """The id of the turn with this key."""
    row = db.execute("SELECT id FROM turns WHERE key = ?", (key,)).fetchone()
    return int(row["id"]) if row else None


def read(db: sqlite3.Connection, turn: int) -> Turn:
    return Turn(codec.typed(codec.unpack(_data(db, "turns", turn)), list[Part]), ANY_CLIENT)


def read_block(db: sqlite3.Connection, block: int) -> Block:
    """A summary by its row's id."""
    return codec.typed(codec.unpack(_data(db, "blocks", block)), Block)


def blocks_at(db: sqlite3.Connection, turn: int) -> list[Block]:
    """The summaries that were applied at a turn."""
    rows = db.execute("SELECT id FROM blocks WHERE turn = ? ORDER BY id", (turn,)).fetchall()
    return [read_block(db, row["id"]) for row in rows]


def dates(db: sqlite3.Connection, branch: int, first: int, last: int) -> dict[int, float]:
    """When each of a branch's turns from `first` to `last` was sent. Format 1 kept that only in the call's state."""
    select = "SELECT id, at FROM turns WHERE branch = ? AND id BETWEEN ? AND ? ORDER BY id"
    recorded = dict(map(tuple, db.execute(select, (branch, first, last))))
    if all(recorded.values()):
        return recorded
    of_states = """SELECT turns.id, meter FROM states JOIN turns ON turns.key = states.tip
        WHERE tip IN (SELECT key FROM turns WHERE branch = ? AND id BETWEEN ? AND ?)"""
    for turn, meter in db.execute(of_states, (branch, first, last)):
        recorded[turn] = recorded[turn] or codec.unpack(meter).get("at")
    began = "SELECT started_at FROM conversations WHERE id = (SELECT conversation FROM branches WHERE id = ?)"
    known = [at for at in recorded.values() if at] or [row[0] for row in db.execute(began, (branch,))] or [0]
    # A turn with no call of its own came with a later one.
    at = known[-1]
    for turn in reversed(recorded):
        at = recorded[turn] = recorded[turn] or at
    return recorded


def _data(db: sqlite3.Connection, table: str, number: int) -> bytes:
    if not (row := db.execute(f"SELECT data FROM {table} WHERE id = ?", (number,)).fetchone()):
        raise sqlite3.DatabaseError("a record has just been deleted")
    return bytes(row["data"])
