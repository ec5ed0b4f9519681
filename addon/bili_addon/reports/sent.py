"""A conversation's newest request, read from the bytes that went to the provider.

The bytes give the passages, their text and their order. The client's history and the view only supply labels, so
whatever else edits a request, the record stays true. Text that the store already holds is kept as a pointer.
"""

import json
import sqlite3
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

from bili_addon.fold.history import Kind, Part
from bili_addon.fold.view import View
from bili_addon.reports import passages
from bili_addon.reports.passages import Passage
from bili_addon.store import codec, requests
from bili_addon.store.originals import Originals
from bili_addon.wire.request import Request

_NEVER_STORED = (Kind.RULE, Kind.REMINDER)  # in the opening turn
_EXCHANGES = (Kind.CALL, Kind.RESULT)


@dataclass(frozen=True)
class SentTool:
    name: str
    length: int  # of its definition as sent, in characters
    full_length: int  # of the client's definition; 0 for one of bili's own

    @property
    def state(self) -> str:
        if not self.full_length:
            return "bili's"
        return "dormant" if self.length < self.full_length else "whole"


@dataclass(frozen=True)
class SentRequest:
    at: float
    passages: list[Passage]
    tools: list[SentTool]
    exact: bool = True  # false for one that was rebuilt from the stored view


@dataclass(frozen=True)
class _Record:
    request: SentRequest  # without the text and media of the passages in `pointers`
    tip: str  # the key, in hex, of the request's last turn
    pointers: list[tuple[int, int, int]]  # a passage's index, its turn's position, and its part's index there


def read(body: bytes, given: Request, view: View, at: float) -> SentRequest:
    """Read `body`, which was written from the client's request `given` under `view`."""
    sent, labels = Request(given.wire, body), _Labels(given, view)
    system = given.wire.instructions(sent.envelope.fields)
    found = [Passage(Kind.RULE.value, "", "", withheld=len(system))] if system else []
    for position in range(len(sent.history)):
        for part in _as_sent(sent, position):
            found += labels.passages_of(part)
    full_lengths = {name: len(json.dumps(definition)) for name, definition in given.tools.items()}
    tools = [SentTool(name, len(json.dumps(tool)), full_lengths.get(name, 0)) for name, tool in sent.tools.items()]
    return SentRequest(at, found, tools)


def save(db: sqlite3.Connection, conversation: str, request: SentRequest, tip: bytes, shown: list[int]) -> None:
    """Keep the request in place of the conversation's last. `shown` has the positions of the turns that it holds."""
    places = {
        (part.content, part.media): (position, index)
        for position, turn in Originals(db, tip).at(shown).items()
        for index, part in enumerate(turn.parts)
    }
    kept, pointers = list(request.passages), []
    for index, passage in enumerate(kept):
        if place := places.get((passage.text, passage.media)):
            kept[index] = replace(passage, text="", media=())
            pointers.append((index, *place))
    requests.save(db, conversation, _Record(replace(request, passages=kept), tip.hex(), pointers))


def load(db: sqlite3.Connection, conversation: str) -> SentRequest | None:
    """The request that was last saved, whole, or None."""
    if not (stored := requests.load(db, conversation)):
        return None
    record = codec.typed(stored, _Record)
    positions = {position for _, position, _ in record.pointers}
    turns = Originals(db, bytes.fromhex(record.tip)).at(sorted(positions))
    if len(turns) < len(positions):
        return None
    whole = list(record.request.passages)
    for index, position, part_index in record.pointers:
        part = turns[position].parts[part_index]
        whole[index] = replace(whole[index], text=part.content, media=part.media)
    return replace(record.request, passages=whole)


class _Labels:
    """Says what each part of a sent request is, by finding its text in the client's request or in the view."""

    def __init__(self, given: Request, view: View) -> None:
        self._has_call_ids = given.wire.gives_call_ids
        self._ours: dict[str, list[Passage]] = {}
        self._theirs: dict[tuple[object, ...], deque[Passage]] = defaultdict(deque)
        for position in view.shown(len(given.history)):
            turn, patch = given.history[position], view.patch(position)
            self._ours |= passages.additions(view, position)
            for part in _as_sent(given, position):
                passage = passages.patched(part, turn, patch)
                key = self._key(part, passage.text)
                if position == 0 and part.kind in _NEVER_STORED:
                    passage = _withheld(passage)
                self._theirs[key].append(passage)

    def passages_of(self, part: Part) -> list[Passage]:
        """Usually one. Some protocols join bili's texts to the end of the client's, and those are taken apart."""
        text, added = part.content, list[Passage]()
        while not self._theirs[self._key(part, text)] and (ours := self._ending(text)):
            added[:0] = self._ours[ours]
            text = text.removesuffix(ours).removesuffix("\n\n")
            if not text and part.kind is not Kind.RESULT:
                return added
        if waiting := self._theirs[self._key(part, text)]:
            passage = waiting.popleft()
            return [passage if passage.withheld else replace(passage, media=part.media), *added]
        return [_unmatched(part, text), *added]

    def _ending(self, text: str) -> str:
        """The longest of bili's texts with which this one ends."""
        return max(filter(text.endswith, self._ours), key=len, default="")

    def _key(self, part: Part, text: str) -> tuple[object, ...]:
        kind = Kind.SAID if part.kind is Kind.REMINDER else part.kind  # a stub can turn one into the other
        return kind, part.call_id if self._has_call_ids else part.tool, text


def _unmatched(part: Part, text: str) -> Passage:
    """A part that is neither the client's nor a text of the view: of a hidden round, or a rewritten system prompt."""
    passage = replace(passages.hidden(part), text=text)
    if part.kind in _NEVER_STORED:
        return _withheld(passage)
    if part.kind is Kind.SAID:
        return replace(passage, kind=passages.RECALL if part.media else passages.NOTICE)
    return replace(passage, by_bili=part.kind in _EXCHANGES)  # the client got the words of every round


def _withheld(passage: Passage) -> Passage:
    return replace(passage, ref="", text="", withheld=len(passage.text))


def _as_sent(request: Request, position: int) -> Iterator[Part]:
    """A turn's parts in the order of the request. The history puts each result after its call instead."""
    by_place: dict[object, deque[Part]] = defaultdict(deque)
    for part in request.history[position].parts:
        by_place[part.kind, part.place].append(part)
    for part in request.wire.parts(request.history.messages(position)):
        yield by_place[part.kind, part.place].popleft()
