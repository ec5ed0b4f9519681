"""What the kernel needs to know about clients. It asks through this interface, and never names a client itself."""

from enum import Enum, auto
from typing import Any, NamedTuple, Protocol

from bili_addon.fold.actions import Action, TaskChange


class Origin(Enum):
    """Where a text in the user's role came from, by its wording."""

    UNMARKED = auto()  # nothing in it says
    PERSON = auto()  # the client frames it as the user's
    COMMAND = auto()  # the user typed a slash command, which the next block expands
    HANDOVER = auto()  # the client's summary of a history that it has compacted
    HEADING = auto()  # the next block is a tool's output
    OUTPUT = auto()  # of a tool
    CLIENT = auto()  # or another program, whose notice the client passes on


class Reading(NamedTuple):
    origin: Origin
    words: str = ""  # without the client's frame; of a tool's output, only what it quotes of the user


class Dialect(Protocol):
    def action_of(self, tool: str, arguments: dict[str, Any], /) -> Action:
        """What a call to one of the client's tools does."""

    def task_change(self, arguments: dict[str, Any], result: str, /) -> TaskChange:
        """What a call with the verb `TASK` did."""

    def ends_in_a_call(self, reply: str, /) -> bool:
        """Whether a reply may hold a tool call written in text."""

    def own_words(self, text: str, /) -> str:
        """The part of a user message that its hash covers. For what a person said, see `Turn.utterances`."""

    def read_message(self, text: str, after_a_call: bool = False, /) -> Reading:
        """Where a text in the user's role came from."""

    def words_in_result(self, result: str, /) -> str:
        """What the user typed, where the client passes that on in a tool's result."""

    def skill_in(self, text: str, /) -> str:
        """What names the skill that this message loads, if it loads one."""

    def topic_of(self, reminder: str, /) -> str:
        """What a reminder governs until another replaces it. Empty for most, which matter only when they come."""

    def is_passing(self, instruction: str, /) -> bool:
        """Whether a system message only says how things stood at the time."""

    def is_placeholder(self, result: str, /) -> bool:
        """Whether the client left out what was asked for, believing that the model still sees an earlier copy."""

    def appendix(self, result: str, /) -> str:
        """What the client appended to a result: a folder's instructions, or what the user typed while the tool ran."""
