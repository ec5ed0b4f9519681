"""What a reader makes of a log, whichever client wrote it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from bili_addon.fold.history import Json


class UnreadableLog(Exception):
    """Names a log and says why it cannot be read."""


@contextmanager
def reading(name: object, *errors: type[Exception]) -> Iterator[None]:
    """Turn a failure to read a log, or one of the given `errors`, into an `UnreadableLog` with its name."""
    try:
        yield
    except OSError as error:
        raise UnreadableLog(f"{name}: {error.strerror or error}") from error
    except errors as error:
        raise UnreadableLog(f"{name}: {error}") from error
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        raise UnreadableLog(f"{name}: its records have an unknown form ({type(error).__name__}: {error})") from error


class Message(NamedTuple):
    at: float
    body: Json  # in the session's protocol
    injected: bool = False  # the log says that the client wrote it, though in the user's role


class LoggedUsage(NamedTuple):
    """The usage of a call. The first three add up to its prompt."""

    fresh: int
    cached: int
    written: int
    output: int
    written_for_an_hour: int = 0


class Call(NamedTuple):
    """A billed call to a model. In a session's entries it follows the first message of its reply."""

    id: str  # the same in each log that holds a copy of it, as a fork's does
    model: str
    provider: str  # its host, or empty if the log does not show that
    tokens: LoggedUsage
    output_is_final: bool = True  # false if the client logged the count before the reply had ended


class Compaction(NamedTuple):
    """The client replaced its history with a summary."""

    summary: str  # empty where the provider encrypts it
    automatic: bool  # false if the user is known to have asked for it
    call: Call | None = None  # that wrote the summary, if it was logged


type Entry = Message | Call | Compaction


@dataclass
class Session:
    """The line of conversation that the client would resume, from its very first message."""

    protocol: str
    entries: list[Entry] = field(default_factory=list)
    other_calls: list[Call] = field(default_factory=list)  # billed, but not on that line: rewound, or on the side
    family: str = ""  # the same for a session and its forks
    title: str = ""
    tools: list[Json] = field(default_factory=list)  # the definitions, in the protocol's form, if they were logged
    window: int | None = None  # as the client believed it to be
    damaged_lines: int = 0


@dataclass(frozen=True)
class Log:
    client: str
    name: str  # tells the user where it is
    session: str  # the client's id for it
    folder: Path  # in which the client ran
    changed_at: float
    revision: str  # differs whenever the content does
    read: Callable[[], Session]  # raises `UnreadableLog`, and can be sent to another process
    agent: str = ""  # of a sub-agent that shares its parent's session id
    forked_at: float = 0  # when it began as a copy of another session; needed where requests bear no session id
    parent: str = ""  # of a sub-agent, its parent's session id

    def __post_init__(self) -> None:
        if not (isinstance(self.session, str) and isinstance(self.parent, str)):
            raise TypeError("a session's id is no string")
