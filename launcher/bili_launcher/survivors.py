"""The processes that a client has left running, and that still have its lane as their proxy."""

import math
import time
from contextlib import suppress

import psutil

from bili_addon.lane import RUN_VARIABLE
from bili_launcher.lanes import LOOPBACK

QUICK_POLL_SECONDS, SLOW_POLL_SECONDS = 0.02, 1


def wait(run: str, port: int, seconds: float = math.inf) -> list[psutil.Process]:
    """Wait until the launch's last process has ended, or for `seconds`. Returns those that are left."""
    deadline = time.monotonic() + seconds
    left = _find(run, port)
    while left and time.monotonic() < deadline:
        time.sleep(SLOW_POLL_SECONDS if math.isinf(seconds) else QUICK_POLL_SECONDS)
        # All processes are searched only when the known ones have gone, as they may have started others.
        left = list(filter(_is_alive, left)) or _find(run, port)
    return left


def names(processes: list[psutil.Process]) -> list[str]:
    """The program name of each process that is still there."""
    found = []
    for process in processes:
        with suppress(psutil.Error):
            found.append(process.name())
    return found


def _find(run: str, port: int) -> list[psutil.Process]:
    """The processes that use the lane now."""
    found: list[psutil.Process] = []
    seen: set[int] = set()
    # A daemon that is detaching may fork and exit while we look, so new pids are looked at until there are none.
    while not found and (new := set(psutil.pids()) - seen):
        seen |= new
        for pid in new:
            with suppress(psutil.Error, OSError):
                if _uses_the_lane(process := psutil.Process(pid), run, port):
                    found.append(process)
    return found


def _uses_the_lane(process: psutil.Process, run: str, port: int) -> bool:
    """Whether its environment leads to the lane. Unlike its parent, that stays the same when a process detaches."""
    variables = process.environ()
    if RUN_VARIABLE in variables:
        return variables[RUN_VARIABLE] == run
    # Some programs pass on only the variables that they know.
    proxies = (value for name, value in variables.items() if name.upper() in ("HTTPS_PROXY", "HTTP_PROXY"))
    return f"http://{LOOPBACK}:{port}" in proxies and process.create_time() >= psutil.Process().create_time()


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
