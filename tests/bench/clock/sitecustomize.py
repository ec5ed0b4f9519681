"""Loaded into a proxy through PYTHONPATH: puts `time.time()` ahead by the seconds in the file at BENCH_CLOCK."""

import mmap
import os
import time
from pathlib import Path

with Path(os.environ["BENCH_CLOCK"]).open("r+b") as file:
    ahead = memoryview(mmap.mmap(file.fileno(), 0)).cast("d")
real_time = time.time
time.time = lambda: real_time() + ahead[0]
