"""Passages, the unit that search ranks: up to a thousand characters of one message, result or summary.

The index names a passage by its turn and its place among that turn's passages. After a change in how they are cut or
what their terms are, raise `store.segments.VERSION`.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from hashlib import blake2b

from bili_addon.fold.actions import Verb, file_name
from bili_addon.fold.history import Exchange, Kind, Part, Turn, encode, label
from bili_addon.fold.stubs import clip
from bili_addon.fold.unwrap import readable
from bili_addon.fold.view import Block

SUMMARY = "summary"
# Whole lines where they fit; failing that, whole words.
_PASSAGE = re.compile(r".{1,1000}(?:\n|\Z)|.{1,1000}\W|.{1,1000}", re.DOTALL)
_LONGEST_LOCATOR, _LOCATOR_SHOWN = 200, 60  # characters


@dataclass(frozen=True)
class Document:
    """The text of one message, call, result or summary, and what is known about it."""

    ref: str  # m00042 or b3
    kind: str
    text: str
    tool: str = ""
    locator: str = ""  # its call's path or command, or its speaker's name, which is searched as part of it
    path: str = ""
    # A document is superseded by a later one that has its topic among those that it renews.
    topic: str = ""
    renews: tuple[str, ...] = ()
    is_speech: bool = False  # said by a person or the model, and so perhaps the answer to what came before
    is_answer: bool = False  # the model's last, which no history holds yet

    @property
    def origin(self) -> str:
        """Says to a reader where the text came from."""
        locator = self.locator if self.kind == Kind.RESULT else self.path
        if locator.startswith(self.path) and self.path and len(locator) > _LOCATOR_SHOWN:
            locator = "…" + locator[-_LOCATOR_SHOWN:]  # a path's end says the most
        return " ".join(filter(None, (self.kind, self.tool, clip(locator, _LOCATOR_SHOWN + 1))))


@dataclass(frozen=True)
class Passage:
    document: Document
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.document.text[self.start : self.end]


def of_turn(turn: Turn, blocks: list[Block], answer: Turn | None) -> list[Passage]:
    """The passages of a turn, of the summaries that were applied at it, and of its answer. Thinking is left out."""
    documents = [*_documents(turn), *map(_summary, blocks)]
    if answer:
        documents += [replace(document, is_answer=True) for document in _documents(answer)]
    return [Passage(each, *cut.span()) for each in documents for cut in _PASSAGE.finditer(each.text)]


def _documents(turn: Turn) -> Iterator[Document]:
    exchanges = {part.ref: exchange for exchange in turn.exchanges for part in (exchange.call, exchange.result)}
    for part in turn.parts:
        if part.kind in (Kind.CALL, Kind.RESULT) and part.ref in exchanges:
            yield _of_exchange(part, exchanges[part.ref])
        elif part.kind is not Kind.THINKING:
            kind, is_speech = turn.kind_of(part), part.kind is Kind.PROSE or any(part is each for each in turn.typed)
            yield Document(
                label(part.ref), kind, readable(part), part.tool or part.name, part.name, is_speech=is_speech
            )


def _of_exchange(part: Part, exchange: Exchange) -> Document:
    """A file's text is superseded by a change to the file, and a command's output by the same command's next."""
    call, action, is_result = exchange.call, exchange.action, part.kind is Kind.RESULT
    topic, renews = "", False
    if action.path:
        topic = _topic("file", file_name(action.path))
        renews = not is_result and action.verb in (Verb.WRITE, Verb.EDIT) and not exchange.failed
    elif action.verb is Verb.RUN and is_result and call.arguments:  # with none, nothing says that two calls are alike
        command = f"{call.tool}{action.subject}" if action.subject else call.content
        topic, renews = _topic("call", command), True
    locator = action.locator[:_LONGEST_LOCATOR] if is_result else action.path
    renewed = (topic,) if renews else ()
    return Document(label(part.ref), part.kind.value, readable(part), part.tool, locator, action.path, topic, renewed)


def _summary(block: Block) -> Document:
    """A summary is superseded by the one that it was distilled into."""
    sources = tuple(_topic(SUMMARY, str(number)) for number in block.sources)
    topic = _topic(SUMMARY, str(block.number))
    return Document(f"b{block.number}", SUMMARY, block.summary, topic=topic, renews=sources)


def _topic(kind: str, name: str) -> str:
    """A term for the index that no word can equal."""
    return "#" + blake2b(encode(f"{kind} {name}"), digest_size=6).hexdigest()
