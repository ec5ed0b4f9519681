"""How each client's tools have been used, and what their definitions have cost. Dormant tools are chosen from this."""

import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass, fields

from bili_addon.store.codec import storable

_IMPORTED = ""  # the name of the row that counts a client's imported calls


@dataclass(frozen=True)
class ToolRecord:
    """One tool of one client: its whole history, or a batch of calls to add to that."""

    client: str
    name: str
    tokens: int = 0  # of its definition, as last declared; 0 for a tool known only from logs
    dormant_tokens: int = 0  # of its dormant form; 0 if it has none
    declared_at: float = 0
    calls: int = 0  # model calls that declared it
    dormant_calls: int = 0
    idle_calls: int = 0  # since its last use
    uses: int = 0
    used_at: float = 0
    usd: float = 0  # paid for its definition, and for the rounds that woke it
    saved_usd: float = 0  # by being dormant, less the rounds that woke it


_COLUMNS = [field.name for field in fields(ToolRecord)]
_ADD = f"""
    INSERT INTO tool_uses ({", ".join(_COLUMNS)}) VALUES ({", ".join(f":{name}" for name in _COLUMNS)})
    ON CONFLICT (client, name) DO UPDATE SET
        tokens = CASE WHEN :calls THEN :tokens ELSE tokens END,
        dormant_tokens = CASE WHEN :calls THEN :dormant_tokens ELSE dormant_tokens END,
        declared_at = max(declared_at, :declared_at),
        calls = calls + :calls,
        dormant_calls = dormant_calls + :dormant_calls,
        idle_calls = CASE WHEN :used_at > used_at THEN 0 ELSE idle_calls END + :idle_calls,
        uses = uses + :uses,
        used_at = max(used_at, :used_at),
        usd = usd + :usd,
        saved_usd = saved_usd + :saved_usd"""


def add(db: sqlite3.Connection, batch: Iterable[ToolRecord]) -> None:
    """Add these calls and uses to each tool's history."""
    db.executemany(
        _ADD, (vars(tool) | {"client": storable(tool.client), "name": storable(tool.name)} for tool in batch)
    )


def add_imported(db: sqlite3.Connection, client: str, calls: int, uses: Iterable[tuple[str, float]]) -> None:
    """Count a client's logged model calls, and each use of a tool in them, given as its name and time.

    Logs do not say which tools were declared, so these calls count against every tool that was never used.
    """
    add(db, [ToolRecord(client, _IMPORTED, calls=calls)])
    add(db, (ToolRecord(client, name, uses=1, used_at=max(at, 1)) for name, at in uses if name))


def imported_calls(db: sqlite3.Connection, client: str) -> int:
    """How many of a client's model calls are known from its logs."""
    select = "SELECT calls FROM tool_uses WHERE client = ? AND name = ?"
    row = db.execute(select, (storable(client), _IMPORTED)).fetchone()
    return row["calls"] if row else 0


def of_client(db: sqlite3.Connection, client: str) -> dict[str, ToolRecord]:
    """A client's tools by name."""
    select = f"SELECT {', '.join(_COLUMNS)} FROM tool_uses WHERE client = ? AND name != ?"
    return {row["name"]: ToolRecord(*row) for row in db.execute(select, (storable(client), _IMPORTED))}


def clients(db: sqlite3.Connection) -> list[str]:
    """The clients that have a history, the one seen last first."""
    return [row[0] for row in db.execute("SELECT client FROM tool_uses GROUP BY client ORDER BY max(declared_at) DESC")]
