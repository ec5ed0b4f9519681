"""Helpers that read any protocol's content into items."""

import base64
import functools
import io
import json
import marshal
import math
import re

import PIL.Image

from tests.mock.prompt import Item, digest

TOKENS_PER_PAGE = 2000
TOKENS_PER_LINK = 1000


def remembered(read):
    """Read each message once: every request repeats the whole history, and equal items then share their memory."""

    @functools.lru_cache(maxsize=20_000)
    def from_key(key):
        return tuple(read(marshal.loads(key)))

    # Version 2 of the format is the last in which equal values always give equal bytes.
    return lambda message: from_key(marshal.dumps(message, 2))


def canonical(value):
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


def without(block, *keys):
    return {key: value for key, value in block.items() if key not in keys}


def parts_of(content):
    """A string stands for one text part."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def mark_of(part):
    """The lifetime of the cache mark on a part, of either kind; empty if it has none."""
    if part.get("prompt_cache_breakpoint"):
        return "30m"
    return part["cache_control"].get("ttl", "5m") if part.get("cache_control") else ""


def opaque(role, kind, value, **fields):
    return Item(role, kind, opaque=canonical(without(value, "cache_control", "prompt_cache_breakpoint")), **fields)


def media(role, data, price, **fields):
    """An image or a PDF, given as base64, a data URL or a link. `price` turns width and height into tokens."""
    fields["opaque"] = str(digest(data))
    if data.startswith(("http://", "https://")):
        return Item(role, "image", media_tokens=TOKENS_PER_LINK, **fields)
    content = base64.urlsafe_b64decode(data.rpartition(",")[2])
    if content.startswith(b"%PDF"):
        pages = len(re.findall(rb"/Type\s*/Page\b", content))
        return Item(role, "document", media_tokens=TOKENS_PER_PAGE * max(pages, 1), **fields)
    return Item(role, "image", media_tokens=price(*PIL.Image.open(io.BytesIO(content)).size), **fields)


def openai_image_tokens(width, height):
    return math.ceil(1.2 * math.ceil(width / 32) * math.ceil(height / 32))


def result(parts, **fields):
    """A tool's answer: one item with all its text, then its other parts."""
    text = "\n".join(part.text for part in parts if part.kind == "text")
    fields = {"mark": next((part.mark for part in parts if part.kind == "text" and part.mark), "")} | fields
    return [Item("tool", "result", text, **fields), *(part for part in parts if part.kind != "text")]
