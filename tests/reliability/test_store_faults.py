"""Whatever happens to the store, calls flow, folds that exist are used, none is added, and the user is told."""

import json
import re
import subprocess

import pytest

from bili_addon.store import conversations
from tests.folding.rig import SMALL, WINDOW, bili, reasoning_becomes_text
from tests.mock import SUMMARY
from tests.proxy import BILI, Proxy, wait_for
from tests.reliability import faults
from tests.reliability.stored import opened, restored_results, store_file

ROOMY = {"window": 10 * WINDOW}
STEPS_TO_A_FOLD = 8


def folded_rig(rig_for, proxy):
    rig = rig_for("anthropic", proxy, rules=ROOMY)
    rig.lines = 250
    rig.work_until_folded()
    wait_for(lambda: rig.output(rig.agent.calls[-2]) in set(restored_results(rig)))
    return rig


@pytest.fixture
def folded(rig_for, proxy):
    return folded_rig(rig_for, proxy)


def warnings(proxy):
    return "\n".join(proxy.get("stats")["warnings"])


def goes_on_with_no_new_fold(rig, cause):
    folds = len(rig.folds())
    rig.work(STEPS_TO_A_FOLD)
    assert rig.prompts[-1].tokens > WINDOW * 0.75
    assert len(rig.folds()) == folds
    assert re.search(f"{cause}.* nothing new is folded", warnings(rig.proxy))


def folds_again_and_has_every_original(rig):
    rig.work_until_folded()
    assert {rig.output(call) for call in rig.agent.calls[:-1]} <= set(restored_results(rig))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (faults.full_disk, "disk"),
        (faults.locked, "locked"),
        (faults.read_only, "readonly"),
        (faults.migrated, "has format"),
    ],
)
def test_a_store_that_takes_no_writes_is_still_read_and_catches_up_afterwards(folded, fault, cause):
    with fault(folded.proxy):
        goes_on_with_no_new_fold(folded, cause)
    folds_again_and_has_every_original(folded)


def test_recall_works_on_a_full_disk(folded):
    with faults.full_disk(folded.proxy):
        folded.work(2)
        restored = folded.use("decompress", {"blockId": "m00004", "lines": "4"}).text
    assert restored == folded.first_output().split("\n")[3]


def test_a_store_that_is_no_database_is_kept_as_it_is_until_it_is_moved_aside(rig_for):
    proxy, garbage = Proxy(SMALL), b"These bytes were never a database. " * 500
    proxy.data.mkdir(parents=True)
    store_file(proxy).write_bytes(garbage)
    with proxy:
        rig = rig_for("chat", proxy, rules=ROOMY)
        rig.lines = 350
        goes_on_with_no_new_fold(rig, "not a database")
        assert store_file(proxy).rename(proxy.data / "kept").read_bytes() == garbage
        folds_again_and_has_every_original(rig)


def test_once_a_read_finds_damage_nothing_more_is_written(rig_for, own_proxy):
    proxy, folded = own_proxy, folded_rig(rig_for, own_proxy)
    with opened(proxy) as db:
        page = db.execute("SELECT rootpage FROM sqlite_schema WHERE name = 'pins'").fetchone()[0]
        size = db.execute("PRAGMA page_size").fetchone()[0]
    proxy.stop()
    with store_file(proxy).open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size * 2)  # the table and its index, which no call writes to
    damaged = store_file(proxy).read_bytes()
    proxy.restart()
    goes_on_with_no_new_fold(folded, "malformed")
    assert SUMMARY in folded.prompts[-1].text
    proxy.stop()
    assert store_file(proxy).read_bytes() == damaged


def delete_the_file(proxy):
    store_file(proxy).unlink()


def delete_the_file_and_its_journal(proxy):
    for file in proxy.data.glob("bili.db*"):
        file.unlink()


def remove_the_conversation(proxy):
    with opened(proxy) as db:
        newest = conversations.recent(db, 1)[0]
    bili(proxy, "sessions", "rm", "--yes", newest.id)


@pytest.mark.parametrize("loss", [delete_the_file, delete_the_file_and_its_journal, remove_the_conversation])
def test_a_conversation_that_outlives_its_records_is_stored_again(folded, loss):
    before = folded.prompts[-1]
    loss(folded.proxy)
    restored = folded.use("decompress", {"blockId": "b1"}).text
    assert folded.prompts[-1].extends(before)
    assert SUMMARY in restored
    assert folded.first_output()[:200] in restored
    folds_again_and_has_every_original(folded)


def test_a_newer_store_is_refused_and_left_untouched_by_the_proxy_and_by_commands(rig_for, home):
    proxy = Proxy(SMALL, home=home)
    with opened(proxy) as db:
        db.execute("PRAGMA user_version = 99")
    newer = store_file(proxy).read_bytes()
    with proxy:
        assert rig_for("chat", proxy).step().finished
        assert "has format 99" in warnings(proxy)
    for command in (["sessions"], ["pin", "a rule"]):
        done = subprocess.run([BILI, *command], env=proxy.env, capture_output=True, text=True, check=False)
        assert (done.returncode, done.stderr.count("\n")) == (1, 1)
        assert all(words in done.stderr for words in ("has format 99", "bili update"))
    assert store_file(proxy).read_bytes() == newer


def test_replies_and_costs_from_while_the_disk_was_full_are_stored_afterwards(rig_for, proxy):
    rig = rig_for("anthropic", proxy, rules=ROOMY)
    with faults.full_disk(proxy):
        rig.use("acp_status", {})
        left, before = rig.agent.fork(), rig.prompts[-1]
        rig.work(2)
        wait_for(lambda: "disk" in warnings(proxy))
    rig.work(2)
    proxy.restart()
    rig.step(agent=left)
    assert rig.prompts[-1].extends(before)
    assert "step 2" not in rig.use("search_context", {"query": "step"}, agent=left).text
    sums = json.loads(bili(proxy, "status", "--json"))["session"]["totals"]
    assert sums["calls"] + sums["hiddenRounds"] == len(rig.prompts)


def test_a_respelled_fork_outlives_its_parent(rig_for, own_proxy):
    rig = rig_for("chat", own_proxy)
    rig.work_until_folded(2)
    parent = re.search(r"\b[0-9a-f]{8}\b", bili(own_proxy, "sessions"))[0]
    rig.agent = rig.agent.fork(session="fork of " + rig.name)
    reasoning_becomes_text(rig.agent)
    rig.work(2)
    bili(own_proxy, "sessions", "rm", parent, "--yes")
    own_proxy.restart()
    assert rig.use("decompress", {"blockId": "m00004"}).text == rig.first_output()


def test_a_model_switch_on_a_full_disk_keeps_the_originals(rig_for, own_proxy):
    rig = rig_for("chat", own_proxy)
    rig.work_until_folded(2)
    own_proxy.get("stats")  # which waits for the writes
    reasoning_becomes_text(rig.agent)
    with faults.full_disk(own_proxy):
        rig.work(2)
        wait_for(lambda: "disk" in warnings(own_proxy))
    rig.work(3)
    assert "[Summary b1 of m00002" in rig.prompts[-1].text
    assert rig.use("decompress", {"blockId": "m00004"}).text == rig.first_output()
