"""The client's history, as spans of its request's bytes. Work follows what is new since an earlier request."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from bili_addon.dialects import ANY_CLIENT
from bili_addon.fold.history import Json, Kind, Turn, identify, numbered_turn
from bili_addon.fold.nesting import depth_of
from bili_addon.wire.base import Side, Wire
from bili_addon.wire.scan import Elements

_MOST_PARSED = 3000  # turns; a pass over a month-long history must not keep them all


class Lengthy(Exception):
    """More than `most_new` bytes would have to be parsed."""


class Span(NamedTuple):
    """Where a turn's bytes are, counted from the start of the array, with the hashes and totals up to its end."""

    start: int
    end: int
    hash: bytes
    outline: bytes
    refs: int
    nbytes: int


_ORIGIN = Span(0, 0, b"", b"", 0, 0)


@dataclass
class Parsed:
    """A turn that has been read, and how it was last written."""

    turn: Turn
    rendered_for: object = None
    rendered: bytes = b""


class Transcript:
    """The turns of one request. They are parsed on demand."""

    def __init__(self, wire: Wire, body: bytes, start: int, earlier: Iterable["Transcript"], most_new: int) -> None:
        self.wire, self.body, self.start = wire, body, start
        matches = ((self._shared(other), other) for other in earlier)
        shared, source = max(matches, key=lambda match: match[0], default=(0, None))
        # A turn is known to be over only if the next begins with the model's message.
        if source and shared and not self._begins_turn(source.spans[shared].start):
            shared -= 1
        self.spans: list[Span] = source.spans[:shared] if source else []
        self.base_ref: int = source.base_ref if source and shared else 1
        self._parsed: dict[int, Parsed] = (
            {i: p for i, p in source._parsed.copy().items() if i < shared} if source else {}
        )
        resume = source.spans[shared].start if source and shared else 0
        if 0 < most_new < len(body) - start - resume:
            raise Lengthy
        self._inherited, self._has_tools = len(self.spans), True
        self.depth = 0  # of the deepest message that is new
        self.end = self._scan(resume)

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, index: int) -> Turn:
        return (self._parsed.get(index) or self.parsed(index)).turn

    def ref_at(self, index: int) -> int:
        """The first ref of a turn; one past the last turn, the next free ref."""
        return self.base_ref + (self.spans[index - 1].refs if index else 0)

    def bytes_before(self, index: int) -> int:
        """The size of all turns before this one."""
        return self.spans[index - 1].nbytes if index else 0

    def parsed(self, index: int) -> Parsed:
        """A turn, read now if it has not been."""
        return self._parsed.get(index) or self._parse(index, self.raw(index))[0]

    def raw(self, index: int) -> memoryview:
        """A turn's messages as the client's own bytes."""
        span = self.spans[index]
        return memoryview(self.body)[self.start + span.start : self.start + span.end]

    def messages(self, index: int) -> list[Json]:
        """A fresh copy of a turn's messages, to edit."""
        return loaded(self.raw(index))

    def holds(self, opening: Turn) -> bool:
        """Whether this very turn is the first, as it is when another request with the same bytes took it over."""
        parsed = self._parsed.get(0)
        return parsed is not None and parsed.turn is opening

    def continues(self, other: "Transcript") -> bool:
        """Whether the other holds nothing, but for its last turn, that this one lacks."""
        last = max(len(other) - 2, 0)
        return last < len(self) and self.spans[last].outline == other.spans[last].outline

    def number_from(self, base_ref: int) -> None:
        """Give out refs from this one on."""
        if base_ref != self.base_ref:
            self.base_ref, self._parsed = base_ref, {}

    def declare_no_tools(self) -> None:
        """Tell this request's own turns that any tool calls in them are written in text."""
        self._has_tools = False
        for index in range(self._inherited, len(self)):
            if parsed := self._parsed.get(index):
                parsed.turn.has_tools = False

    def forget_all_but(self, indexes: Iterable[int]) -> None:
        """Free the memory of the other turns."""
        self._parsed = {index: parsed for index in indexes if (parsed := self._parsed.get(index))}

    def _shared(self, other: "Transcript") -> int:
        """How many of the other's turns, short of its last, have the same bytes here."""
        theirs = memoryview(other.body)[other.start :]
        low, high = 0, len(other) - 1 if other.wire is self.wire else 0
        # A bisection, after two guesses: most others differ in the first turn, and the rest only in the last few.
        guesses = iter((1, high - 1))
        while low < high:
            middle = next((guess for guess in guesses if low < guess <= high), (low + high + 1) // 2)
            begin = other.spans[low].start if low else 0
            if self.body.startswith(theirs[begin : other.spans[middle].start], self.start + begin):
                low = middle
            else:
                high = middle - 1
        return low

    def _begins_turn(self, place: int) -> bool:
        """Whether the message at this place is the model's."""
        return self.wire.side(next(iter(Elements(self.body, self.start + place)))[0]) is Side.MODEL

    def _scan(self, place: int) -> int:
        """Split the messages from this place on into turns. Returns where the array ends."""
        elements = Elements(self.body, self.start + place)
        first = last = self.start + place
        answered = False  # a message from the user's side has come since the turn began
        for message, start, end in elements:
            side, self.depth = self.wire.side(message), max(self.depth, depth_of(message))
            if side is Side.RESTART:
                self.spans, self._parsed, first, answered = [], {}, start, False
            elif side is Side.MODEL and answered:
                self._add(first, last)
                first, answered = start, False
            answered |= side is Side.USER or (side is Side.SYSTEM and bool(self.spans))
            last = end
        self._add(first, last)
        return elements.end

    def _add(self, start: int, end: int) -> None:
        """Add the turn that these bytes of the body hold."""
        before = self.spans[-1] if self.spans else _ORIGIN
        parsed, next_ref = self._parse(len(self.spans), memoryview(self.body)[start:end])
        # Some clients rewrite the opening on resume, so the outline of the rest does not depend on it.
        digests = identify(parsed.turn, before.hash, before.outline if len(self.spans) > 1 else b"")
        totals = next_ref - self.base_ref, before.nbytes + parsed.turn.nbytes
        self.spans.append(Span(start - self.start, end - self.start, *digests, *totals))

    def _parse(self, index: int, raw: memoryview) -> tuple[Parsed, int]:
        """Read a turn. Returns it with the next free ref."""
        messages = loaded(raw)
        parts = list(self.wire.parts(messages))
        if self.wire.spans_turns(messages):
            for part in parts:
                part.stateful |= part.kind in (Kind.OPAQUE, Kind.CALL)
        turn, next_ref = numbered_turn(parts, ANY_CLIENT, self.ref_at(index), self.wire.accepts_text(messages))
        turn.has_tools = self._has_tools
        if len(self._parsed) >= _MOST_PARSED:
            self._parsed = {}
        parsed = self._parsed[index] = Parsed(turn)
        return parsed, next_ref


def loaded(raw: bytes | memoryview) -> list[Json]:
    """The messages in a stretch of a JSON array."""
    messages: list[Json] = json.loads(b"".join((b"[", raw, b"]")))
    return messages
