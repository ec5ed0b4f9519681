"""A request's body as it arrives."""

import io

from bili_addon.transport.limits import MAX_BODY_BYTES


class Body:
    """Collects a body up to the size limit, and hands it over with no copy, so that a long history is held once."""

    def __init__(self, declared_size: int) -> None:
        self._buffer = io.BytesIO()
        self.too_large = declared_size > MAX_BODY_BYTES

    def add(self, piece: bytes) -> None:
        """Take the next piece, unless that would pass the limit."""
        self.too_large = self.too_large or self._buffer.tell() + len(piece) > MAX_BODY_BYTES
        if not self.too_large:
            self._buffer.write(piece)

    def take(self) -> bytes | None:
        """The whole body, or None if it is too large."""
        buffer, self._buffer = self._buffer, io.BytesIO()
        return None if self.too_large else buffer.getvalue()
