"""Stores of format 1, of any size: the one that 0.1.1 wrote, with more conversations added in its schema."""

import lzma
import sqlite3
from contextlib import closing

from bili_addon.fold.history import Kind, Part
from bili_addon.store import codec
from tests.folding.rig import bulk
from tests.reliability.release import RELEASES

TABLES = ("conversations", "branches", "turns", "blocks", "states", "texts", "calls", "pins")
_TURNS = 250  # of an added conversation, which comes to about a megabyte
_INDEX_ROWS = 60  # of 4 KB, for each


def write(file, megabytes=0):
    """The added conversations are in the project /work/old. Their share of the old full-text index is mere padding."""
    file.write_bytes(lzma.decompress((RELEASES / "0.1.1" / "bili.db.xz").read_bytes()))
    results = [codec.pack([Part(Kind.RESULT, bulk(number, 150), tool="bash", ref=1)]) for number in range(20)]
    with closing(sqlite3.connect(file)) as db, db:
        view, meter = db.execute("SELECT view, meter FROM states").fetchone()
        for number in range(megabytes):
            name = f"{number:08x}0old"
            branch = db.execute("INSERT INTO branches (conversation) VALUES (?)", (name,)).lastrowid
            for position in range(_TURNS):
                key, data = f"{name}{position}".encode(), results[position % len(results)]
                db.execute("INSERT INTO turns VALUES (NULL, ?, ?, ?, 1, ?)", (key, branch, position, data))
                db.execute("INSERT INTO texts VALUES (?, randomblob(10), randomblob(200))", (name,))
                insert = "INSERT INTO states VALUES (NULL, ?, randomblob(16), ?, '', x'', 1, 2, randomblob(12), ?, ?)"
                state = db.execute(insert, (name, key, view, meter)).lastrowid
            db.execute("UPDATE states SET tip = ? WHERE id = ?", (key, state))
            insert = (
                "INSERT INTO conversations VALUES (?, 1, 'old', '', '/work/old', 'chat', 'm', '', 1, 1, ?, '{}', 0)"
            )
            db.execute(insert, (name, state))
            padding = ((2**50 + number * _INDEX_ROWS + row,) for row in range(_INDEX_ROWS))
            db.executemany("INSERT INTO words_data VALUES (?, randomblob(4000))", padding)


def contents(file, like=None):
    """Every row of format 1's tables. With `like`, only in the columns that those rows have."""
    with closing(sqlite3.connect(file)) as db:
        rows = {table: db.execute(f"SELECT * FROM {table} ORDER BY rowid").fetchall() for table in TABLES}
    return {table: [row[: len(like[table][0])] if like else row for row in rows[table]] for table in TABLES}
