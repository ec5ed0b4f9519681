"""Deleting conversations, and the queue of writes that failed."""

import asyncio
import json
import random
import time

import pytest

from bili_addon.fold.restore import restore
from bili_addon.fold.search import find
from bili_addon.store import conversations, database, facts, imports, indexing, ledger, removal, space
from bili_addon.store.database import StoreError
from bili_addon.store.workers import Store
from tests.folding.rig import bili, bulk
from tests.memory.stock import Stock, ran, said
from tests.proxy import Proxy
from tests.reliability.stored import opened

SECRET = "quartz7passphrase"


@pytest.fixture
def large(monkeypatch):
    """The store is treated as one that is too large to be rewritten."""
    monkeypatch.setattr(space, "_QUICKLY_REWRITTEN", 0)


def worked(db, turns, words="", **options):
    talk = Stock(db, title=f"A task {words}", **options)
    for number in range(turns):
        talk.add(*ran("bash", f"{bulk(f'{talk.id} {number}')}\n{words}{number}", command="look"))
    return talk


def on_disk(tmp_path):
    return b"".join(file.read_bytes() for file in tmp_path.glob("bili.db*"))


def rows(db):
    tables = ("conversations", "branches", "turns", "blocks", "states", "texts", "segments", "passages", "postings")
    return {table: db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in (*tables, "deletions")}


def test_deleted_text_is_in_neither_the_file_nor_its_journal_and_the_space_is_given_back(db, tmp_path, large):
    kept = [worked(db, 30)]
    indexing.catch_up(db)
    doomed = worked(db, 120, SECRET)
    doomed.summarise(SECRET)
    doomed.answer(SECRET)
    indexing.catch_up(db)
    kept.append(worked(db, 30))
    indexing.catch_up(db)
    size = space.size(db)
    packed = [row[0] for row in db.execute("SELECT data FROM turns WHERE id = ?", (doomed.mark[0],))]
    assert SECRET.encode() in on_disk(tmp_path)
    with database.opened(tmp_path / "bili.db"):  # as a proxy has, which keeps the journal from being removed
        assert removal.remove(db, [doomed.id])
        assert not any(trace in on_disk(tmp_path) for trace in (SECRET.encode(), packed[0][-200:]))
        assert (tmp_path / "bili.db").stat().st_size < 0.7 * size
        assert (tmp_path / "bili.db-wal").stat().st_size == 0
    assert all(find(talk.library(), "parse", 1).hits for talk in kept)
    removal.remove(db, [talk.id for talk in kept])
    assert not any(rows(db).values())


@pytest.mark.parametrize("rewritten_up_to", [0, 10**9], ids=["large", "small"])
def test_no_deleted_word_stays_in_pages_that_were_shared_with_others(db, tmp_path, monkeypatch, rewritten_up_to):
    monkeypatch.setattr(space, "_QUICKLY_REWRITTEN", rewritten_up_to)
    chance = random.Random(2)
    talks = [Stock(db, title=f"title{number}secret") for number in range(12)]
    for step in range(150):
        number = chance.randrange(len(talks))
        talks[number].add(said(" ".join(f"of{number}secret{step}x{word}" for word in range(chance.randint(1, 200)))))
        if chance.random() < 0.4:
            indexing.catch_up(db)
    for number in chance.sample(range(len(talks)), len(talks)):
        removal.remove(db, [talks[number].id])
        assert not any(f"{kind}{number}secret".encode() in on_disk(tmp_path) for kind in ("of", "title"))


def test_a_reader_that_keeps_the_journal_is_reported(db, tmp_path):
    worked(db, 2)
    with database.opened(tmp_path / "bili.db") as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM turns").fetchall()
        worked(db, 1)
        assert not space.empty_journal(db, seconds=0)
    assert space.empty_journal(db)


def test_the_work_grows_with_what_is_deleted_and_no_step_is_large(db, large):
    def deleting(talk):
        """The statements of the largest transaction, and SQLite's instructions in all."""
        indexing.catch_up(db)
        statements, instructions = [], []
        db.set_trace_callback(statements.append)
        db.set_progress_handler(lambda: instructions.append(1), 100)
        removal.remove(db, [talk.id])
        db.set_trace_callback(None)
        db.set_progress_handler(None, 0)
        return max(part.count("DELETE") for part in " ".join(statements).split("COMMIT")), len(instructions)

    _, alone = deleting(worked(db, 20))
    long = worked(db, 400)
    assert deleting(worked(db, 20))[1] < 1.2 * alone
    assert deleting(long)[0] < 120


def test_an_heir_keeps_the_turns_that_it_stands_on_until_it_goes_too(db, settle):
    source = Stock(db)
    source.add(said("walrus inherited"))
    source.summarise("walrus summary")
    heir = Stock(db, after=source.mark)
    heir.add(said("Go on."))
    source.add(said("walrus later"))
    settle()
    removal.remove(db, [source.id])
    assert removal.still_shared(db, [source.id]) == [source.id]
    assert {hit.text for hit in find(heir.library(), "walrus", 9).hits} == {"walrus inherited", "walrus summary"}
    assert restore(heir.library().line()[0], "m00001").text == "walrus inherited"
    stranger = worked(db, 1)
    assert not find(stranger.library("project"), "walrus", 9).hits
    removal.remove(db, [heir.id, stranger.id])
    assert not any(rows(db).values())


def test_gc_takes_folded_and_imported_conversations_by_age_only_when_told_to(home):
    def deleted(*flags):
        return {each["conversation"]["title"] for each in json.loads(bili(proxy, "gc", "--json", *flags))["sessions"]}

    proxy = Proxy(home=home)
    with opened(proxy) as db:
        for title, days in {"small": 9, "folded": 9, "imported": 9, "folded lately": 2}.items():
            talk = Stock(db, title=title)
            talk.add(said("Go."), at=time.time() - days * 86_400)
            if "folded" in title:
                spent = (0, 0, 0, 0, True, True, 0, 0, 0)
                ledger.add(db, ledger.LedgerRow(talk.id, "", "", 0, ledger.Purpose.TURN, "", *spent, fold_step="stub"))
        db.execute("UPDATE conversations SET lane = ? WHERE title = 'imported'", (imports.LANE,))
        assert deleted() == {"small"}
        assert deleted("--folded") == {"folded", "imported"}
        assert [each.title for each in conversations.recent(db)] == ["folded lately"]


def too_large_for_the_disk(db):
    db.execute("PRAGMA max_page_count = 200")
    db.execute("INSERT INTO texts VALUES ('', x'', zeroblob(9000000))")


@pytest.mark.parametrize(
    "failing",
    [lambda db: db.execute("INSERT INTO pins VALUES (1, NULL, NULL)"), lambda db: 1 / 0, too_large_for_the_disk],
    ids=["a constraint", "a fault of ours", "too large"],
)
def test_a_write_that_always_fails_holds_up_no_other_that_waits(db, tmp_path, failing, monkeypatch):
    async def write():
        store = Store(tmp_path / "bili.db", warn=lambda _: None)
        db.execute("BEGIN IMMEDIATE")
        for work in (failing, lambda db: facts.put(db, "", "n", 1), lambda db: facts.put(db, "", "n", 2)):
            assert isinstance(store.write_eventually(work).exception(), StoreError)
        db.execute("ROLLBACK")
        for _ in range(2):
            await store.write(lambda db: None)
        assert facts.get(db, "", "n") == 2
        await store.close()

    monkeypatch.setattr("bili_addon.store.workers.BUSY_SECONDS", 0.01)
    asyncio.run(write())
