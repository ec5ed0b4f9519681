"""Images and documents, counted by pixels and pages rather than by their base64."""

import base64
import io
import math
import re
import struct

import imagesize

from bili_addon.fold.history import Media

_HEADER_CHARACTERS = 256 * 1024  # a JPEG's size can come after a long block of metadata
_UNKNOWN_IMAGE_TOKENS, _PAGE_TOKENS = 1500, 2000
_BYTES_PER_HIDDEN_PAGE = 100_000
_PAGE = re.compile(rb"/Type\s*/Page\b")
_DATA_URL = re.compile(r"data:([^;,]*)[^,]*,")


def media(mime: str, data: str, patch: int = 28, most_tokens: int = 4784) -> Media:
    """`data` is base64 or a URL. A provider bills one token a square patch, and scales down beyond `most_tokens`."""
    if prefix := _DATA_URL.match(data):
        mime, data = prefix[1], data[prefix.end() :]
    try:
        tokens = _pdf_tokens(data) if mime == "application/pdf" else min(_image_tokens(data, patch), most_tokens)
    except (ValueError, struct.error):
        tokens = _UNKNOWN_IMAGE_TOKENS
    return Media(mime, data, tokens)


def is_remote(item: Media) -> bool:
    return ":" in item.data[:12] or not item.data


def as_url(item: Media) -> str:
    return item.data if is_remote(item) else f"data:{item.mime};base64,{item.data}"


def _image_tokens(data: str, patch: int) -> int:
    width, height = imagesize.get(io.BytesIO(base64.b64decode(data[:_HEADER_CHARACTERS])))
    return math.ceil(width / patch) * math.ceil(height / patch) if width > 0 else _UNKNOWN_IMAGE_TOKENS


def _pdf_tokens(data: str) -> int:
    document = base64.b64decode(data)
    # Pages inside compressed object streams cannot be counted this way.
    return _PAGE_TOKENS * (len(_PAGE.findall(document)) or 1 + len(document) // _BYTES_PER_HIDDEN_PAGE)
