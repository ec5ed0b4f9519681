"""Splicing Gemini's streams."""

from collections.abc import Collection

from bili_addon.fold.history import Json
from bili_addon.wire.gemini.replies import Screen, candidate, parts_in, unwrapped, with_parts
from bili_addon.wire.splicing import Splicer
from bili_addon.wire.sse import Event, frame


class GeminiSplicer(Splicer):
    """Gives the client all rounds' chunks, and only the last one's finish reason."""

    def __init__(self, ours: Collection[str]) -> None:
        self._screen = Screen(ours)
        super().__init__(ours)

    def begin_round(self) -> None:
        super().begin_round()
        self._chunks: list[Json] = []
        self._screen.begin_round()

    def feed(self, event: Event) -> bytes:
        data = event.data
        if not data:
            return event.raw if event.payload else b""  # a comment breaks Google's parsers
        if "error" in data:
            self.error, self.closed = data, True
            self.held.append(event)
            return b""
        self._screen.ours = self.ours
        shown = self._screen.shown(parts_in(data))
        self._chunks.append(data)
        blocked = (unwrapped(data).get("promptFeedback") or {}).get("blockReason")
        self.finished |= bool(candidate(data).get("finishReason") or blocked)
        self.hid |= self._screen.hid_a_call
        if not self.hid:
            return self.passed(event)
        if not candidate(data) or (self.finished and not self._screen.hid_a_call):  # nothing to part from an ending
            return self.passed(_event(with_parts(data, shown)))
        if self.finished:
            self.held.append(_event(with_parts(data, [{"text": ""}])))
        chunk = with_parts(data, shown)
        candidate(chunk).pop("finishReason", None)
        return frame(chunk) if shown else b""

    def body(self) -> list[Json]:
        return self._chunks

    def ending(self) -> bytes:
        return self.released()

    def failure(self, error: Json) -> bytes:
        return frame({"error": {"code": 503, "status": "UNAVAILABLE"} | error})

    def keep_alive(self) -> bytes:
        return b"\n"


def _event(chunk: Json) -> Event:
    return Event(frame(chunk), b"", chunk)
