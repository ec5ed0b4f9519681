"""A long history costs its own conversation once, and costs the others nothing."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.folding.rig import bulk
from tests.proxy import wait_for
from tests.reliability.stored import opened


@pytest.mark.parametrize("stage", ["_scan", "plan", "save_turns"])
def test_other_calls_go_on_however_long_the_first_sight_of_a_history_takes(rig_for, sabotaged_proxy, stage):
    long, short = rig_for("chat", sabotaged_proxy), rig_for("chat", sabotaged_proxy)
    short.step()
    sabotaged_proxy.get("stats")  # which waits for the writes
    for number in range(300):
        long.agent.history.append({"role": "assistant", "content": f"Part {number}."})
        long.agent.tell(bulk(number, 40))
    held = Path(sabotaged_proxy.env["SABOTAGE"], f"{stage}.held")
    held.with_suffix(".hold").touch()
    with ThreadPoolExecutor(1) as pool:
        taken_up = pool.submit(long.step)
        try:
            wait_for(held.exists)
            assert short.step().finished
            assert sabotaged_proxy.get("health")["ok"]
            assert not long.prompts
        finally:
            held.unlink(missing_ok=True)
        assert taken_up.result().finished


def test_a_call_writes_only_what_is_new(rig_for, proxy):
    def bytes_written_by(calls):
        proxy.get("stats")
        with opened(proxy) as db:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            rig.work(calls)
            proxy.get("stats")
            return (proxy.data / "bili.db-wal").stat().st_size

    rig = rig_for("chat", proxy)
    rig.lines = 20
    early = bytes_written_by(20)
    rig.work(300)
    assert 0 < bytes_written_by(20) < 2 * early
