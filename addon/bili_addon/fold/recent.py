"""The newest turns, which a fold must leave alone, short of an emergency."""

from bili_addon.fold.history import History
from bili_addon.fold.limits import Limits
from bili_addon.fold.view import View


def recent_start(history: History, view: View, limits: Limits, ahead: int = 0) -> int:
    """The oldest of the newest turns, which stay verbatim. `ahead` looks that many calls into the future."""
    start, left = len(history), limits.to_bytes(min(limits.recent_tokens, limits.room // 3))
    left -= ahead * left // (2 * max(limits.recent_turns, 1))
    while start > view.cut:
        left -= view.turn_bytes(history, start - 1)
        if left < 0 and len(history) - start + ahead >= max(limits.recent_turns, 1):
            break
        start -= 1
    return start
