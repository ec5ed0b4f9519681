"""Many more walks than the tests take: `python -m tests.reliability.many FIRST_SEED LAST_SEED`."""

import sys
import traceback
from collections import Counter

from tests.folding.rig import SMALL, WINDOW, Rig
from tests.mock.agents import AGENTS
from tests.proxy import Proxy
from tests.reliability.walk import APART, Walk

MOVES = 120
SETTINGS = ({}, {}, {"promptPack": "strict"}, {"budget": 20_000}, {"nudgeGrowthTokens": 6000})


def rig_for_seed(proxy, seed):
    """Sixteen seeds in a row cover each protocol with and without a session id, streamed and not, by either way in."""
    options = {"stream": seed // 8 % 2 == 0} | ({"session": None} if seed // 4 % 2 else {})
    options |= {"intercepted": seed % 3 == 0}
    return Rig(list(AGENTS)[seed % 4], proxy, {"window": WINDOW}, **options)


def walk_with_restart(proxy, seed):
    with rig_for_seed(proxy, seed) as rig:
        walk = Walk(rig, seed)
        walk.work_until_folded()
        walk.run(MOVES * 2 // 3)
        proxy.restart()
        walk.run(MOVES // 3)
        walk.check_originals()
    assert "Traceback" not in proxy.log.read_text()
    return walk.counts


def main(first, last):
    counts = Counter()
    for seed in range(first, last + 1):
        try:
            with Proxy(APART | {"compress": SMALL["compress"] | SETTINGS[seed % len(SETTINGS)]}) as proxy:
                counts += walk_with_restart(proxy, seed)
        except Exception:
            counts["failed"] += 1
            print(f"seed {seed}: {traceback.format_exc(-2)}", flush=True)
    print(dict(counts))
    return bool(counts["failed"])


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
