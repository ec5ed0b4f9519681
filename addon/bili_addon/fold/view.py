"""A view: everything that we apply to a history before it goes upstream.

    opening | head | kept turns | desk | the turns from `cut` on

All text in a view is final. It is stored, and replayed unchanged until a fold replaces the view.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from itertools import groupby

from bili_addon.fold.history import History, Json, Kind, Part, Turn, byte_size
from bili_addon.fold.prompts import FOLDED_HISTORY, Pack
from bili_addon.fold.text import well_formed
from bili_addon.fold.units import Bytes, total

# The version of the rules by which a view is written into a request. A stored view keeps its own until the next fold.
LAYOUT = 1


@dataclass(frozen=True)
class Tool:
    """One of our tools, as it is declared to the model."""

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
    def nbytes(self) -> Bytes:
        return total(map(byte_size, (*self.edits.values(), *self.notices))) + rounds_bytes(self.rounds)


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
    speaker: str = ""  # as a message of theirs is labelled


@dataclass(frozen=True)
class Code:
    """Text that the model wrote to a file, less the lines that have changed since."""

    path: str
    verb: str
    ref: int  # of the call
    result: str  # the first words that the call was answered
    text: str


class Holds(StrEnum):
    BLOCK = "block"
    WORDS = "words"  # a user message, verbatim
    REPLY = "reply"  # the model's, which the next message answers
    CODE = "code"  # only in views of format 1, until their next fold
    POINTER = "pointer"  # says where something went
    NOTE = "note"


@dataclass(frozen=True)
class Section:
    """One paragraph of the head."""

    holds: Holds
    text: str
    fold: int  # sections of one fold are sent as one text, which later folds leave alone
    first_ref: int = 0
    last_ref: int = 0
    block: int = 0
    tier: int = 0
    path: str = ""  # this and the next two describe code
    verb: str = ""
    stale: bool = False
    body_at: int = 0  # where the text begins after its title
    speaker: str = ""
    unsure: bool = False  # the words may not be a person's
    in_result: bool = False  # they came in a tool's output, where they could have been forged
    cut: bool = False  # a part of the message has been folded
    gap: bool = False  # it points to turns that left with no summary
    on_desk: bool = False  # for now it is sent after a turn that is older than it

    @property
    def body(self) -> str:
        """The text without its title."""
        return self.text[self.body_at :]

    @cached_property
    def nbytes(self) -> Bytes:
        return byte_size(self.text)


@dataclass(frozen=True)
class IndexEntry:
    """A line of the index: a file or command, and where its newest traces are."""

    subject: str
    refs: Mapping[str, int]  # verb -> ref
    outline: str = ""


@dataclass(frozen=True)
class View:
    """What the model sees of one conversation."""

    pack: Pack
    tools: tuple[Tool, ...]
    folds: int = 0
    head: tuple[Section, ...] = ()
    desk: tuple[str, ...] = ()  # code, index and checkpoint: each fold rewrites them, so they follow the cached head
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
    withdrawn: tuple[Rule, ...] = ()  # since their messages are in view, that they have ended must be too
    log: tuple[Block, ...] = ()  # the newest finished tasks; a first entry with no `task` stands for all older ones
    task_ref: int = 0  # where the task in hand began, once an earlier one has finished
    opening_retired: bool = False  # the first message's task is in the log
    carried_to: int = 0  # the last ref that was carried over from an earlier history
    compacted: bool = False  # the opening is the client's summary of that history
    code: tuple[Code, ...] = ()
    checkpoint_ref: int = 0  # the newest ref that the checkpoint knew of
    desk_turn: int = 0  # the desk is a notice of this turn; at 0, it follows the head
    renamed: Mapping[str, str] = field(default_factory=dict)  # our tools whose usual names the client has taken

    def tool_name(self, usual: str) -> str:
        """The name under which the model knows one of our tools."""
        return self.renamed.get(usual, usual)

    dormant: tuple[str, ...] = ()  # the client's tools that are declared in short
    layout: int = LAYOUT

    def shown(self, turns: int) -> list[int]:
        """Those of the first `turns` turns that are in view."""
        return [0, *self.kept, *range(self.cut, turns)]

    def patch(self, index: int) -> TurnPatch:
        return self.patches.get(index, UNPATCHED)

    def with_patch(self, index: int, patch: TurnPatch) -> "View":
        return replace(self, patches={**self.patches, index: patch})

    def with_notice(self, index: int, notice: str) -> "View":
        """The view with a text added at the end of a turn."""
        patch = self.patch(index)
        return self.with_patch(index, replace(patch, notices=(*patch.notices, well_formed(notice))))

    def head_texts(self) -> list[str]:
        """The head as it is sent, in one text for each fold."""
        groups = groupby((section for section in self.head if not section.on_desk), key=lambda section: section.fold)
        return ["\n\n".join(section.text for section in group) for _, group in groups]

    def desk_texts(self) -> list[str]:
        """The desk, if it is sent right after the head."""
        return ["\n".join(self.desk).strip()] if self.desk and not self.desk_turn else []

    @cached_property
    def head_bytes(self) -> Bytes:
        return total(section.nbytes for section in self.head if not section.on_desk)

    @cached_property
    def _desk_bytes(self) -> Bytes:
        return total(map(byte_size, self.desk_texts()))

    def turn_bytes(self, history: History, index: int) -> Bytes:
        """The size of a turn as it is sent."""
        return self.patched_bytes(history[index], index, self.patch(index))

    def patched_bytes(self, turn: Turn, index: int, patch: TurnPatch) -> Bytes:
        """The size that a turn would have with this patch."""
        nbytes = turn.nbytes - turn.thinking_bytes if index < self.bare else turn.nbytes
        if patch is UNPATCHED:
            return nbytes
        return nbytes + patch.nbytes - total(part.nbytes for part in turn.parts if part.key in patch.edits)

    def kept_bytes(self, history: History) -> Bytes:
        """The size of the kept turns and the desk."""
        return self._desk_bytes + total(self.turn_bytes(history, index) for index in self.kept)

    def nbytes(self, history: History) -> Bytes:
        """The size of all that is sent of a history. It reads only the turns that the view changes."""
        turns, cut = len(history), min(self.cut, len(history))
        changed = {*(index for index in self.patches if cut <= index < turns), *range(cut, min(self.bare, turns))}
        as_they_came = Bytes(history.bytes_before(turns) - history.bytes_before(cut))
        changes = total(self.turn_bytes(history, index) - history[index].nbytes for index in changed)
        return self.turn_bytes(history, 0) + self.head_bytes + self.kept_bytes(history) + as_they_came + changes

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
            for notice in patch.notices:
                yield "summary" if notice.startswith(FOLDED_HISTORY) else "notice", 0, notice
            if index == 0:
                yield from (("summary", 0, text) for text in [*self.head_texts(), *self.desk_texts()])


def rounds_bytes(rounds: tuple[Round, ...]) -> Bytes:
    """The size of what hidden rounds add to a request."""
    return total(Bytes(round_.nbytes) + total(answer.nbytes for answer in round_.answers) for round_ in rounds)
