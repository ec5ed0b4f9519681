"""Values as stored: JSON under zstd. Fields at their default are left out, so new ones need no migration."""

import json
import sqlite3
import threading
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any

import msgspec
import zstandard

from bili_addon.fold.history import encode

_LEVEL = 6
_SCALARS = frozenset({str, int, float, bool, type(None)})
# Most records are too small to compress alone. This is part of the stored format, and can never change.
_DICTIONARY = zstandard.ZstdCompressionDict(
    b'{"turns":1,"model":"claude-sonnet-gpt-5.gemini-","at":1,"sent_weight":1,"sent_tokens":1,"measured":true,'
    b'"grown_weight":1,"grown_tokens":1,"uncached":1,"output_limit":32000,"fixed_digest":1,"rent":1,"asked":"",'
    b'"failures":1,"quiet_until":1,"checkpoint_at":1,"rules_at":1,"recalled":[""],"raw_weight":1,"alone":1}'
    b'[{"kind":"thinking","text":"{"kind":"assistant","text":"","ref":1,"key":"1"},{"kind":"call","tool":"bash",'
    b'"arguments":{"command":"","description":"file_path":"old_string":"new_string":"},"ref":1,"key":"1"},'
    b'{"kind":"result","text":"","tool":"read","failed":true,"ref":1,"key":"1"},{"kind":"user","text":"',
    dict_type=zstandard.DICT_TYPE_RAWCONTENT,
)


def plain(value: Any) -> Any:
    """A value as JSON values, without the fields that are at their default."""
    kind: type = type(value)
    if kind in _SCALARS:
        return value
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if (defaults := _defaults(kind)) is None:
        return value
    return {name: plain(item) for name, default in defaults if (item := getattr(value, name)) != default}


@cache
def _defaults(kind: type) -> tuple[tuple[str, Any], ...] | None:
    """The name and default of each field of a dataclass. None for any other class."""
    return tuple((field.name, field.default) for field in fields(kind)) if is_dataclass(kind) else None


class _Coders(threading.local):
    """Each thread's own. Setting one up takes longer than using it on a small record."""

    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(_LEVEL, _DICTIONARY, write_checksum=True)
        self.decompressor = zstandard.ZstdDecompressor(_DICTIONARY)


_CODERS = _Coders()


def dumps(value: Any) -> str:
    """A value as JSON text, for a column that SQL can read."""
    return json.dumps(plain(value), separators=(",", ":"))


def typed[T](value: Any, kind: type[T]) -> T:
    """JSON values as the dataclass, or the list of them, that they were made from."""
    try:
        return msgspec.convert(value, kind, str_keys=True)
    except msgspec.ValidationError as error:
        raise sqlite3.DatabaseError(f"a record is damaged ({error})") from error


def pack(value: Any) -> bytes:
    """A value as compressed JSON, with a checksum."""
    text = json.dumps(plain(value), separators=(",", ":"), ensure_ascii=False)
    return _CODERS.compressor.compress(encode(text))


def unpack(data: bytes) -> Any:
    """The JSON values that `pack` stored."""
    try:
        return json.loads(_CODERS.decompressor.decompress(data))
    except (zstandard.ZstdError, ValueError) as error:
        raise sqlite3.DatabaseError(f"a record is damaged ({error})") from error


def storable(text: str) -> str:
    """The text with `?` for each half of a surrogate pair, which SQLite refuses."""
    return text.encode("utf-8", "replace").decode()
