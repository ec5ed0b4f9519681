"""Seeded prose, code and command output. Words follow Zipf's law, and new names keep appearing, as in real work."""

import random
from functools import cache
from itertools import accumulate, product

SYLLABLES = ["".join(sounds) for sounds in product("bcdfghklmnprstvw", "aeiou", ["", "n", "r", "st", "l"])]
WORDS = 30_000
CODE = (
    "def {0}_{1}({2}, {3}={n}):",
    "    {0}_{1} = self.{2}.{3}({4}, {n})",
    '    if {0}.{1} is None or {2}["{3}"] > {n}:',
    '        raise {Name}Error("{1} {2} {3} {4}")',
    "    for {0} in {1}_{2}({3}.{4}):",
    "    return {Name}({1}={2}_{3}, {4}={n})",
    "    # {Name} {1} {2} {3} {4} {5}.",
    "from {0}.{1} import {2}_{3}",
)
OUTPUT = (
    "tests/{0}/test_{1}.py::test_{2}_{3}_{4} PASSED [{n} ms]",
    "src/{0}/{1}.py:{n}:    {2}_{3} = {4}({5})",
    "{hash:08x} {Name} {1} {2} {3} {4}",
    "INFO {0}.{1} request={hash:08x} {2} {3} in {n} ms",
    '  File "src/{0}/{1}.py", line {n}, in {2}_{3}',
)


@cache
def vocabulary():
    """The words, commonest first, and their cumulative weights."""
    chance = random.Random(0)
    words = ["".join(chance.choices(SYLLABLES, k=1 + (rank > 60) + (rank > 5000))) for rank in range(WORDS)]
    return words, list(accumulate(1 / (rank + 3) for rank in range(WORDS)))


class Writer(random.Random):
    def words(self, count):
        words, weights = vocabulary()
        return self.choices(words, cum_weights=weights, k=count)

    def size(self, median, spread, most):
        """A heavy-tailed whole number."""
        return max(1, min(most, round(median * self.lognormvariate(0, spread))))

    def prose(self, length):
        """About `length` characters."""
        sentences = []
        while length > 0:
            sentences.append(" ".join(self.words(self.randint(5, 16))).capitalize() + ".")
            length -= len(sentences[-1]) + 1
        return " ".join(sentences)

    def lines(self, shapes, count):
        """One file or one output keeps to its own few names."""
        names = self.words(12 + count // 3)
        return [self._filled(shape, self.choices(names, k=6)) for shape in self.choices(shapes, k=count)]

    def _filled(self, shape, words):
        return shape.format(*words, Name=words[0].title(), n=self.getrandbits(9), hash=self.getrandbits(32))
