"""The recent zone: the newest turns, which a fold leaves alone, short of an emergency."""

from bili_addon.fold.history import History
from bili_addon.fold.limits import Limits
from bili_addon.fold.units import Tokens
from bili_addon.fold.view import View


def recent_start(history: History, view: View, limits: Limits) -> int:
    """The first turn of the zone, which holds the newest few turns and any more that fit in its tokens."""
    start, left = len(history), limits.to_bytes(min(Tokens(limits.recent_tokens), limits.room // 3))
    while start > view.cut:
        left -= view.turn_bytes(history, start - 1)
        if left < 0 and len(history) - start >= max(limits.recent_turns, 1):
            break
        start -= 1
    return start
