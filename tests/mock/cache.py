"""The providers' prompt caches."""

from itertools import accumulate

from tests.mock.prompt import Usage, digest
from tests.mock.signatures import chain

LOOK_BACK = 20
MOST_WRITES = 4


class PrefixCache:
    def __init__(self):
        self._entries = set()

    def expire(self):
        self._entries.clear()

    def longest_match(self, model, items):
        """Every prefix is stored unasked, as at OpenAI and Google."""
        keys, sizes = _prefixes(model, items)
        hit = next((at for at in range(len(items), 0, -1) if keys[at] in self._entries), 0)
        self._entries.update(keys[hit:])
        return Usage(sizes[-1], sizes[hit])

    def marked_match(self, model, items, marks):
        """Only prefixes that end at a mark are stored, and one is found only a little before a mark: Anthropic."""
        keys, sizes = _prefixes(model, items)
        ends = [mark + 1 for mark in marks]
        hit = max((at for end in ends for at in _look_back(items, end) if keys[at] in self._entries), default=0)
        self._entries.update(keys[end] for end in ends)
        return Usage(sizes[-1], sizes[hit], sizes[max(ends, default=0)] - sizes[hit])

    def breakpoint_match(self, model, items, marks):
        """Prefixes are stored at the explicit marks and at the end, and found there or a little before the end."""
        keys, sizes = _prefixes(model, items)
        ends = [mark + 1 for mark in marks] + [len(items)]
        hit = max((at for at in (*ends, *_look_back(items, len(items))) if keys[at] in self._entries), default=0)
        self._entries.update(keys[end] for end in ends[-MOST_WRITES:])
        return Usage(sizes[-1], sizes[hit], sizes[-1] - sizes[hit])


def _prefixes(model, items):
    keys = list(accumulate(items, chain, initial=digest(model)))
    return keys, list(accumulate((item.tokens for item in items), initial=0))


def _look_back(items, end):
    positions = 0
    while end > 0 and positions < LOOK_BACK:
        yield end
        end -= 1
        in_a_run = items[end].kind in ("call", "result") and items[end - 1].kind == items[end].kind
        positions += not in_a_run
