"""Content parts and usage, which Chat Completions and Responses spell almost alike."""

from collections.abc import Iterator
from typing import Any

from bili_addon.fold.history import Json, Kind, Media, Part, user_part
from bili_addon.wire.base import Usage, opaque
from bili_addon.wire.media import media

_TEXT_TYPES = ("text", "input_text", "output_text")
_PATCH, _MOST_IMAGE_TOKENS = 29, 12_000  # 1.2 tokens a 32-pixel patch


def parts_of(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def read_content(role: str, content: Any) -> Iterator[tuple[int, Part]]:
    for place, item in enumerate(parts_of(content)):
        if item["type"] not in _TEXT_TYPES:
            found = _media(item)
            yield place, Part(Kind.SAID, media=(found,)) if found and role == "user" else opaque(item)
        elif role == "user":
            yield place, user_part(item["text"])
        elif item["text"].strip():
            yield place, Part(Kind.PROSE if role == "assistant" else Kind.RULE, item["text"])


def read_result(call_id: str, content: Any) -> Part:
    items = [(item, _media(item)) for item in parts_of(content)]
    texts = [item["text"] if item["type"] in _TEXT_TYPES else opaque(item).text for item, found in items if not found]
    return Part(Kind.RESULT, "\n".join(texts), call_id, media=tuple(found for _, found in items if found))


def replace_content(message: Json, place: int, text: str, text_type: str) -> None:
    if isinstance(message["content"], str):
        message["content"] = text
    elif message["content"][place]["type"] in _TEXT_TYPES:
        message["content"][place]["text"] = text
    else:
        message["content"][place] = {"type": text_type, "text": text}


def read_usage(usage: Json, prompt_key: str, output_key: str) -> Usage | None:
    """Cached tokens are part of the prompt's count, under one of several names."""
    details = usage.get(f"{prompt_key}_details") or {}
    reported = (details.get("cached_tokens"), usage.get("cached_tokens"), usage.get("prompt_cache_hit_tokens"))
    cached = next((count for count in reported if count), 0)
    written = details.get("cache_write_tokens") or 0
    if not (prompt := usage.get(prompt_key)):
        return None
    reports_cache = any(count is not None for count in reported)
    return Usage(max(prompt - cached - written, 0), cached, written, usage.get(output_key) or 0, 0, reports_cache)


def _media(item: Json) -> Media | None:
    if item["type"] in ("image_url", "input_image", "computer_screenshot") and (image := item.get("image_url")):
        return media("image", image if isinstance(image, str) else image["url"], _PATCH, _MOST_IMAGE_TOKENS)
    if item["type"] in ("file", "input_file") and (data := item.get("file", item).get("file_data")):
        return media("application/pdf", data)
    return None
