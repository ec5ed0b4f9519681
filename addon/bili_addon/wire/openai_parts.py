"""Content parts and usage, which Chat Completions and Responses spell almost alike."""

from collections.abc import Iterator
from typing import Any

from bili_addon.fold.history import Json, Kind, Media, Part
from bili_addon.wire import marks
from bili_addon.wire.base import Usage
from bili_addon.wire.media import Tariff, encrypted, media
from bili_addon.wire.parts import blocks_of, opaque, ran_server_tools, text_block, tokens, user_part

_TEXT_TYPES = ("text", "input_text", "output_text")
_WRITTEN = ("cache_write_tokens", "cache_creation_input_tokens")  # OpenAI's name, and Qwen's
_TARIFF = Tariff(patch=29, largest_image=12_000, page=2000)  # 1.2 tokens a 32-pixel patch


def read_content(role: str, content: Any) -> Iterator[tuple[int, Part]]:
    """The parts of a message's content, each with its place."""
    for place, item in enumerate(blocks_of(content)):
        if item["type"] not in _TEXT_TYPES:
            found = _media(item)
            yield place, Part(Kind.SAID, media=(found,)) if found and role == "user" else opaque(item)
        elif role == "user":
            yield place, user_part(item["text"])
        elif item["text"].strip():
            yield place, Part(Kind.PROSE if role == "assistant" else Kind.RULE, item["text"])


def read_result(call_id: str, content: Any) -> Part:
    """A tool's result, from its content."""
    items = [(item, _media(item)) for item in blocks_of(content)]
    texts = [item["text"] if item["type"] in _TEXT_TYPES else opaque(item).text for item, found in items if not found]
    return Part(Kind.RESULT, "\n".join(texts), str(call_id), media=tuple(found for _, found in items if found))


def media_in(content: Any) -> tuple[Media, ...]:
    """The images, files, recordings and ciphertext among these content parts."""
    return tuple(filter(None, map(_media, blocks_of(content))))


def replace_content(message: Json, place: int, text: str, text_type: str) -> None:
    """Put text in place of one content part."""
    if isinstance(message["content"], str):
        message["content"] = text
    elif message["content"][place]["type"] in _TEXT_TYPES:
        message["content"][place]["text"] = text
    else:
        message["content"][place] = text_block(text, text_type) | marks.on([message["content"][place]])


def replaced_result(content: Any, text: str, text_type: str) -> str | list[Json]:
    """The text as a result's content, with the cache marks of the content that it replaces."""
    kept = marks.on(blocks_of(content))
    return [text_block(text, text_type) | kept] if kept else text


def read_usage(usage: Json, prompt_key: str, output_key: str, summed: bool = False) -> Usage | None:
    """The usage in a report. Cached and written tokens are part of the prompt's count, under one of several names."""
    details = usage.get(f"{prompt_key}_details") or {}
    places = ((details, "cached_tokens"), (usage, "cached_tokens"), (usage, "prompt_cache_hit_tokens"))
    cached = max(tokens(*place) for place in places)
    written = max(tokens(report, key) for report in (details, usage) for key in _WRITTEN)
    kept_long = tokens(details.get("cache_write_tokens_details") or {}, "ttl_12h_tokens")
    if not (prompt := tokens(usage, prompt_key)):
        return None
    reports_cache = any(report.get(key) is not None for report, key in places)
    fresh, output = max(prompt - cached - written, 0), tokens(usage, output_key)
    return Usage(fresh, cached, written, output, kept_long, reports_cache, summed or ran_server_tools(usage))


def _media(item: Json) -> Media | None:
    """The medium in a content part, if it holds one."""
    if item["type"] in ("image_url", "input_image", "computer_screenshot") and (image := item.get("image_url")):
        return media("image", image if isinstance(image, str) else image["url"], _TARIFF)
    if item["type"] in ("file", "input_file") and (data := item.get("file", item).get("file_data")):
        return media("application/pdf", data, _TARIFF)
    if item["type"] == "input_audio" and (recording := item.get("input_audio") or item).get("data"):
        return media(f"audio/{recording.get('format') or 'wav'}", recording["data"], _TARIFF)
    if item["type"] == "encrypted_content":
        return encrypted(item["encrypted_content"])
    return None
