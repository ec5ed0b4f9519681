"""Making parts, and other steps that every protocol takes with its JSON."""

import json
from collections.abc import Mapping
from typing import Any

from bili_addon.dialects import ANY_CLIENT
from bili_addon.fold.history import Json, Kind, Part
from bili_addon.fold.nesting import MAX_DEPTH, depth_of
from bili_addon.fold.view import Tool

NO_SIGNATURE = "skip_thought_signature_validator"  # Google's own placeholder
_ILLEGIBLE = ("cache_control", "signature", "data", "encrypted_", "internal_")
_LONGEST_WORD = 2000


def json_object(text: str | bytes) -> Json | None:
    """The object in a JSON text. None for anything else, or for one that is nested too deeply."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    shallow = len(text) <= 2 * MAX_DEPTH or depth_of(value) <= MAX_DEPTH
    return value if isinstance(value, dict) and shallow else None


def user_part(text: str) -> Part:
    """A text in the user's role: what they said, or the client's own reminder."""
    return Part(Kind.SAID if ANY_CLIENT.own_words(text) else Kind.REMINDER, text)


def call_part(call_id: str, tool: str, arguments: Any) -> Part:
    """A tool call. Arguments that are not a JSON object are kept as text too, for our own tools to repair."""
    parsed = json_object(arguments) if arguments and isinstance(arguments, str) else arguments or {}
    if isinstance(parsed, dict):
        return Part(Kind.CALL, call_id=str(call_id), tool=str(tool), arguments=parsed)
    return Part(Kind.CALL, str(arguments), str(call_id), str(tool), {"input": arguments})


def opaque(value: Json, stateful: bool = False) -> Part:
    """A part that we do not understand, described as JSON without its signatures and encoded data."""
    description = json.dumps(_legible(value), ensure_ascii=False)
    return Part(Kind.OPAQUE, description, tool=str(value.get("type", "")), stateful=stateful)


def blocks_of(content: Any) -> list[Json]:
    """A message's content as a list of blocks. A string stands for one text block."""
    return [text_block(content)] if content and isinstance(content, str) else content or []


def text_block(text: str, kind: str = "text") -> Json:
    """A block that holds this text."""
    return {"type": kind, "text": text}


def extended(content: Any, text: str, text_type: str = "text") -> str | list[Json]:
    """Content with a paragraph added. That reads the same whether the client sends a string or a block."""
    if not content or isinstance(content, str):
        return f"{content or ''}\n\n{text}"
    if content[-1]["type"] != text_type:
        return [*content, text_block(text, text_type)]
    return [*content[:-1], content[-1] | {"text": f"{content[-1]['text']}\n\n{text}"}]


def declarations(tools: Mapping[str, Tool], schema_key: str = "parameters") -> list[Json]:
    """Our tools as function definitions."""
    return [
        {"name": name, "description": tool.description, schema_key: tool.parameters} for name, tool in tools.items()
    ]


def without(value: Json, *keys: str) -> Json:
    """A copy of an object without these keys."""
    return {key: item for key, item in value.items() if key not in keys}


def tokens(report: Json, key: str) -> int:
    """A count from a usage report. Gateways leave some out, or send nulls and fractions."""
    count = report.get(key)
    return int(count) if isinstance(count, (int, float)) and 0 < count < 2**40 else 0


def ran_server_tools(usage: Json) -> bool:
    """Whether a usage report counts any use of the provider's own tools, such as a web search."""
    uses = usage.get("server_tool_use")
    return isinstance(uses, dict) and any(tokens(uses, key) for key in uses)


def paragraph_break(before: str) -> str:
    """What must follow this text so that the next round's does not run into it."""
    return "\n\n" if before and not before[-1].isspace() else ""


def _legible(value: Any) -> Any:
    """A value without the signatures, marks and encoded data in it."""
    if isinstance(value, dict):
        return {key: _legible(item) for key, item in value.items() if not key.startswith(_ILLEGIBLE)}
    if isinstance(value, str) and len(value) > _LONGEST_WORD and " " not in value:
        return value[:40]
    return [_legible(item) for item in value] if isinstance(value, list) else value
