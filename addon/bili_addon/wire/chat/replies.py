"""Chat Completions replies, once whole."""

from collections.abc import Collection
from typing import Any

from bili_addon.fold.history import Json
from bili_addon.wire.base import Reply
from bili_addon.wire.openai_parts import read_usage
from bili_addon.wire.parts import NO_SIGNATURE, blocks_of, paragraph_break, without

REASONING = ("reasoning_content", "reasoning", "reasoning_text")


def read(body: Json) -> Reply:
    """The reply in a whole body."""
    choice = body["choices"][0]
    message = {key: value for key, value in choice["message"].items() if value not in (None, [])}
    usage = read_usage(body.get("usage") or choice.get("usage") or {}, "prompt_tokens", "completion_tokens")
    # Several providers refuse to take back an empty message.
    has_content = message.get("content") or "tool_calls" in message or message.get("refusal")
    messages = [{"role": "assistant", "content": None if "tool_calls" in message else ""} | message]
    cut_off = choice.get("finish_reason") in ("length", "content_filter")
    return Reply(messages if has_content else [], usage, cut_off, str(body.get("model") or ""))


def merged(bodies: list[Json], ours: Collection[str]) -> Json:
    """The client's reply: all rounds' texts, and the last round's calls to other tools than `ours`."""
    choice = bodies[-1]["choices"][0]
    message = without(choice["message"], "tool_calls")
    for key in ("content", *REASONING):
        if values := [value for body in bodies if (value := body["choices"][0]["message"].get(key))]:
            message[key] = _joined(values)
    if calls := [call for call in choice["message"].get("tool_calls") or [] if function_of(call)["name"] not in ours]:
        message["tool_calls"] = [signature_after(choice["message"]["tool_calls"][0]) | calls[0], *calls[1:]]
    reason = finish_reason(choice.get("finish_reason"), bool(calls))
    return bodies[-1] | {"choices": [choice | {"message": message, "finish_reason": reason}]}


def function_of(holder: Json) -> Json:
    """The function inside a tool or a call."""
    function: Json = holder.get("function") or holder.get("custom") or {}
    return function


def signature_after(first_call: Json) -> Json:
    """Fields for the client's first call, given the model's first.

    Gemini signs only the first of parallel calls. If that was ours, the client's is first once a fold drops it.
    """
    signed = "google" in (first_call.get("extra_content") or ())
    return {"extra_content": {"google": {"thought_signature": NO_SIGNATURE}}} if signed else {}


def finish_reason(reason: str | None, called: bool) -> str | None:
    """The finish reason as it would have been without the calls to our tools."""
    return "stop" if reason == "tool_calls" and not called else reason


def _joined(values: list[Any]) -> str | list[Json]:
    """The rounds' contents as one."""
    if not all(isinstance(value, str) for value in values):
        return [block for value in values for block in blocks_of(value)]
    return "".join(paragraph_break(before) + text for before, text in zip(["", *values], values, strict=False))
