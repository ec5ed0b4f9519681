"""Server-sent events. Work is on bytes, so a character split between chunks comes to no harm."""

import json
import re
from dataclasses import dataclass

from bili_addon.fold.history import Json
from bili_addon.wire.parts import json_object

MAX_EVENT_BYTES = 64 * 1024 * 1024
_BLANK_LINE = re.compile(rb"\n\r?\n")


class EventTooLarge(Exception):
    """An event larger than `MAX_EVENT_BYTES`."""


@dataclass(slots=True)
class Event:
    """One event, as it came and as parsed."""

    raw: bytes
    payload: bytes
    data: Json  # empty for a comment, or a payload that is no JSON object


class Decoder:
    """Splits a stream's chunks into events."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, chunk: bytes) -> list[Event]:
        """The events that this chunk completes."""
        searched = max(len(self._buffer) - 2, 0)
        self._buffer += chunk
        events, start = [], 0
        while blank := _BLANK_LINE.search(self._buffer, max(searched, start)):
            _check_size(blank.end() - start)
            events.append(_event(bytes(self._buffer[start : blank.end()])))
            start = blank.end()
        del self._buffer[:start]
        _check_size(len(self._buffer))
        return events

    def close(self) -> list[Event]:
        """The last event, if it lacks only its blank line. Half of one is dropped."""
        if not self._buffer:
            return []
        last = _event(bytes(self._buffer).rstrip() + b"\n\n")
        return [last] if last.data or last.payload == b"[DONE]" else []


def frame(data: Json, named: bool = False) -> bytes:
    """An event with this data. A named one has its type on an `event:` line too."""
    name = f"event: {data['type']}\n" if named else ""
    return f"{name}data: {json.dumps(data, separators=(',', ':'))}\n\n".encode()


def holds_an_event(data: bytes) -> bool:
    """Whether these bytes hold more than comments."""
    return data.startswith(b"data:") or b"\ndata:" in data


def _check_size(size: int) -> None:
    if size > MAX_EVENT_BYTES:
        raise EventTooLarge(f"the provider sent an event larger than {MAX_EVENT_BYTES // 2**20} MB")


def _event(raw: bytes) -> Event:
    payload = b"\n".join([line[5:].strip() for line in raw.split(b"\n") if line.startswith(b"data:")])
    return Event(raw, payload, json_object(payload) or {})
