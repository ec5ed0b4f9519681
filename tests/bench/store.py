"""Search among many conversations, and the upgrade of a large store and deletion from it."""

import random
import sqlite3
import tempfile
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median

from bili_addon.fold.search import find
from bili_addon.store import conversations, database, indexing, removal, space, upgrading
from bili_addon.store.pacing import paced
from tests.folding.rig import WORDS, bulk
from tests.memory import old_store
from tests.memory.stock import Stock, ran


def run(report, options):
    with tempfile.TemporaryDirectory() as folder:
        _searching(report, Path(folder), 300 if options.quick else 3000)
        _upgrading_and_deleting(report, Path(folder) / "old.db", 30 if options.quick else 1000)


def _searching(report, folder, others):
    with database.opened(folder / "empty.db") as empty, database.opened(folder / "full.db") as full:
        talks = [Stock(empty), Stock(full)]
        with database.transaction(empty), database.transaction(full):
            for number in range(300):  # the other conversations are stored in between this one's turns
                for talk in talks:
                    talk.add(*ran("bash", bulk(number), command=f"step {number}"))
                for _ in range(others // 300):
                    other = Stock(full, f"/work/other{number}")
                    for step in range(5):
                        other.add(*ran("bash", bulk(f"{other.id} {step}", 20), command="look"), save=step == 4)
        indexing.catch_up(empty)
        indexing.catch_up(full)
        alone, crowded = _milliseconds_to_search(talks)
        report.figure("A search of 300 turns, ms", alone)
        report.figure(f"Among {others:,} conversations of other projects, times as long", crowded / alone, "<=", 1.5)
        full.execute("UPDATE conversations SET project = ?", (talks[1].project,))
        report.figure("A search of all of them, as one project, ms", *_milliseconds_to_search(talks[1:], 6))


def _milliseconds_to_search(talks, searches=40):
    """The median CPU time for each conversation's model. Half the queries are of common words, and half of an id."""
    chance, times = random.Random(0), [([], []) for _ in talks]
    for number in range(searches):
        query = " ".join(chance.sample(WORDS, 3)) if number % 2 else bulk(number, 1).split()[-1]
        for talk, taken in zip(talks, times, strict=True):
            started = time.process_time()
            assert find(talk.library(), query, 30).hits
            taken[number % 2].append(1000 * (time.process_time() - started))
    return [(median(rare) + median(common)) / 2 for rare, common in times]


def _upgrading_and_deleting(report, file, megabytes):
    old_store.write(file, megabytes)
    report.figure("A store of format 1, MB", file.stat().st_size // 10**6)
    started = time.monotonic()
    with database.opened(file) as db:
        report.figure("Opening it, s", time.monotonic() - started, "<=", 0.5)
        names = [each.id for each in conversations.recent(db) if each.project == "/work/old"]
        with _beside_a_writer(report, file, "The rest of the upgrade"):
            paced(upgrading.steps(db))
        with _beside_a_writer(report, file, "Deleting one conversation"):
            removal.remove(db, names[:1])
        started = time.monotonic()
        space.give_back(db, alone=True)
        report.figure("Its one rewrite, with no proxy running, s", time.monotonic() - started)
        with _beside_a_writer(report, file, "Deleting half of it"):
            removal.remove(db, names[::2])
        report.figure("What is left, MB", file.stat().st_size // 10**6)


@contextmanager
def _beside_a_writer(report, file, name):
    """Times the block, and the longest that another connection waits for the write lock meanwhile."""
    done, waits = threading.Event(), [0.0]

    def write():
        with closing(sqlite3.connect(file, timeout=600, isolation_level=None)) as db:
            while not done.wait(0.05):
                asked = time.monotonic()
                db.execute("BEGIN IMMEDIATE")
                waits.append(time.monotonic() - asked)
                db.execute("COMMIT")

    writer, started = threading.Thread(target=write), time.monotonic()
    writer.start()
    try:
        yield
    finally:
        done.set()
        writer.join()
    report.figure(f"{name}, s", time.monotonic() - started)
    report.figure("  the longest wait of a writer meanwhile, s", max(waits), "<", database.BUSY_SECONDS)
