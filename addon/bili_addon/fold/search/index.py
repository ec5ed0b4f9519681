"""What search needs of the store."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from bili_addon.fold.search.passages import Passage
from bili_addon.fold.search.periods import Period


@dataclass(frozen=True)
class Source:
    """The conversation that a passage belongs to."""

    conversation: str = ""
    title: str = ""
    present: bool = True  # the one from which the search is made, whose refs need no prefix

    @property
    def prefix(self) -> str:
        """What goes before a ref, for `restore` to find it."""
        return "" if self.present else f"{self.conversation[:8]}:"


@dataclass(frozen=True)
class Located:
    """A passage with its conversation and its date."""

    passage: Passage
    source: Source
    at: float


class Index(Protocol):
    """The passages that one search may see, by number.

    Neighbours in a conversation have consecutive numbers, and later passages larger ones. The present conversation's
    come last.
    """

    now: float  # the time of the search
    size: int  # the number of passages
    mean_length: float
    present_from: int  # the first number of the present conversation
    incomplete: bool  # whether some conversations were left out, because they are still being indexed

    def holding(self, term: str) -> set[int]:
        """The passages with this term."""

    def holding_prefix(self, prefix: str) -> set[int]:
        """The passages with a term that begins with `prefix`, and perhaps a few others."""

    def during(self, period: Period) -> set[int]:
        """The passages whose date is in the period."""

    def length(self, number: int) -> int:
        """A passage's count of distinct words; 0 if there is no such passage."""

    def read(self, number: int) -> Located | None:
        """A passage; None if it may not be seen, or is gone."""


class Searchable(Protocol):
    def index(self) -> AbstractContextManager[Index]: ...
