"""`kill -9` at random moments of a conversation: `python -m tests.reliability.kills KILLS [FIRST_SEED]`."""

import random
import sys
import threading
from collections import Counter

from tests.proxy import Proxy
from tests.reliability.many import rig_for_seed
from tests.reliability.stored import opened
from tests.reliability.walk import APART, Walk

KILLS_A_CONVERSATION = 25


def survive(proxy, seed, kills):
    chance = random.Random(seed)
    with rig_for_seed(proxy, seed) as rig:
        walk = Walk(rig, seed)
        walk.work_until_folded()
        for _ in range(kills):
            # No step begins after the kill, or the dead proxy's last request could be checked as that step's.
            killed = threading.Event()
            timer = threading.Timer(chance.uniform(0, 0.4), _kill, (proxy, killed))
            timer.start()
            while not killed.is_set():
                walk.run(1)
            timer.join()
            proxy.restart()
            walk.check_hidden_originals()
            walk.work()
        walk.check_originals()
    with opened(proxy) as db:
        assert db.execute("PRAGMA integrity_check").fetchone()[0] == "ok"
    return walk.counts + Counter(kills=kills)


def _kill(proxy, killed):
    killed.set()
    proxy.kill9()


def main(kills, first_seed=0):
    with Proxy(APART) as proxy:
        for seed in range(first_seed, first_seed + kills // KILLS_A_CONVERSATION):
            print(f"seed {seed}: {dict(survive(proxy, seed, KILLS_A_CONVERSATION))}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
