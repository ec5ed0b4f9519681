"""Anthropic's messages, in which a reader spells a log whose own form is no protocol's."""

from bili_addon.fold.history import Json


def message(role: str, blocks: list[Json]) -> Json:
    return {"role": role, "content": blocks}


def text(words: str) -> Json:
    return {"type": "text", "text": words}


def thinking(words: str) -> Json:
    return {"type": "thinking", "thinking": words}


def media(mime: str, base64: str) -> Json:
    kind = "image" if mime.startswith("image") else "document"
    return {"type": kind, "source": {"type": "base64", "media_type": mime, "data": base64}}


def call(call_id: str, tool: str, arguments: object) -> Json:
    return {"type": "tool_use", "id": call_id, "name": tool, "input": arguments}


def result(call_id: str, blocks: list[Json], failed: bool) -> Json:
    return {"type": "tool_result", "tool_use_id": call_id, "content": blocks, "is_error": failed}
