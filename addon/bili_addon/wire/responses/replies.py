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
    """The reply in a whole body."""
    items = body.get("output") or []
    # Where nothing is stored, a reasoning item that carries nothing cannot be replayed.
    if any(i["type"] == "reasoning" and not (i.get("encrypted_content") or i.get("content")) for i in items):
        items = without_reasoning(items)
    summed = any(item["type"] in _HOSTED_CALLS or item.get("execution") == "server" for item in items)
    usage = read_usage(body.get("usage") or {}, "input_tokens", "output_tokens", summed)
    return Reply(items, usage, body.get("status") in ("incomplete", "failed"), str(body.get("model") or ""))


def merged(bodies: list[Json], ours: Collection[str]) -> Json:
    """The client's reply: all rounds' texts, and the last round's calls to other tools than `ours`."""
    output = []
    for body in bodies[:-1]:
        called = {tool_name(item) for item in body["output"] if item.get("type") == "function_call"}
        output += shown(body["output"], called)
    return bodies[-1] | {"output": output + shown(bodies[-1]["output"], ours)}


def shown(items: list[Json], ours: Collection[str]) -> list[Json]:
    """The items of one round that the client may see: not our calls, nor the reasoning that led only to them."""
    visible = [item for item in items if not is_ours(item, ours)]
    hid_a_call = len(visible) < len(items)
    while hid_a_call and visible and visible[-1].get("type") == "reasoning":
        visible.pop()
    return visible


def without_reasoning(items: list[Json]) -> list[Json]:
    """These items without their reasoning. Messages and calls lose their ids, which would demand it back."""
    return [
        without(item, "id") if item.get("type", "").endswith("_call") or item.get("role") == "assistant" else item
        for item in items
        if item.get("type") != "reasoning"
    ]


def tool_name(item: Json) -> str:
    """The name of a call's tool, after its namespace if that is not the default."""
    space = item.get("namespace") or DEFAULT_NAMESPACE
    return str(item["name"]) if space == DEFAULT_NAMESPACE else f"{space}.{item['name']}"


def is_ours(item: Json, ours: Collection[str]) -> bool:
    """Whether an item is a call to one of these tools."""
    return item.get("type") == "function_call" and tool_name(item) in ours
