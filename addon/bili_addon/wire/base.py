"""The interface that each protocol implements. Messages are the client's own JSON, edited in place."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from bili_addon.fold.history import Json, Part, encode
from bili_addon.fold.nesting import MAX_DEPTH
from bili_addon.fold.view import Tool
from bili_addon.wire import marks
from bili_addon.wire.sse import Event


class Unreadable(Exception):
    """A request that goes upstream as it came. The message says why, and holds none of its text."""


class TooDeep(RecursionError):
    def __init__(self) -> None:
        super().__init__(f"the request's JSON is nested more than {MAX_DEPTH} levels deep")


# What JSON of an unexpected shape raises in code that expects the documented one.
MISSHAPEN = (ValueError, TypeError, LookupError, AttributeError, OverflowError)


KEPT_BY_PROVIDER = "the history is kept on the provider's server"
SEVERAL_CHOICES = "several choices were asked for"


class Side(Enum):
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
        return self.fresh + self.cached + self.written


@dataclass(frozen=True)
class Reply:
    """One upstream round."""

    messages: list[Json]  # as a later request must replay them
    usage: Usage | None
    cut_off: bool  # by the output limit, a filter or a refusal
    model: str = ""  # as the reply names it


class Splicer(ABC):
    """Joins the streams of several rounds into one, without the calls to our tools.

    What ends a stream is held back, since only then is it known whether another round follows.
    """

    def __init__(self, ours: Collection[str]) -> None:
        self.ours = ours
        self.round = 0
        self.begin_round()

    def begin_round(self) -> None:
        self.round += 1
        self.finished = False  # the reply is whole
        self.closed = False  # no further event can follow
        self.error: Json | None = None
        self.hid = self.round > 1
        self.held: list[Event] = []

    @abstractmethod
    def feed(self, event: Event) -> bytes:
        """What to send the client now."""

    @abstractmethod
    def body(self) -> Any:
        """This round as it would have come unstreamed."""

    @abstractmethod
    def ending(self) -> bytes: ...

    @abstractmethod
    def failure(self, error: Json) -> bytes:
        """The protocol's own error event, from an error body."""

    @abstractmethod
    def keep_alive(self) -> bytes: ...

    def passed(self, event: Event) -> bytes:
        """An event as it came, unless it is part of the ending."""
        if not self.finished:
            return event.raw
        self.held.append(event)
        return b""

    def released(self) -> bytes:
        return b"".join(event.raw for event in self.held)


class Numbering:
    """The indexes under which the client sees the blocks of all rounds. They have no gaps where ours were."""

    def __init__(self) -> None:
        self.shown_as: dict[int, int | None] = {}
        self._next = 0

    def add(self, index: int, ours: bool, renumbering: bool) -> None:
        shown = self.shown_as[index] = None if ours else self._next if renumbering else int(index)
        self._next = self._next if shown is None else shown + 1

    def free(self, index: int) -> None:
        self._next -= self.shown_as[index] is not None


