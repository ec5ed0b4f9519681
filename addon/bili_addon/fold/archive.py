"""What the kernel needs of the store: originals to restore, and an index of them to search."""

from collections.abc import Iterator
from typing import Protocol

from bili_addon.fold.history import Turn
from bili_addon.fold.search.index import Searchable
from bili_addon.fold.view import Block


class Line(Protocol):
    """One line of conversation: a turn and all that led to it."""

    def turns(self, first_ref: int, last_ref: int) -> Iterator[Turn]: ...

    def block(self, number: int) -> Block | None: ...


class Archive(Searchable, Protocol):
    """All that one reader may recall: the present conversation, and perhaps others."""

    def alone(self) -> Searchable:
        """The present conversation without the others."""

    @property
    def provider(self) -> str:
        """The only provider that may be shown the other conversations; empty if any may."""

    def line(self, conversation: str = "") -> tuple[Line, str]:
        """A conversation by the start of its id, or else the present one, with its date and title. Raises `Refused`."""
