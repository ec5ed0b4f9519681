"""A real proxy with a clock that can be moved, and what can be measured of its process."""

import mmap
import os
import re
import tempfile
import time
from pathlib import Path

import psutil

from tests.bench.client import Route
from tests.proxy import Proxy


class Clock:
    """How far a proxy's wall clock runs ahead, so that a pause of an hour takes no time."""

    def __init__(self):
        self._folder = tempfile.TemporaryDirectory()
        path = Path(self._folder.name) / "ahead"
        path.write_bytes(bytes(8))
        with path.open("r+b") as file:
            self._ahead = memoryview(mmap.mmap(file.fileno(), 0)).cast("d")
        folders = filter(None, [str(Path(__file__).with_name("clock")), os.environ.get("PYTHONPATH")])
        self.env = {"PYTHONPATH": os.pathsep.join(folders), "BENCH_CLOCK": path}

    def advance(self, seconds):
        self._ahead[0] += seconds


class Bili(Proxy):
    def __init__(self, window=None, flags=(), env=None):
        super().__init__({"compress": {"modelContextLimit": window}} if window else None, flags, env)

    def route(self, upstream):
        return Route(f"{self.url}/bili/{upstream.url}")

    def timed_restart(self):
        """Seconds from starting the process to its first answer."""
        self.stop()
        started = time.perf_counter()
        self.restart()
        return time.perf_counter() - started

    @property
    def cpu_seconds(self):
        return sum(psutil.Process(self.process.pid).cpu_times()[:2])

    @property
    def peak_bytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024

    @property
    def store_bytes(self):
        return sum(file.stat().st_size for file in self.data.iterdir() if file.is_file())
