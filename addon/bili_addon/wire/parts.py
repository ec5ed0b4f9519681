"""Making parts, and other steps that every protocol takes with its JSON."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from bili_addon.dialects import ANY_CLIENT
from bili_addon.fold.history import Json, Kind, Part
from bili_addon.fold.nesting import MAX_DEPTH, depth_of
from bili_addon.fold.view import Tool

NO_SIGNATURE = "skip_thought_signature_validator"  # Google's own placeholder
_CACHE_MARKS = ("cache_control", "prompt_cache_breakpoint")
_ILLEGIBLE = ("cache_control", "signature", "data", "encrypted_", "internal_")
_LONGEST_WORD = 2000


def json_object(text: str | bytes) -> Json | None:
    """None for anything else, or for an object that is nested too deeply."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    shallow = len(text) <= 2 * MAX_DEPTH or depth_of(value) <= MAX_DEPTH
    return value if isinstance(value, dict) and shallow else None


def user_part(text: str) -> Part:
    return Part(Kind.SAID if ANY_CLIENT.own_words(text) else Kind.REMINDER, text)


def call_part(call_id: str, tool: str, arguments: Any) -> Part:
    """Arguments that are not a JSON object are kept as text too, for our own tools to repair."""
    parsed = json_object(arguments) if arguments and isinstance(arguments, str) else arguments or {}
    if isinstance(parsed, dict):
        return Part(Kind.CALL, call_id=str(call_id), tool=str(tool), arguments=parsed)
    return Part(Kind.CALL, str(arguments), str(call_id), str(tool), {"input": arguments})


def opaque(value: Json, stateful: bool = False) -> Part:
    """Something that we do not understand. Encrypted content is not text, and is left out of its description."""
    description = json.dumps(_legible(value), ensure_ascii=False)
    return Part(Kind.OPAQUE, description, tool=str(value.get("type", "")), stateful=stateful)


def blocks_of(content: Any) -> list[Json]:
    """A string stands for one text block."""
    return [text_block(content)] if content and isinstance(content, str) else content or []


def text_block(text: str, kind: str = "text") -> Json:
    return {"type": kind, "text": text}


def cache_marks(blocks: Iterable[Json]) -> Json:
    """What a block must carry that takes the place of these."""
    return {key: block[key] for block in blocks for key in _CACHE_MARKS if block.get(key)}


def declarations(tools: Mapping[str, Tool], schema_key: str = "parameters") -> list[Json]:
    return [
        {"name": name, "description": tool.description, schema_key: tool.parameters} for name, tool in tools.items()
    ]


def without(value: Json, *keys: str) -> Json:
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
    """Where a protocol has one text a reply, two rounds' texts must not run together."""
    return "\n\n" if before and not before[-1].isspace() else ""


def _legible(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _legible(item) for key, item in value.items() if not key.startswith(_ILLEGIBLE)}
    if isinstance(value, str) and len(value) > _LONGEST_WORD and " " not in value:
        return value[:40]
    return [_legible(item) for item in value] if isinstance(value, list) else value
