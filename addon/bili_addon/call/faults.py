"""Faults in bili's own code. They are logged and shown to the user, and the call goes on."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from bili_addon.activity import Activity

logger = logging.getLogger("bili")


@contextmanager
def contained(activity: Activity, consequence: str) -> Iterator[None]:
    """For work that a call can do without. `consequence` completes "a fault in bili …"."""
    try:
        yield
    except Exception:
        report(activity, consequence)


def report(activity: Activity, consequence: str) -> None:
    """Report the exception that is being handled."""
    logger.exception("a fault in bili %s", consequence)
    activity.warn(f"a fault in bili {consequence}; the log has the details")
