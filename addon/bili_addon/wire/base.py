"""The interface that each protocol implements.

Messages are the client's own JSON, edited in place. The *envelope* is the request's object without its messages.
"""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

from bili_addon.fold.history import Json, Part, encode
from bili_addon.fold.nesting import MAX_DEPTH
from bili_addon.fold.view import Tool
from bili_addon.wire import marks
from bili_addon.wire.splicing import Splicer as Splicer


class Unreadable(Exception):
    """A request that goes upstream as it came. The message says why, and holds none of its text."""


class TooDeep(RecursionError):
    """A request whose JSON is nested too deeply to work on."""

    def __init__(self) -> None:
        super().__init__(f"the request's JSON is nested more than {MAX_DEPTH} levels deep")


# What JSON of an unexpected shape raises in code that expects the documented one.
MISSHAPEN = (ValueError, TypeError, LookupError, AttributeError, OverflowError)

KEPT_BY_PROVIDER = "the history is kept on the provider's server"
SEVERAL_CHOICES = "several choices were asked for"


class Side(Enum):
    """Whose a message is."""

    MODEL = auto()
    USER = auto()
    SYSTEM = auto()
    RESTART = auto()  # the provider ignores everything before this message


@dataclass(frozen=True)
class Usage:
    """The tokens that one upstream request is billed for."""

    fresh: int
    cached: int = 0
    written: int = 0
    output: int = 0
    written_for_an_hour: int = 0  # of `written`, those kept for long: an hour at Anthropic, twelve at OpenAI
    reports_cache: bool = True
    summed: bool = False  # the provider ran rounds of its own, so `prompt` is not the size of the context
    context: int | None = None  # the size of the context, where usage is summed and the provider gives that too

    @property
    def prompt(self) -> int:
        """All input tokens."""
        return self.fresh + self.cached + self.written


@dataclass(frozen=True)
class Reply:
    """The model's answer in one upstream round."""

    messages: list[Json]  # as a later request must replay them
    usage: Usage | None
    cut_off: bool  # by the output limit, a filter or a refusal
    model: str = ""  # as the reply names it
    unfinished: bool = False  # the client left or the stream broke, so any usage is provisional


class Head(NamedTuple):
    """What stands for the folded history, at the end of the first turn."""

    lasting: list[str]  # texts that the next fold will mostly keep
    passing: list[str]  # texts that each fold rewrites
    mark: Json | None = None  # a cache breakpoint for between the two, as fields of a block; empty if none is free


