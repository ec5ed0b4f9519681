"""Responses replies, once whole."""

from collections.abc import Collection

from bili_addon.fold.history import Json
from bili_addon.wire.base import Reply
from bili_addon.wire.openai_parts import read_usage
from bili_addon.wire.parts import without

DEFAULT_NAMESPACE = "functions"
# What shows that the provider ran a tool itself, and so read the prompt again. A hosted shell's output is in the reply.
_HOSTED_CALLS = (
    "web_search_call",
    "file_search_call",
    "code_interpreter_call",
    "image_generation_call",
    "mcp_call",
    "shell_call_output",
)


def read(body: Json) -> Reply:
    items = body.get("output") or []
    # Where nothing is stored, a reasoning item that carries nothing cannot be replayed.
    if any(i["type"] == "reasoning" and not (i.get("encrypted_content") or i.get("content")) for i in items):
        items = without_reasoning(items)
    summed = any(item["type"] in _HOSTED_CALLS or item.get("execution") == "server" for item in items)
    usage = read_usage(body.get("usage") or {}, "input_tokens", "output_tokens", summed)
    return Reply(items, usage, body.get("status") in ("incomplete", "failed"), str(body.get("model") or ""))


def merged(bodies: list[Json], ours: Collection[str]) -> Json:
    return bodies[-1] | {"output": [item for body in bodies for item in body["output"] if not is_ours(item, ours)]}


def without_reasoning(items: list[Json]) -> list[Json]:
    """A message or call with an id is refused without the reasoning that produced it. Other items need their ids."""
    return [
        without(item, "id") if item.get("type", "").endswith("_call") or item.get("role") == "assistant" else item
        for item in items
        if item.get("type") != "reasoning"
    ]


def tool_name(item: Json) -> str:
    space = item.get("namespace") or DEFAULT_NAMESPACE
    return str(item["name"]) if space == DEFAULT_NAMESPACE else f"{space}.{item['name']}"


def is_ours(item: Json, ours: Collection[str]) -> bool:
    return item.get("type") == "function_call" and tool_name(item) in ours
