"""Windows learned from providers' overflow errors."""

import sqlite3


def learned(db: sqlite3.Connection, upstream: str, model: str) -> int | None:
    """The window that an error gave for this model at this host, if one has."""
    row = db.execute("SELECT tokens FROM windows WHERE upstream = ? AND model = ?", (upstream, model)).fetchone()
    return row["tokens"] if row else None


def every(db: sqlite3.Connection) -> list[tuple[str, int]]:
    """Each learned window, with its model's name."""
    return [(model, tokens) for model, tokens in db.execute("SELECT model, tokens FROM windows")]


def learn(db: sqlite3.Connection, upstream: str, model: str, tokens: int) -> None:
    db.execute("INSERT OR REPLACE INTO windows VALUES (?, ?, ?)", (upstream, model, tokens))


def forget(db: sqlite3.Connection, upstream: str | None = None, model: str | None = None) -> int:
    """Delete one learned window, or with no arguments all. Returns how many there were."""
    delete = "DELETE FROM windows WHERE ?1 IS NULL OR (upstream = ?1 AND model = ?2)"
    return db.execute(delete, (upstream, model)).rowcount
