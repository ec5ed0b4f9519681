"""Images, documents and recordings, counted by pixels, pages and seconds rather than by their base64."""

import base64
import io
import math
import re
import struct
from typing import NamedTuple

import imagesize

from bili_addon.fold.history import Media

ENCRYPTED = "application/x-encrypted"  # text that only the provider can read

_CHARACTERS_PER_AUDIO_TOKEN = 1000  # of base64: about 32 tokens a second of speech
_CHARACTERS_PER_ENCRYPTED_TOKEN = 5
_HEADER_CHARACTERS = 256 * 1024  # a JPEG's size can come after a long block of metadata
_UNKNOWN_IMAGE_TOKENS = 1500
_BYTES_PER_HIDDEN_PAGE = 100_000
_PAGE = re.compile(rb"/Type\s*/Page\b")
_DATA_URL = re.compile(r"data:([^;,]*+)[^,]*+,")


class Tariff(NamedTuple):
    """How a provider counts images and pages."""

    patch: int  # the side, in pixels, of the square that costs one token
    largest_image: int  # in tokens; beyond it the provider scales down
    page: int


def media(mime: str, data: str, tariff: Tariff) -> Media:
    """A medium with its size in tokens. `data` is a URL, or base64 in either alphabet."""
    if prefix := _DATA_URL.match(data):
        mime, data = prefix[1], data[prefix.end() :]
    try:
        return Media(str(mime), data, _tokens(str(mime), data, tariff))
    except (ValueError, struct.error):
        return Media(str(mime), data, min(_UNKNOWN_IMAGE_TOKENS, tariff.largest_image))


def encrypted(data: str) -> Media:
    """Ciphertext, which is kept whole and can be handed back only to the provider that made it."""
    return Media(ENCRYPTED, data, len(data) // _CHARACTERS_PER_ENCRYPTED_TOKEN)


def is_visual(item: Media) -> bool:
    """Whether it is an image or a document, which every protocol can carry."""
    return item.mime != ENCRYPTED and not item.mime.startswith(("audio", "video"))


def is_remote(item: Media) -> bool:
    """Whether its data is a link, and not the content itself."""
    return ":" in item.data[:12] or not item.data


def as_url(item: Media) -> str:
    """Its link, or its content as a data URL."""
    return item.data if is_remote(item) else f"data:{item.mime};base64,{item.data}"


def _tokens(mime: str, data: str, tariff: Tariff) -> int:
    if mime == "application/pdf":
        return tariff.page * _pages(data)
    if mime.startswith("audio"):
        return 1 + len(data) // _CHARACTERS_PER_AUDIO_TOKEN
    return min(_image_tokens(data, tariff.patch), tariff.largest_image)


def _image_tokens(data: str, patch: int) -> int:
    """An image's tokens, by the size that its header gives."""
    width, height = imagesize.get(io.BytesIO(base64.urlsafe_b64decode(data[:_HEADER_CHARACTERS])))
    return math.ceil(width / patch) * math.ceil(height / patch) if width > 0 else _UNKNOWN_IMAGE_TOKENS


def _pages(data: str) -> int:
    """The number of a PDF's pages."""
    document = base64.urlsafe_b64decode(data)
    # Pages inside compressed object streams cannot be counted this way.
    return len(_PAGE.findall(document)) or 1 + len(document) // _BYTES_PER_HIDDEN_PAGE
