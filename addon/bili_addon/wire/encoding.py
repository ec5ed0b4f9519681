"""Compressed request bodies."""

import gzip
import io
import zlib
from collections.abc import Iterator
from functools import partial

import brotli
import zstandard

from bili_addon.wire.base import Unreadable

_PIECE_BYTES = 1024 * 1024
_DEFLATE_STEP = 4096  # deflate expands about a thousandfold at most
_MOST_KEPT_UNMEASURED = 32 * 1024 * 1024


class TooLarge(Exception):
    """A body that inflates to more than the limit."""

    pass


def decoded(body: bytes, encoding: str, limit: int) -> bytes:
    """The inflated body. A large one is measured before it is kept, so that refusing it takes little memory."""
    pieces, size = [], 0
    try:
        for piece in _inflated(body, encoding):
            if (size := size + len(piece)) > limit:
                raise TooLarge
            if size <= _MOST_KEPT_UNMEASURED:
                pieces.append(piece)
    except (zstandard.ZstdError, brotli.error, zlib.error, OSError, EOFError):
        raise Unreadable("its body does not match its Content-Encoding") from None
    return b"".join(pieces if size <= _MOST_KEPT_UNMEASURED else _inflated(body, encoding))


def encoded(body: bytes, encoding: str) -> bytes:
    """The body compressed as the client had it, at the fastest level."""
    match encoding:
        case "zstd":
            return zstandard.compress(body, 1)
        case "br":
            return bytes(brotli.compress(body, quality=1))
        case "deflate":
            return zlib.compress(body, 1)
    return gzip.compress(body, 1, mtime=0)


def _inflated(body: bytes, encoding: str) -> Iterator[bytes]:
    """The inflated body, in pieces of a bounded size."""
    match encoding:
        case "zstd":
            frames = zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True)
            yield from iter(partial(frames.read, _PIECE_BYTES), b"")
        case "gzip" | "x-gzip":
            yield from iter(partial(gzip.GzipFile(fileobj=io.BytesIO(body)).read, _PIECE_BYTES), b"")
        case "deflate":
            inflate = zlib.decompressobj().decompress
            yield from (inflate(body[at : at + _DEFLATE_STEP]) for at in range(0, len(body), _DEFLATE_STEP))
        case "br":
            process = partial(brotli.Decompressor().process, output_buffer_limit=_PIECE_BYTES)
            yield process(body)
            yield from iter(partial(process, b""), b"")
        case _:
            raise Unreadable("its body is in an encoding that bili does not know")
