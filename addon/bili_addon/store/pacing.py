"""Long jobs on the store run in small steps, so that the calls of every lane can write in between."""

import time
from collections.abc import Callable, Iterable

# SQLite has no queue for its write lock: whoever waits tries again every 25 ms or so, and must find it free.
_WORK_SECONDS, _PAUSE_SECONDS = 0.05, 0.03


def paced(steps: Iterable[None], pause: Callable[[float], object] = time.sleep) -> None:
    """Run a job whose every step is a short transaction. It stops early if `pause` returns something true."""
    rested_at = time.monotonic()
    for _ in steps:
        if time.monotonic() - rested_at > _WORK_SECONDS:
            if pause(_PAUSE_SECONDS):
                return
            rested_at = time.monotonic()