class Wire(ABC):
    name: str
    paths: re.Pattern[str]
    history_key: str
    limit_keys: tuple[str, ...]
    reserves_output = True  # input and output share the window
    gives_call_ids = True
    pairs_thinking = False
    most_tools: int | None = None  # that its best-known provider takes
    continuation_key = ""  # under which a request names the unfinished reply that it resumes
    reply: Callable[[Any], Reply]  # from an unstreamed body
    merged: Callable[[list[Any], Collection[str]], Any]  # the client's unstreamed reply, from the rounds and our tools
    splicer: Callable[[Collection[str]], Splicer]

    def inner(self, envelope: Json) -> Json:
        """The object that holds the history."""
        return envelope

    def model(self, envelope: Json, url: str) -> str:
        in_path = re.search(r"/(?:models|deployments)/([^/:?]+)", url)
        return str(envelope.get("model") or (in_path[1] if in_path else "unknown"))

    def unfinished(self, body: Any) -> tuple[str, list[Json]]:
        """The newest token that would resume this reply, and the chunks that lead up to it."""
        return "", []

    def joined(self, begun: list[Json], body: Any) -> Any:
        """A resumed reply from its start."""
        return body

    def limit_holder(self, envelope: Json) -> Json:
        return envelope

    def least_output(self, envelope: Json) -> int:
        """An output limit of this size or less would be refused."""
        return 0

    def binds_thinking(self, model: str) -> bool:
        return False

    def obstacle(self, envelope: Json) -> str:
        """Why this request cannot be folded, if it cannot."""
        return ""

    def forces_a_tool(self, envelope: Json) -> bool:
        """Whether the client's choice of tools leaves the model unfree to call ours."""
        choice = envelope.get("tool_choice") or "auto"
        return bool((choice.get("type") if isinstance(choice, dict) else choice) != "auto")

    def detach(self, envelope: Json) -> None:
        """Remove what asks the provider to keep the history: its copy would be our view, not the client's."""
        return

    def forbid_tools(self, envelope: Json) -> None:
        envelope["tool_choice"] = "none"

    def cache_seconds(self, body: bytes) -> int:
        """After this long, the provider's cache is taken to be gone."""
        return 3600

    def asked_cache_seconds(self, body: bytes) -> int | None:
        """The cache life that the request itself asks for, if it asks for one."""
        return marks.asked_seconds(body)

    def accepts_text(self, messages: list[Json]) -> bool:
        return bool(messages) and self.side(messages[-1]) is not Side.MODEL

    def spans_turns(self, messages: list[Json]) -> bool:
        """Whether a turn holds only part of something that the provider runs itself."""
        return False

    def opening_tools(self, opening: list[Json]) -> list[Json] | None:
        """The list of tools, where a client carries it among its first messages."""
        return None

    def add_head(self, opening: list[Json], head: list[str], desk: list[str], cache_mark: Json | None) -> None:
        if head or desk:
            self.add_request(opening, "\n\n".join(head + desk))

    def add_notice(self, messages: list[Json], text: str) -> None:
        self.add_request(messages, text)

    def cache_mark(self, envelope: Json, written: bytes, opening: bytes, rest: bytes) -> Json | None:
        """A breakpoint for the head, if the client uses them and has left one free.

        The bytes are those of the envelope, of the first turn and of the others.
        """
        return None

    def move_mark(self, source: list[Json], target: list[Json]) -> None:
        """Repeat the client's breakpoint from one turn at the end of another."""
        return

    def parts(self, messages: list[Json]) -> Iterator[Part]:
        """Those of several messages, each knowing its place."""
        for number, message in enumerate(messages):
            for place, part in self.read(message):
                part.place = (number, place)
                yield part

    @abstractmethod
    def side(self, message: Json) -> Side: ...

    @abstractmethod
    def read(self, message: Json) -> Iterator[tuple[int, Part]]:
        """The parts of a message, each with the place that `replace` finds it by."""

    @abstractmethod
    def replace(self, message: Json, place: int, part: Part, text: str) -> None:
        """Put text in a part's place, media included. For a call the text is its arguments, in JSON."""

    @abstractmethod
    def without_thinking(self, messages: list[Json]) -> list[Json]: ...

    @abstractmethod
    def add_request(self, messages: list[Json], text: str) -> None:
        """Add text for the model to act on at the end of a turn."""

    @abstractmethod
    def with_answers(
        self, reply: list[Json], answers: Sequence[Part], following: list[Json], echo: list[Json]
    ) -> list[Json]:
        """What follows a reply: our answers, if any, joined with the client's own messages.

        `echo` is the client's copy of the reply. The reply is edited where it must agree with what follows.
        """

    @abstractmethod
    def instructions(self, envelope: Json) -> str: ...

    @abstractmethod
    def tools(self, definitions: list[Json]) -> dict[str, Json]:
        """The client's tools by name."""

    @abstractmethod
    def add_tools(self, definitions: list[Json], tools: Mapping[str, Tool]) -> list[Json]: ...


def dump(value: Any) -> bytes:
    return encode(json.dumps(value, ensure_ascii=False, separators=(",", ":")))
