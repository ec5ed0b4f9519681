"""Reading logs that are files of JSON lines, which their client may still be writing."""

import io
import json
import os
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO

import zstandard

from bili_addon.dialects.logs.records import Log, UnreadableLog, reading
from bili_addon.fold.history import Json


def folder_from(variable: str, default: Path) -> Path:
    """The folder that an environment variable names, if it is set."""
    chosen = os.environ.get(variable)
    return Path(chosen).expanduser() if chosen else default


class Lines:
    """The records of a file. A line that is no JSON object is left out, and counted unless it is a cut last line."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self.damaged = 0

    def __iter__(self) -> Iterator[Json]:
        with reading(self._file, zstandard.ZstdError), self._open() as lines:
            for line in lines:
                if (record := _object(line)) is not None:
                    yield record
                elif line.endswith(b"\n") and line.strip():
                    self.damaged += 1

    def _open(self) -> BinaryIO:
        if self._file.suffix == ".zst":
            return io.BufferedReader(zstandard.open(self._file, "rb"))
        return self._file.open("rb")


def _object(line: bytes) -> Json | None:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def logs_in(
    files: Iterable[Path], is_header: Callable[[Json], bool], describe: Callable[[Path, Json], Log]
) -> Iterator[Log | UnreadableLog]:
    """A log for each file, described by the first of its records that says where the client ran."""
    for file in files:
        try:
            with reading(file):
                lines = Lines(file)
                if header := next(filter(is_header, lines), None):
                    yield describe(file, header)
                elif lines.damaged:
                    raise UnreadableLog(f"{file}: it is damaged, or is not a session's log")
        except UnreadableLog as error:
            yield error


def stamp(file: Path) -> dict[str, Any]:
    """The fields of a `Log` that come from its file."""
    status = file.stat()
    return {"name": str(file), "changed_at": status.st_mtime, "revision": f"{status.st_size} {status.st_mtime_ns}"}


def seconds(timestamp: str) -> float:
    """An ISO 8601 time as seconds since the epoch."""
    return datetime.fromisoformat(timestamp).timestamp()


def line_to(leaf: str | None, parents: dict[str, str | None]) -> list[str]:
    """The ids from the root of a tree of records down to `leaf`. `parents` is in the order of the file.

    Where a parent is missing, because its line is damaged, the record before stands in for it.
    """
    ids = list(parents)
    before = dict(zip(ids[1:], ids, strict=False))
    line: dict[str, None] = {}
    while leaf is not None and leaf not in line:
        line[leaf] = None
        parent = parents[leaf]
        leaf = parent if parent is None or parent in parents else before.get(leaf)
    return list(reversed(line))
