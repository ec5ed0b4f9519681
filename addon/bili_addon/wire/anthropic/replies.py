"""Anthropic's replies, once whole."""

from collections.abc import Collection

from bili_addon.fold.history import Json
from bili_addon.wire.base import Reply, Usage
from bili_addon.wire.parts import tokens

INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_WHOLE_STOPS = ("end_turn", "tool_use", "stop_sequence", None)


def read(body: Json) -> Reply:
    blocks = [block for block in body["content"] if block["type"] != "text" or block["text"].strip()]
    messages = [{"role": "assistant", "content": blocks}] if blocks else []
    return Reply(messages, _usage(body.get("usage") or {}), body.get("stop_reason") not in _WHOLE_STOPS)


def merged(bodies: list[Json], ours: Collection[str]) -> Json:
    content = [block for body in bodies for block in body["content"] if not is_ours(block, ours)]
    return bodies[-1] | {"content": content, "stop_reason": stop_reason(bodies[-1], ours)}


def is_ours(block: Json, ours: Collection[str]) -> bool:
    return block.get("type") == "tool_use" and str(block.get("name")) in ours


def stop_reason(body: Json, ours: Collection[str]) -> str | None:
    """As it would have been without the calls to our tools."""
    called = any(block.get("type") == "tool_use" and not is_ours(block, ours) for block in body["content"])
    reason: str | None = body.get("stop_reason")
    return "end_turn" if reason == "tool_use" and not called else reason


def _usage(usage: Json) -> Usage | None:
    # With a loop on the provider's side, the totals are sums and the last round is the size of the context.
    rounds = [entry for entry in usage.get("iterations") or [] if entry.get("type") == "message"]
    fresh, cached, written = (tokens(rounds[-1] if rounds else usage, key) for key in INPUT_COUNTS)
    hourly = tokens(usage.get("cache_creation") or {}, "ephemeral_1h_input_tokens")
    return Usage(fresh, cached, written, tokens(usage, "output_tokens"), hourly) if fresh + cached + written else None
