"""The slow part of the migration to format 2, done in small steps while the store is in use.

Format 1's full-text index is deleted, and the indexes that deletion needs are built. Everything works before that is
finished, and after a kill it goes on where it stopped: it is pending for as long as the old index exists.
"""

import sqlite3
from collections.abc import Iterator

_INDEXES = {
    "states_by_conversation": "states (conversation)",
    "states_by_tip": "states (tip)",
    "texts_by_conversation": "texts (conversation)",
}
_ROWS_A_STEP = 500  # of about 4 KB
_LAST_HEADER_ROW = 10  # FTS5 needs the rows up to this one in order to drop its table


def is_pending(db: sqlite3.Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = 'old_words'").fetchone())


def steps(db: sqlite3.Connection) -> Iterator[None]:
    """Call it outside a transaction."""
    while is_pending(db):
        db.execute("BEGIN IMMEDIATE")
        with db:
            step(db)
        yield


def step(db: sqlite3.Connection) -> None:
    """Do the next piece, if any is left."""
    if not is_pending(db):
        return
    built = {row["name"] for row in db.execute("SELECT name FROM sqlite_master WHERE type = 'index'")}
    if name := next((name for name in _INDEXES if name not in built), None):
        db.execute(f"CREATE INDEX {name} ON {_INDEXES[name]}")
        return
    db.setconfig(sqlite3.SQLITE_DBCONFIG_DEFENSIVE, False)  # which some systems turn on, and which forbids this
    delete = "DELETE FROM old_words_data WHERE id IN (SELECT id FROM old_words_data WHERE id > ? LIMIT ?)"
    if not db.execute(delete, (_LAST_HEADER_ROW, _ROWS_A_STEP)).rowcount:
        db.execute("DROP TABLE old_words")
