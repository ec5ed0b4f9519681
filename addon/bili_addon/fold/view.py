"""A view: everything that we apply to a history before it goes upstream.

All text in a view is final. It is stored, and replayed unchanged until a fold replaces the view.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from itertools import groupby

from bili_addon.fold.history import History, Json, Kind, Part, Turn, byte_size
from bili_addon.fold.prompts import Pack

# The version of the rules by which a view is written into a request. A stored view keeps its own until the next fold.
LAYOUT = 1


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: Json


@dataclass(frozen=True)
class Round:
    """One upstream reply, as the provider's own messages, with our answers to the calls in it that were ours."""

    messages: tuple[str, ...]
    answers: tuple[Part, ...] = ()
    nbytes: int = 0  # of the calls and thinking that the client did not see


@dataclass(frozen=True)
class TurnPatch:
    """What we do to one turn."""

    edits: Mapping[str, str] = field(default_factory=dict)  # part key -> its new text, or a call's new arguments
    notices: tuple[str, ...] = ()
    rounds: tuple[Round, ...] = ()  # stand in for the reply that the client holds
    protocol: str = ""  # that the rounds are written in
    paused: bool = False  # the rounds stand in for the first message only; the client let the model go on from it

    @cached_property
    def nbytes(self) -> int:
        return sum(map(byte_size, (*self.edits.values(), *self.notices))) + rounds_bytes(self.rounds)


UNPATCHED = TurnPatch()


@dataclass(frozen=True)
class Task:
    """A finished task, as the log lists it."""

    date: str  # on which it ended, as 2027-01-04
    title: str  # the opening words of the message that began it
    outcome: str


@dataclass(frozen=True)
class Block:
    """Text that stands for a range of refs, and is stored under a number (b7) so that it can be opened."""

    number: int
    tier: int  # 1 summarises turns, 2 and 3 summarise summaries, and `LOG_TIER` belongs to the task log
    first_ref: int
    last_ref: int
    summary: str
    sources: tuple[int, ...] = ()  # the blocks that it replaced
    task: Task | None = None


LOG_TIER = 0


@dataclass(frozen=True)
class Rule:
    """An instruction of the user's that outlasts its task, in the words that they typed."""

    text: str
    ref: int  # of the message that holds it
    date: str = ""


class Holds(StrEnum):
    BLOCK = "block"
    WORDS = "words"  # a user message, verbatim
    CODE = "code"  # that the model wrote to a file
    POINTER = "pointer"  # says where something went
    NOTE = "note"


@dataclass(frozen=True)
class Section:
    holds: Holds
    text: str
    fold: int  # sections of one fold are sent as one text, which later folds leave alone
    first_ref: int = 0
    last_ref: int = 0
    block: int = 0
    tier: int = 0
    path: str = ""
    verb: str = ""
    stale: bool = False
    body_at: int = 0  # where the text begins after its title

    @property
    def body(self) -> str:
        """The text without its title."""
        return self.text[self.body_at :]


@dataclass(frozen=True)
class IndexEntry:
    """A line of the index: a file or command, and where its newest traces are."""

    subject: str
    refs: Mapping[str, int]  # verb -> ref
    outline: str = ""


@dataclass(frozen=True)
class View:
    pack: Pack
    tools: tuple[Tool, ...]
    folds: int = 0
    head: tuple[Section, ...] = ()
    desk: tuple[str, ...] = ()  # checkpoint and index: each fold rewrites them, so they follow the cache breakpoint
    checkpoint: str = ""
    index: tuple[IndexEntry, ...] = ()
    cut: int = 1  # turns before this one have left the view, but for the opening and `kept`
    kept: tuple[int, ...] = ()
    covered: int = 1  # turns before this one need no further summary
    bare: int = 0  # turns before this one go without their signed thinking
    next_block: int = 1
    patches: Mapping[int, TurnPatch] = field(default_factory=dict)
    rules: tuple[str, ...] = ()  # the pinned rules as the model last heard them
    standing: tuple[Rule, ...] = ()  # the rules that the user stated in the conversation
    log: tuple[Block, ...] = ()  # the newest finished tasks; a first entry with no `task` stands for all older ones
    renamed: Mapping[str, str] = field(default_factory=dict)  # our tools whose usual names the client has taken

    def tool_name(self, usual: str) -> str:
        """The name under which the model knows one of our tools."""
        return self.renamed.get(usual, usual)

    dormant: tuple[str, ...] = ()  # the client's tools that are declared in short
    layout: int = LAYOUT

    def shown(self, turns: int) -> list[int]:
        return [0, *self.kept, *range(self.cut, turns)]

    def patch(self, index: int) -> TurnPatch:
        return self.patches.get(index, UNPATCHED)

    def with_patch(self, index: int, patch: TurnPatch) -> "View":
        return replace(self, patches={**self.patches, index: patch})

    def with_notice(self, index: int, notice: str) -> "View":
        patch = self.patch(index)
        return self.with_patch(index, replace(patch, notices=(*patch.notices, notice)))

    def head_texts(self) -> list[str]:
        groups = groupby(self.head, key=lambda section: section.fold)
        return ["\n\n".join(section.text for section in group) for _, group in groups]

    def desk_texts(self) -> list[str]:
        return ["\n".join(self.desk).strip()] if self.desk else []

    @cached_property
    def head_bytes(self) -> int:
        return sum(byte_size(section.text) for section in self.head)

    def turn_bytes(self, history: History, index: int) -> int:
        turn, patch = history[index], self.patches.get(index)
        nbytes = turn.nbytes - (turn.thinking_bytes if index < self.bare else 0)
        if patch is None:
            return nbytes
        edits = patch.edits
        replaced = sum(part.nbytes for part in turn.parts if part.key in edits) if edits else 0
        return nbytes - replaced + patch.nbytes

    def nbytes(self, history: History) -> int:
        turns = sum(self.turn_bytes(history, index) for index in self.shown(len(history)))
        return self.head_bytes + sum(map(len, self.desk)) + turns

    def passages(self, turns: Mapping[int, Turn]) -> Iterator[tuple[str, int, str]]:
        """What the model sees, for people to read: kind, ref (0 for what we added) and text."""
        for index, turn in turns.items():
            patch = self.patch(index)
            for round_ in patch.rounds:
                yield from (("recall", 0, answer.text) for answer in round_.answers)
            for part in turn.parts:
                if part.key in patch.edits:
                    yield "stub", part.ref, patch.edits[part.key]
                elif part.kind is not Kind.THINKING or index >= self.bare:
                    yield part.kind, part.ref, part.content
            yield from (("notice", 0, notice) for notice in patch.notices)
            if index == 0:
                yield from (("summary", 0, text) for text in [*self.head_texts(), *self.desk_texts()])


def rounds_bytes(rounds: tuple[Round, ...]) -> int:
    return sum(round_.nbytes + sum(answer.nbytes for answer in round_.answers) for round_ in rounds)
