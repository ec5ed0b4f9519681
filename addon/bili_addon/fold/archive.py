"""What the kernel needs of stored originals. An archive holds one line of conversation and nothing else."""

from collections.abc import Iterator
from typing import Protocol

from bili_addon.fold.history import Turn
from bili_addon.fold.view import Block


class Archive(Protocol):
    def __len__(self) -> int:
        """The number of turns."""

    def matching(self, term: str) -> set[int]:
        """Documents that may hold the term. Newer turns have larger numbers."""

    def document(self, number: int) -> Turn | Block: ...

    def turns(self, first_ref: int, last_ref: int) -> Iterator[Turn]: ...

    def block(self, number: int) -> Block | None: ...
