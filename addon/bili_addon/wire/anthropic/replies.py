"""Anthropic's replies, once whole."""

from collections.abc import Collection

from bili_addon.fold.history import Json
from bili_addon.wire.base import Reply, Usage
from bili_addon.wire.parts import ran_server_tools, tokens

INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_COUNTS = (*INPUT_COUNTS, "output_tokens")
_MODEL_ROUNDS = ("message", "fallback_message")
_WHOLE_STOPS = ("end_turn", "tool_use", "stop_sequence", None)


def read(body: Json) -> Reply:
    """The reply in a whole body."""
    blocks = [block for block in body["content"] if block["type"] != "text" or block["text"].strip()]
    messages = [{"role": "assistant", "content": blocks}] if blocks else []
    return Reply(messages, _usage(body), body.get("stop_reason") not in _WHOLE_STOPS, str(body.get("model") or ""))


def merged(bodies: list[Json], ours: Collection[str]) -> Json:
    """The client's reply: all rounds' texts, and the last round's calls to other tools than `ours`."""
    content = [block for body in bodies[:-1] for block in body["content"] if block.get("type") != "tool_use"]
    content += [block for block in bodies[-1]["content"] if not is_ours(block, ours)]
    return bodies[-1] | {"content": content, "stop_reason": stop_reason(bodies[-1], ours)}


def is_ours(block: Json, ours: Collection[str]) -> bool:
    """Whether a block is a call to one of these tools."""
    return block.get("type") == "tool_use" and str(block.get("name")) in ours


def stop_reason(body: Json, ours: Collection[str]) -> str | None:
    """The stop reason as it would have been without the calls to our tools."""
    called = any(block.get("type") == "tool_use" and not is_ours(block, ours) for block in body["content"])
    reason: str | None = body.get("stop_reason")
    return "end_turn" if reason == "tool_use" and not called else reason


def _usage(body: Json) -> Usage | None:
    """What is billed. Where the provider ran tools or compacted, that is the sum of its own rounds."""
    total = body.get("usage") or {}
    iterations = total.get("iterations") or []
    rounds = [entry for entry in iterations if entry.get("type") in _MODEL_ROUNDS]
    compactions = [entry for entry in iterations if entry.get("type") == "compaction"]  # the total leaves these out
    billed = [total, *compactions]
    fresh, cached, written, output = (sum(tokens(entry, key) for entry in billed) for key in _COUNTS)
    if not fresh + cached + written:
        return None
    hourly = sum(tokens(entry.get("cache_creation") or {}, "ephemeral_1h_input_tokens") for entry in billed)
    ran_tools = ran_server_tools(total) or any(block["type"].endswith("_tool_result") for block in body["content"])
    summed = ran_tools or len(iterations) > 1
    context = sum(tokens(rounds[-1], key) for key in INPUT_COUNTS) if summed and rounds else None
    return Usage(fresh, cached, written, output, hourly, summed=summed, context=context)
