"""What this process has seen, so that "is it working?" always has an answer."""

import logging
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

logger = logging.getLogger("bili")

MAX_KEYS = 100
MAX_KEY_LENGTH = 300
SIDE_REQUEST = "a side request, or a short one with no tools"
OTHERS = "(others)"
TOKEN_LIKE = re.compile(r"(?<=/)(?=[^/]*\d)[^/]{24,}")


class Activity:
    """Counters in memory. They hold no conversation text and no query string, and stay small for ever."""

    def __init__(self) -> None:
        self.started_at = time.time()
        self.model_calls = 0
        self.in_flight = 0
        self.tunnels: Counter[str] = Counter()
        self.unrecognised_paths: Counter[str] = Counter()
        self.passes: Counter[str] = Counter()
        self.declined_websockets = 0
        self.warnings: Counter[str] = Counter()

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Count a request as in flight while this lasts."""
        self.in_flight += 1
        try:
            yield
        finally:
            self.in_flight -= 1

    def tunnelled(self, host: str) -> None:
        """Note a connection that was relayed without being decrypted."""
        _count(self.tunnels, host)

    def unrecognised(self, url: str) -> None:
        """Note a decrypted request that is no model call."""
        target = urlsplit(url)
        # Some services keep a token in the path.
        _count(self.unrecognised_paths, f"{target.hostname}{TOKEN_LIKE.sub('…', target.path)}")

    def passed(self, reason: str) -> None:
        """Note a model call that went upstream without being folded."""
        _count(self.passes, reason)

    def warn(self, message: str) -> None:
        """Keep something that the user should know. It is logged the first time only."""
        if _count(self.warnings, message) == 1:
            logger.warning("%s", message)

    def snapshot(self) -> dict[str, Any]:
        """The counters under their names in `/__bili/stats`."""
        return {
            "modelCalls": self.model_calls,
            "inFlight": self.in_flight,
            "blindTunnels": dict(self.tunnels.most_common()),
            "unrecognizedPaths": dict(self.unrecognised_paths.most_common()),
            "passedThrough": dict(self.passes.most_common()),
            "declinedWebSockets": self.declined_websockets,
            "warnings": list(self.warnings),
        }


def _count(counter: Counter[str], key: str) -> int:
    """Add one, and return the count. Keys beyond the limit are counted together."""
    key = key[:MAX_KEY_LENGTH]
    if key not in counter and len(counter) >= MAX_KEYS:
        key = OTHERS
    counter[key] += 1
    return counter[key]
