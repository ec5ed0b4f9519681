"""What each of the model's tools is made of, and what it is given to work with."""

from collections.abc import Callable
from dataclasses import dataclass

from bili_addon.fold.archive import Archive
from bili_addon.fold.arguments import Refused
from bili_addon.fold.budget import Ledgers
from bili_addon.fold.history import History, Json, Media
from bili_addon.fold.limits import Limits
from bili_addon.fold.summary import PendingSummary
from bili_addon.fold.view import View

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


@dataclass(frozen=True)
class ToolInput:
    """The conversation as it stands when the model calls a tool."""

    history: History
    view: View
    limits: Limits
    ledgers: Callable[[], Ledgers]
    archive: Archive
    free_tokens: int  # of the window, for the answer
    summary: PendingSummary | None  # that the model has already written during this client call


@dataclass(frozen=True)
class ToolOutput:
    """What a tool answers."""

    text: str
    media: tuple[Media, ...] = ()
    summary: PendingSummary | None = None


@dataclass(frozen=True)
class ToolSpec:
    """One entry of the registry."""

    name: str
    parameters: Json
    priority: int  # where a provider limits the number of tools, the lowest are offered
    run: Callable[[Json, ToolInput], ToolOutput]  # raises `Refused`
    description: str = ""  # every call pays for these words; a prompt pack may replace them


def object_schema(required: list[str], **properties: Json) -> Json:
    """The JSON schema of a tool's arguments."""
    schema: Json = {"type": "object", "properties": properties}
    if required:
        schema["required"] = required
    return schema


def whole_number(arguments: Json, key: str, default: int) -> int:
    """An argument that must be a number, which models also give as text. Raises `Refused`."""
    try:
        return int(arguments.get(key) or default)
    except (TypeError, ValueError, OverflowError):
        raise Refused(f"`{key}` must be a whole number") from None
