"""`python -m tests.memory.killing FILE [ID...]`: upgrade a store and delete these conversations, with many kills.

Each attempt is killed a few SQL statements later than the one before, until one gets through. Prints their number.
"""

import os
import signal
import sqlite3
import sys
from contextlib import closing
from itertools import count
from pathlib import Path

from bili_addon.store import database, indexing, removal


def attempt(file, doomed, statements):
    connect, seen = sqlite3.connect, count()

    def connect_to_be_killed(*arguments, **options):
        db = connect(*arguments, **options)
        db.set_trace_callback(lambda _: next(seen) < statements or os.kill(os.getpid(), signal.SIGKILL))
        return db

    sqlite3.connect = connect_to_be_killed
    database._PAGES_UPGRADED_AT_ONCE = 0
    with database.opened(file) as db:
        removal.remove(db, doomed)
        indexing.catch_up(db)


def main(file, *doomed):
    statements, kills = 0, 0
    while True:
        statements += 3 + statements // 4
        if not os.fork():
            attempt(Path(file), doomed, statements)
            os._exit(0)
        if (status := os.waitstatus_to_exitcode(os.wait()[1])) != -signal.SIGKILL:
            print(kills)
            return status
        kills += 1
        with closing(sqlite3.connect(file)) as db:
            assert db.execute("PRAGMA quick_check").fetchone() == ("ok",)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