class Wire(ABC):
    """One protocol: how its requests are read and edited, and its replies read and joined."""

    name: str
    paths: re.Pattern[str]  # matches the end of its URLs' paths
    history_key: str
    limit_keys: tuple[str, ...]  # under which the output limit may stand
    answer_fields: tuple[str, ...] = ()  # that bind only the client's answer; a dot leads into an object
    reserves_output = True  # input and output share the window
    gives_call_ids = True
    can_bind_thinking = False  # some models sign their thinking against all that came before it
    pairs_thinking = False  # reasoning is refused without the item that it led to
    notices_in_results = False  # for every model, text that we add goes inside the turn's last result
    has_marks = False  # some hosts take `cache_control`
    always_marks = False  # every host does
    has_openai_marks = False
    most_tools: int | None = None  # that its best-known provider takes
    reply: Callable[[Any], Reply]  # from an unstreamed body
    # The client's unstreamed reply, from the rounds' bodies and the tools whose calls are hidden in the last.
    merged: Callable[[list[Any], Collection[str]], Any]
    splicer: Callable[[Collection[str]], Splicer]

    # Reading the envelope.

    def inner(self, envelope: Json) -> Json:
        """The object that holds the history."""
        return envelope

    def model(self, envelope: Json, url: str) -> str:
        """The name of the model that is asked for."""
        in_path = re.search(r"/(?:models|deployments)/([^/:?]+)", url)
        return str(envelope.get("model") or (in_path[1] if in_path else "unknown"))

    @abstractmethod
    def instructions(self, envelope: Json) -> str:
        """The system prompt, where it stands outside the messages."""

    def limit_holder(self, envelope: Json) -> Json:
        """The object that holds the output limit."""
        return envelope

    def least_output(self, envelope: Json) -> int:
        """The output limit at or below which the request would be refused."""
        return 0

    def obstacle(self, envelope: Json) -> str:
        """Why this request cannot be folded, if it cannot."""
        return ""

    def forces_a_tool(self, envelope: Json) -> bool:
        """Whether the client's choice of tools leaves the model unfree to call ours, or to call none."""
        return bool(_choice_type(envelope) != "auto")

    def forced_tools(self, envelope: Json) -> list[str]:
        """The tools that the client names as the ones to call now."""
        choice = envelope.get("tool_choice")
        if not isinstance(choice, dict):
            return []
        name = (choice.get("function") or choice).get("name")
        return [name] if name else []

    def one_use_token(self, envelope: Json) -> str:
        """A token that resumes or retries an earlier request, and holds only with that request's body."""
        return ""

    def asked_cache_seconds(self, body: bytes) -> int | None:
        """The cache life that the request itself asks for, if it asks for one."""
        return marks.asked_seconds(body)

    # Editing the envelope.

    def detach(self, envelope: Json) -> None:
        """Remove what asks the provider to keep the history: its copy would be our view, not the client's."""
        return

    def drop_token(self, envelope: Json) -> None:
        """Remove the one-use token."""
        return

    def refusal(self, message: str) -> Json:
        """The body with which this protocol's providers answer a request that they refuse with status 400."""
        return {"error": {"message": message, "type": "invalid_request_error", "param": None, "code": None}}

    def forbid_tools(self, envelope: Json) -> None:
        """Make the model answer without calling a tool."""
        envelope["tool_choice"] = "none"

    def free_answer(self, envelope: Json) -> None:
        """Remove what binds only the client's answer, such as a JSON schema, so that the model can write a summary.

        A choice of any tool stays: it allows ours, and changing it could lose the cache.
        """
        for path in self.answer_fields:
            outer, _, key = path.rpartition(".")
            holder = envelope.get(outer) if outer else envelope
            if isinstance(holder, dict) and holder.pop(key, None) and not holder:
                del envelope[outer]
        if _choice_type(envelope) not in ("auto", "any", "required"):
            del envelope["tool_choice"]

    def after_tools_changed(self, envelope: Json) -> None:
        """Remove what the provider allows only with the client's own list of tools."""
        return

    # Tools.

    def opening_tools(self, opening: list[Json]) -> list[Json] | None:
        """The list of tools, where a client carries it among its first messages."""
        return None

    @abstractmethod
    def tools(self, definitions: list[Json]) -> dict[str, Json]:
        """The tools that the client runs, by name."""

    @abstractmethod
    def plain_functions(self, definitions: list[Json]) -> dict[str, Json]:
        """The tools that may be made dormant, by name: not deferred, and not the provider's. They are not copies."""

    @abstractmethod
    def add_tools(self, definitions: list[Json], tools: Mapping[str, Tool], match_strict: bool = False) -> list[Json]:
        """The list with ours added. With `match_strict`, they are strict where the protocol may refuse a mix."""

    # Reading messages.

    @abstractmethod
    def side(self, message: Json) -> Side:
        """Whose the message is."""

    @abstractmethod
    def read(self, message: Json) -> Iterator[tuple[int, Part]]:
        """The parts of a message, each with the place that `replace` finds it by."""

    def parts(self, messages: list[Json]) -> Iterator[Part]:
        """The parts of several messages, each knowing its place."""
        for number, message in enumerate(messages):
            for place, part in self.read(message):
                part.place = (number, place)
                yield part

    def accepts_text(self, messages: list[Json]) -> bool:
        """Whether text may be added at the end of this turn."""
        return bool(messages) and self.side(messages[-1]) is not Side.MODEL

    def spans_turns(self, messages: list[Json]) -> bool:
        """Whether a turn holds only part of something that the provider runs itself."""
        return False

    # Editing messages.

    @abstractmethod
    def replace(self, message: Json, place: int, part: Part, text: str) -> None:
        """Put text in a part's place, media included. For a call the text is its arguments, in JSON."""

    @abstractmethod
    def without_thinking(self, messages: list[Json]) -> list[Json]:
        """These messages without their signed thinking."""

    @abstractmethod
    def add_request(self, messages: list[Json], text: str) -> None:
        """Add text for the model to act on at the end of a turn."""

    def extend_result(self, messages: list[Json], text: str) -> bool:
        """Add text inside the tool result that ends a turn. False if none does."""
        return False

    def add_head(self, opening: list[Json], head: Head) -> None:
        """Add the head at the end of the first turn."""
        if texts := head.lasting + head.passing:
            self.add_request(opening, "\n\n".join(texts))

    @abstractmethod
    def with_answers(
        self, reply: list[Json], answers: Sequence[Part], following: list[Json], echo: list[Json]
    ) -> list[Json]:
        """What follows a reply: our answers, if any, joined with the client's own messages.

        `echo` is the client's copy of the reply. The reply is edited where it must agree with what follows.
        """

    def mended_after_fold(self, messages: bytes) -> bytes:
        """The messages of a folded request, as JSON, with whatever points at another message put right."""
        return messages

    # Replies that the provider left unfinished.

    def unfinished(self, body: Any) -> tuple[str, list[Json]]:
        """The newest token that would resume this reply, and the chunks that lead up to it."""
        return "", []

    def joined(self, begun: list[Json], body: Any) -> Any:
        """A resumed reply from its start."""
        return body


def dump(value: Any) -> bytes:
    """Compact JSON in UTF-8, which gives most clients' messages back byte for byte."""
    return encode(json.dumps(value, ensure_ascii=False, separators=(",", ":")))


def _choice_type(envelope: Json) -> Any:
    """The kind of `tool_choice`, whether that is a word or an object."""
    choice = envelope.get("tool_choice") or "auto"
    return choice.get("type") if isinstance(choice, dict) else choice
