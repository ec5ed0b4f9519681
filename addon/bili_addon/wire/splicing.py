"""Joining the streams of several upstream rounds into the one stream that the client gets."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any

from bili_addon.fold.history import Json
from bili_addon.wire.sse import Event


class Splicer(ABC):
    """Passes each round's events on, without the calls that we answer ourselves.

    The events that end a stream are held back, since only then is it known whether another round follows.
    """

    def __init__(self, ours: Collection[str]) -> None:
        self.ours = ours  # the tools whose calls are hidden; may be changed between rounds
        self.may_leave_unfinished = False  # the client drops an item that is begun but never finished
        self.round = 0
        self.begin_round()

    def begin_round(self) -> None:
        """Get ready for the next upstream stream."""
        self.round += 1
        self.finished = False  # the reply is whole
        self.closed = False  # no further event can follow
        self.error: Json | None = None
        self.hid = self.round > 1  # the client's stream differs from the provider's
        self.held: list[Event] = []

    @abstractmethod
    def feed(self, event: Event) -> bytes:
        """Take in one event. Returns what to send the client now."""

    @abstractmethod
    def body(self) -> Any:
        """This round as it would have come unstreamed."""

    @abstractmethod
    def ending(self) -> bytes:
        """The events that end the client's stream, after the last round."""

    @abstractmethod
    def failure(self, error: Json) -> bytes:
        """The protocol's own error event, made from an error object."""

    @abstractmethod
    def keep_alive(self) -> bytes:
        """Something that the client takes as a sign of life, and otherwise ignores."""

    def passed(self, event: Event) -> bytes:
        """An event as it came, or nothing if it is part of the ending and so is held."""
        if not self.finished:
            return event.raw
        self.held.append(event)
        return b""

    def released(self) -> bytes:
        """The held events, as they came."""
        return b"".join(event.raw for event in self.held)


class Numbering:
    """The indexes under which the client sees the blocks of all rounds. They have no gaps where ours were."""

    def __init__(self) -> None:
        self.shown_as: dict[int, int | None] = {}  # by the provider's index in this round; None for a hidden block
        self._next = 0

    def add(self, index: int, hidden: bool, renumbering: bool) -> None:
        """Number a new block. It keeps the provider's index until something has been hidden."""
        if hidden:
            self.shown_as[index] = None
            return
        shown = self.shown_as[index] = self._next if renumbering else int(index)
        self._next = shown + 1

    def free(self, index: int) -> None:
        """Give the number of a block that was withdrawn to the next."""
        if self.shown_as[index] is not None:
            self._next -= 1
