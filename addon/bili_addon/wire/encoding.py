"""Compressed request bodies."""

import gzip
import io
import zlib

import brotli
import zstandard

from bili_addon.wire.base import Unreadable


class TooLarge(Exception):
    pass


def decoded(body: bytes, encoding: str, limit: int) -> bytes:
    """Never inflates more than the limit."""
    try:
        match encoding:
            case "zstd":
                plain = _read(zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True), limit)
            case "gzip" | "x-gzip":
                plain = _read(gzip.GzipFile(fileobj=io.BytesIO(body)), limit)
            case "deflate":
                plain = zlib.decompressobj().decompress(body, limit + 1)
            case "br":
                plain = brotli.Decompressor().process(body, output_buffer_limit=limit + 1)
            case _:
                raise Unreadable("its body is in an encoding that bili does not know")
    except (zstandard.ZstdError, brotli.error, zlib.error, OSError, EOFError):
        raise Unreadable("its body does not match its Content-Encoding") from None
    if len(plain) > limit:
        raise TooLarge
    return plain


def encoded(body: bytes, encoding: str) -> bytes:
    match encoding:
        case "zstd":
            return zstandard.compress(body, 1)
        case "br":
            return bytes(brotli.compress(body, quality=1))
        case "deflate":
            return zlib.compress(body, 1)
    return gzip.compress(body, 1, mtime=0)


def _read(stream: "gzip.GzipFile | zstandard.ZstdDecompressionReader", limit: int) -> bytes:
    buffer = io.BytesIO()
    while buffer.tell() <= limit and (piece := stream.read(1 << 20)):
        buffer.write(piece)
    return buffer.getvalue()
