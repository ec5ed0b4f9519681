"""The two units of size. Text is measured in bytes; windows, budgets and prices are in tokens.

Both are plain integers when the program runs. The type checker keeps a unit through sums of the same unit and loses it
through any other, so neither the other unit nor a count of characters can be passed where one is expected.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:

    class _Size(int):
        def __add__(self, other: Self, /) -> Self: ...  # type: ignore[override]
        def __sub__(self, other: Self, /) -> Self: ...  # type: ignore[override]
        def __mul__(self, times: int, /) -> Self: ...
        def __floordiv__(self, parts: int, /) -> Self: ...

    class Bytes(_Size): ...

    class Tokens(_Size): ...

else:
    Bytes = Tokens = int

NO_BYTES, NO_TOKENS = Bytes(0), Tokens(0)


def total(sizes: Iterable[Bytes]) -> Bytes:
    """The sum of some sizes."""
    return Bytes(sum(sizes))


class Allowance:
    """A number of bytes that is spent piece by piece."""

    def __init__(self, nbytes: Bytes) -> None:
        self._left = nbytes

    def take(self, nbytes: Bytes) -> bool:
        """Spend this much if it is left, and say whether it was."""
        if nbytes > self._left:
            return False
        self._left -= nbytes
        return True
