"""Splicing Responses streams."""

from collections.abc import Collection
from typing import Any

from bili_addon.fold.history import Json
from bili_addon.wire.base import Numbering, Splicer
from bili_addon.wire.responses.replies import is_ours
from bili_addon.wire.sse import Event, frame

_LIFECYCLE = ("response.created", "response.in_progress", "response.queued")
_WHOLE = ("response.completed", "response.incomplete")


class ResponsesSplicer(Splicer):
    def __init__(self, ours: Collection[str]) -> None:
        self._response: Json = {}  # as first announced
        self._unannounced = b""
        self._sequence = 0
        self._shown: list[Json] = []
        self._numbering = Numbering()
        super().__init__(ours)

    def begin_round(self) -> None:
        super().begin_round()
        self._items: dict[int, Json] = {}
        self._numbering.shown_as.clear()
        self._final: Json = {}

    def feed(self, event: Event) -> bytes:
        data, kind = event.data, event.data.get("type")
        if kind in _LIFECYCLE:
            # Held until there is output: an overflow can still arrive after a 200, and then we start again.
            if self.round == 1:
                self._response = self._response or dict(data["response"])
                self._unannounced += self._numbered(event)
            return b""
        if kind in (*_WHOLE, "response.failed", "error"):
            self._end(event)
            return b""
        return self._announced(self._output(event) if "output_index" in data else self._numbered(event))

    def body(self) -> Json:
        # The final event may come with no items, and those that were only `added` may be incomplete.
        return self._final | {"output": [self._items[i] for i in sorted(self._items)] or self._final.get("output")}

    def ending(self) -> bytes:
        if not self.hid:
            return self._announced(self.released())
        whole = {"response": self._final | {"id": self._id, "output": self._shown}}
        events = (event.data | whole if "response" in event.data else event.data for event in self.held)
        return self._announced(b"".join(map(self._framed, events)))

    def failure(self, error: Json) -> bytes:
        detail = {"code": error.get("code") or "server_error", "message": error.get("message", "")}
        failed = self._response | {"status": "failed", "error": detail, "output": self._shown}
        # Codex reads the second event only, and the SDK raises on the first only.
        events = ({"type": "error", **detail, "error": detail}, {"type": "response.failed", "response": failed})
        return self._announced(b"".join(map(self._framed, events)))

    def keep_alive(self) -> bytes:
        # Codex counts only events as signs of life, and the SDK wants `response.created` first.
        if self._unannounced or not self._response:
            return self._announced(b":\n\n")
        return self._framed({"type": "response.in_progress", "response": self._response})

    @property
    def _id(self) -> Any:
        return self._response.get("id") or self._final.get("id")

    def _end(self, event: Event) -> None:
        data = event.data
        # `response.failed` may follow `error`, and Codex reads only that.
        self._final, self.closed = dict(data.get("response") or {}), data["type"] != "error"
        self.finished = data["type"] in _WHOLE
        self.error = None if self.finished else {"error": self._final.get("error") or data.get("error") or data}
        self.held.append(event)
        if not self._items:  # some gateways give the items only here
            items = self._final.get("output") or []
            shown = [item for item in items if not is_ours(item, self.ours)]
            self._shown += shown
            self.hid |= len(shown) < len(items)

    def _output(self, event: Event) -> bytes:
        data, index = event.data, event.data["output_index"]
        if index not in self._numbering.shown_as:
            ours = is_ours(data.get("item", {}), self.ours)
            self.hid |= ours
            self._numbering.add(index, ours, self.hid)
        shown = self._numbering.shown_as[index]
        if data["type"] == "response.output_item.done":
            self._items[index] = data["item"]
            self._shown += [] if shown is None else [data["item"]]
        return b"" if shown is None else self._numbered(event, output_index=shown)

    def _numbered(self, event: Event, **changes: Any) -> bytes:
        if self.hid and "type" in event.data:
            return self._framed(event.data | changes)
        if isinstance(number := event.data.get("sequence_number"), int):
            self._sequence = number + 1
        return event.raw

    def _framed(self, data: Json) -> bytes:
        self._sequence += 1
        identity = {"response_id": self._id} if "response_id" in data else {}
        return frame(data | identity | {"sequence_number": self._sequence - 1}, named=True)

    def _announced(self, out: bytes) -> bytes:
        if out:
            out, self._unannounced = self._unannounced + out, b""
        return out
