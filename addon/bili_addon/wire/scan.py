"""Finding the messages in a request's bytes, so that only those not seen before need parsing."""

import json
import re
from collections.abc import Iterator

from bili_addon.fold.history import Json

_SPACE = re.compile(r"[ \t\r\n]*")
_SEPARATOR = re.compile(r"[ \t\r\n]*([,\]])[ \t\r\n]*")
_DECODER = json.JSONDecoder()
_FIRST_WINDOW = 256 * 1024


def array_starts(body: bytes, key: str) -> Iterator[int]:
    """Where an array under this key may begin, at any depth. No string matches, since its quotes are escaped."""
    return (found.end() for found in re.finditer(rb'"%s"\s*:\s*\[[ \t\r\n]*' % key.encode(), body))


class Elements:
    """The objects of an array from `position` on, each with its span. Afterwards `end` is the closing bracket's place.

    Bytes are read as Latin-1, so that a place in the text is a place in the body. That garbles other characters: the
    objects serve to tell a message's role, not its text.
    """

    def __init__(self, body: bytes, position: int) -> None:
        self._body = memoryview(body)
        self._position = position
        self.end = position

    def __iter__(self) -> Iterator[tuple[Json, int, int]]:
        offset, size = self._position, _FIRST_WINDOW
        text, at = str(self._body[offset : offset + size], "latin-1"), 0
        while True:
            try:
                start = _skip_space(text, at)
                value, stop = _DECODER.raw_decode(text, start)
                if not (separator := _SEPARATOR.match(text, stop)):
                    raise ValueError("an array goes on with neither a comma nor a bracket")
            except ValueError:
                if offset + size >= len(self._body):
                    raise
                # The window ended inside this message: begin another at the message, larger if it filled the last.
                offset, size = offset + at, size if at else size * 4
                text, at = str(self._body[offset : offset + size], "latin-1"), 0
                continue
            yield value, offset + start, offset + stop
            if separator[1] == "]":
                self.end = offset + separator.start(1)
                return
            at = separator.end()


def _skip_space(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at
