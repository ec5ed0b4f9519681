"""Eight conversations at a time, with faults, on one proxy: `python -m tests.reliability.soak MINUTES`."""

import sys
import threading
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count, cycle, takewhile
from statistics import fmean

import psutil

from tests.proxy import Proxy
from tests.reliability import faults
from tests.reliability.many import rig_for_seed
from tests.reliability.walk import APART, Walk

CONVERSATIONS, MOVES, PAUSE_SECONDS, FAULT_SECONDS = 8, 250, 0.15, 3


def converse(proxy, first_seed, deadline, store_is_sound):
    counts = Counter()
    for seed in takewhile(lambda _: time.monotonic() < deadline, count(first_seed, CONVERSATIONS)):
        try:
            with rig_for_seed(proxy, seed) as rig:
                rig.provider.rules.window *= 10  # while the store is down, nothing is folded
                walk = Walk(rig, seed)
                while walk.counts["calls"] < MOVES and time.monotonic() < deadline:
                    walk.run(1)
                    time.sleep(PAUSE_SECONDS)
                with store_is_sound:
                    walk.check_originals()
            counts += walk.counts + Counter(["conversations"])
        except Exception:
            counts["failed"] += 1
            print(f"seed {seed}: {traceback.format_exc(-2)}", flush=True)
    return counts


def is_level(name, values, allowance):
    """The proxy's caches fill during the first third of half an hour."""
    third = max(len(values) // 3, 1)
    middle, last = fmean(values[-2 * third : -third] or values), fmean(values[-third:])
    print(f"mean {name}: {middle:.0f} in the middle third, {last:.0f} in the last")
    return last <= middle * allowance


def main(minutes):
    deadline, store_is_sound = time.monotonic() + 60 * minutes, threading.Lock()
    with Proxy(APART) as proxy, ThreadPoolExecutor(CONVERSATIONS) as pool:
        talks = [pool.submit(converse, proxy, seed, deadline, store_is_sound) for seed in range(CONVERSATIONS)]
        process, samples = psutil.Process(proxy.process.pid), []
        print("minute  MB  files  threads")
        for minute, fault in zip(range(1, minutes + 1), cycle((faults.full_disk, faults.locked)), strict=False):
            time.sleep(30)
            with store_is_sound, fault(proxy):
                time.sleep(FAULT_SECONDS)
            time.sleep(30 - FAULT_SECONDS)
            megabytes, files = process.memory_info().rss // 10**6, process.num_fds()
            samples.append((megabytes, files))
            print(f"{minute:6} {megabytes:3} {files:6} {process.num_threads():8}", flush=True)
        counts = sum((talk.result() for talk in talks), Counter())
        counts["tracebacks"] = proxy.log.read_text().count("Traceback")
    print(dict(counts))
    megabytes, files = zip(*samples, strict=True)
    level = is_level("MB", megabytes, 1.05) & is_level("files", files, 1.25)
    return bool(counts["failed"] or counts["tracebacks"] or not level)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1])))
