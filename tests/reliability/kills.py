"""`kill -9` at random moments of a conversation: `python -m tests.reliability.kills KILLS`."""

import random
import sys
import threading
from collections import Counter

from tests.folding.rig import SMALL
from tests.proxy import Proxy
from tests.reliability.many import rig_for_seed
from tests.reliability.stored import opened
from tests.reliability.walk import Walk

KILLS_A_CONVERSATION = 25


def survive(proxy, seed, kills):
    chance = random.Random(seed)
    with rig_for_seed(proxy, seed) as rig:
        walk = Walk(rig, seed)
        walk.work_until_folded()
        for _ in range(kills):
            timer = threading.Timer(chance.uniform(0, 0.4), proxy.kill9)
            timer.start()
            while timer.is_alive():
                walk.run(1)
            proxy.restart()
            walk.check_hidden_originals()
            walk.work()
        walk.check_originals()
    with opened(proxy) as db:
        assert db.execute("PRAGMA integrity_check").fetchone()[0] == "ok"
    return walk.counts + Counter(kills=kills)


def main(kills):
    with Proxy(SMALL) as proxy:
        for seed in range(kills // KILLS_A_CONVERSATION):
            print(f"seed {seed}: {dict(survive(proxy, seed, KILLS_A_CONVERSATION))}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]))
