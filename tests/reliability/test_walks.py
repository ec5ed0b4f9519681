"""Generated conversations. `walk.py` holds the checks that every request and reply must pass."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.proxy import Proxy
from tests.reliability import kills
from tests.reliability.many import rig_for_seed
from tests.reliability.stored import opened
from tests.reliability.walk import APART, Walk


def walked(proxy, seed, moves):
    with rig_for_seed(proxy, seed) as rig:
        walk = Walk(rig, seed)
        walk.work_until_folded()
        walk.run(moves)
        walk.check_originals()
    assert "Traceback" not in proxy.log.read_text()
    return walk.counts


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 4, 13, 6, 15])
def test_any_conversation_stays_valid_only_grows_between_folds_and_loses_nothing(proxy, seed):
    assert walked(proxy, seed, 30)["restored"]


def test_kills_at_random_moments_lose_no_hidden_original(proxy):
    assert kills.survive(proxy, seed=4, kills=2)["restored"]


def test_eight_lanes_create_and_share_one_store(tmp_path):
    lanes = [Proxy(APART, home=tmp_path) for _ in range(8)]
    with ExitStack() as stack, ThreadPoolExecutor(len(lanes)) as pool:
        list(pool.map(stack.enter_context, lanes))
        counts = list(pool.map(walked, lanes, range(8), [0] * 8))
        assert [lane.get("stats")["warnings"] for lane in lanes] == [[]] * 8
    with opened(lanes[0]) as db:
        assert db.execute("PRAGMA integrity_check").fetchone()[0] == "ok"
        assert db.execute("SELECT count(DISTINCT run) FROM calls").fetchone()[0] == 8
    assert all(count["restored"] for count in counts)
