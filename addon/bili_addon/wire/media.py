"""Images and documents, counted by pixels and pages rather than by their base64."""

import base64
import io
import math
import re
import struct
from typing import NamedTuple

import imagesize

from bili_addon.fold.history import Media

_HEADER_CHARACTERS = 256 * 1024  # a JPEG's size can come after a long block of metadata
_UNKNOWN_IMAGE_TOKENS = 1500
_BYTES_PER_HIDDEN_PAGE = 100_000
_PAGE = re.compile(rb"/Type\s*/Page\b")
_DATA_URL = re.compile(r"data:([^;,]*+)[^,]*+,")


class Tariff(NamedTuple):
    patch: int  # the side, in pixels, of the square that costs one token
    largest_image: int  # in tokens; beyond it the provider scales down
    page: int


def media(mime: str, data: str, tariff: Tariff) -> Media:
    """`data` is a URL, or base64 in either alphabet."""
    if prefix := _DATA_URL.match(data):
        mime, data = prefix[1], data[prefix.end() :]
    try:
        tokens = tariff.page * _pages(data) if mime == "application/pdf" else _image_tokens(data, tariff.patch)
    except (ValueError, struct.error):
        tokens = _UNKNOWN_IMAGE_TOKENS
    return Media(str(mime), data, tokens if mime == "application/pdf" else min(tokens, tariff.largest_image))


def is_remote(item: Media) -> bool:
    return ":" in item.data[:12] or not item.data


def as_url(item: Media) -> str:
    return item.data if is_remote(item) else f"data:{item.mime};base64,{item.data}"


def _image_tokens(data: str, patch: int) -> int:
    width, height = imagesize.get(io.BytesIO(base64.urlsafe_b64decode(data[:_HEADER_CHARACTERS])))
    return math.ceil(width / patch) * math.ceil(height / patch) if width > 0 else _UNKNOWN_IMAGE_TOKENS


def _pages(data: str) -> int:
    document = base64.urlsafe_b64decode(data)
    # Pages inside compressed object streams cannot be counted this way.
    return len(_PAGE.findall(document)) or 1 + len(document) // _BYTES_PER_HIDDEN_PAGE
