"""Values as stored: JSON under zstd. Fields at their default are left out, so new ones need no migration."""

import json
import sqlite3
from dataclasses import fields, is_dataclass
from typing import Any

import msgspec
import zstandard

_LEVEL = 6


def plain(value: Any) -> Any:
    if is_dataclass(value):
        pairs = ((field, getattr(value, field.name)) for field in fields(value))
        return {field.name: plain(item) for field, item in pairs if item != field.default}
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def dumps(value: Any) -> str:
    return json.dumps(plain(value), separators=(",", ":"))


def typed[T](value: Any, kind: type[T]) -> T:
    try:
        return msgspec.convert(value, kind, str_keys=True)
    except msgspec.ValidationError as error:
        raise sqlite3.DatabaseError(f"a record is damaged ({error})") from error


def pack(value: Any) -> bytes:
    return zstandard.ZstdCompressor(_LEVEL, write_checksum=True).compress(dumps(value).encode())


def unpack(data: bytes) -> Any:
    try:
        return json.loads(zstandard.decompress(data))
    except (zstandard.ZstdError, ValueError) as error:
        raise sqlite3.DatabaseError(f"a record is damaged ({error})") from error


def storable(text: str) -> str:
    """SQLite refuses halves of surrogate pairs."""
    return text.encode("utf-8", "replace").decode()
