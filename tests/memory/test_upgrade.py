"""From format 1 to format 2. That old conversations replay byte for byte is tested in `test_releases`."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from bili_addon.fold.search import find
from bili_addon.store import conversations, database, removal, space, upgrading
from bili_addon.store.library import Library
from tests.memory import old_store
from tests.memory.stock import Stock, said
from tests.proxy import Proxy, wait_for
from tests.reliability.release import NEEDLE
from tests.reliability.stored import opened, store_file


@pytest.fixture
def file(tmp_path):
    return tmp_path / "bili.db"


def killed_often(file, *doomed):
    command = [sys.executable, "-m", "tests.memory.killing", file, *doomed]
    return int(subprocess.run(command, capture_output=True, check=True).stdout)


def test_nothing_is_lost_however_often_it_is_killed(file):
    old_store.write(file)
    before = old_store.contents(file)
    assert killed_often(file) > 15
    assert old_store.contents(file, like=before) == before
    with database.opened(file) as db:
        assert not db.execute("SELECT name FROM sqlite_master WHERE name LIKE '%words%'").fetchall()
        for each in conversations.recent(db):
            hit = find(Library.of_conversation(db, each.id), "斑马", 1).hits[0]
            assert (hit.text, hit.ref) == (NEEDLE, "m00004")
            assert each.started_at - 1 <= hit.at < each.seen_at


def test_opening_does_no_work_that_grows_with_the_stored_text(file, monkeypatch):
    def written(megabytes):
        old_store.write(file, megabytes)
        with database.opened(file) as db:
            assert upgrading.is_pending(db)
            return file.with_name("bili.db-wal").stat().st_size

    monkeypatch.setattr(database, "_PAGES_UPGRADED_AT_ONCE", 0)
    assert written(8) == written(1)


def test_a_proxy_finishes_the_upgrade_in_the_background(home):
    proxy = Proxy(home=home)
    proxy.data.mkdir(parents=True)
    old_store.write(store_file(proxy), 20)
    with proxy, opened(proxy) as db:
        wait_for(lambda: not upgrading.is_pending(db) and db.execute("SELECT 1 FROM segments").fetchone(), 60)
        assert proxy.get("stats")["warnings"] == []


def test_an_older_bili_that_has_the_store_open_gets_an_error_and_never_half_an_index(file):
    old_store.write(file, 20)
    with closing(sqlite3.connect(file, isolation_level=None)) as older:
        assert older.execute("SELECT rowid FROM words WHERE words MATCH 'zebra'").fetchall()
        with database.opened(file) as db:
            assert upgrading.is_pending(db)
        assert older.execute("PRAGMA user_version").fetchone()[0] > 1  # which it checks before every write
        with pytest.raises(sqlite3.OperationalError, match="no such table"):
            older.execute("SELECT rowid FROM words WHERE words MATCH 'zebra'")


def test_old_conversations_have_no_provider_so_other_models_reach_them_only_if_that_is_chosen(file):
    old_store.write(file)
    with database.opened(file) as db:
        db.execute("UPDATE conversations SET project = '/work/shop'")
        talk = Stock(db)
        talk.add(said("Go."))
        db.execute("UPDATE conversations SET provider = ?", (talk.provider,))  # as when they are resumed
        assert not find(talk.library(), "zebra", 9).hits
        assert find(talk.library("project"), "zebra", 9).hits


def test_deleting_from_an_old_store_gives_its_space_back_and_survives_kills(file):
    old_store.write(file, 2)
    size = file.stat().st_size
    assert killed_often(file, "000000000old", "000000010old") > 15
    with database.opened(file) as db:
        assert not removal.still_shared(db, ["000000000old", "000000010old"])
        assert (space.unused(db), len(conversations.recent(db))) == (0, 4)
        assert find(Library.of_everything(db), "zebra", 1).hits
    assert file.stat().st_size < size - 1_000_000
