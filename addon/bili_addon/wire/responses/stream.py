"""Splicing Responses streams.

The provider refuses a history in which reasoning lacks the item that it led to. The client's history must stay good
without us, so the client never gets reasoning that led only to a hidden call. Where reasoning leads is known only when
the next item begins, and until then its events wait: all of them, or just the last for a client that drops
unfinished items, which can so show the reasoning as it comes.
"""

from collections.abc import Collection
from typing import Any

from bili_addon.fold.history import Json
from bili_addon.wire.responses.replies import is_ours, shown
from bili_addon.wire.splicing import Numbering, Splicer
from bili_addon.wire.sse import Event, frame

_LIFECYCLE = ("response.created", "response.in_progress", "response.queued")
_DONE, _PLAIN_REASONING = "response.output_item.done", "response.reasoning_text.delta"
_WHOLE = ("response.completed", "response.incomplete")


class ResponsesSplicer(Splicer):
    """Gives the client one response id, items that are numbered without gaps, and one final event."""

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
        self._waiting: list[Event] = []  # from reasoning that has led to nothing visible yet
        self._called_ours = False

    def feed(self, event: Event) -> bytes:
        data, kind = event.data, event.data.get("type")
        if kind in _LIFECYCLE:
            # Held until there is output: an overflow can still arrive after a 200, and then we start again.
            if self.round == 1:
                self._response = self._response or dict(data["response"])
                self._unannounced += self._numbered(event)
            return b""
        if kind in (*_WHOLE, "response.failed", "error"):
            out = self._release(hide_reasoning=self._called_ours)
            self._end(event)
            return self._announced(out)
        return self._announced(self._take(event))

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
        """Take in an event that ends the round."""
        data = event.data
        # `response.failed` may follow `error`, and Codex reads only that.
        self._final, self.closed = dict(data.get("response") or {}), data["type"] != "error"
        self.finished = data["type"] in _WHOLE
        self.error = None if self.finished else {"error": self._final.get("error") or data.get("error") or data}
        self.held.append(event)
        if not self._items:  # some gateways give the items only here
            items = self._final.get("output") or []
            visible = shown(items, self.ours)
            self._shown += visible
            self.hid |= len(visible) < len(items)

    def _take(self, event: Event) -> bytes:
        """Pass an event on, or let it wait until it is known where the reasoning before it leads."""
        kind, item = event.data.get("type"), event.data.get("item") or {}
        ours, reasoning = is_ours(item, self.ours), item.get("type") == "reasoning"
        self._called_ours |= ours
        begins_to_wait = reasoning and bool(self.ours) and (kind == _DONE or not self.may_leave_unfinished)
        if not (self._waiting or begins_to_wait):
            return self._output(_without_ciphertext(event) if reasoning and self.ours else event)
        self._waiting.append(event)
        led_to_something = bool(item) and not reasoning and not ours
        # Reasoning in the clear comes from open models, whose hosts do not pair it with anything.
        return self._release(hide_reasoning=False) if led_to_something or kind == _PLAIN_REASONING else b""

    def _release(self, hide_reasoning: bool) -> bytes:
        """The events that have waited, as the client gets them."""
        waiting, self._waiting = self._waiting, []
        return b"".join(self._output(event, hide_reasoning) for event in waiting)

    def _output(self, event: Event, hidden: bool = False) -> bytes:
        """An event under the index that the client knows. Nothing if the event or its item is hidden."""
        data, index = event.data, event.data.get("output_index")
        if index is None:
            return self._numbered(event)
        hidden = hidden or is_ours(data.get("item", {}), self.ours)
        self.hid |= hidden
        if index not in self._numbering.shown_as:
            self._numbering.add(index, hidden, self.hid)
        shown_as = None if hidden else self._numbering.shown_as[index]
        if data["type"] == _DONE:
            self._items[index] = data["item"]
            self._shown += [] if shown_as is None else [data["item"]]
        return b"" if shown_as is None else self._numbered(event, output_index=shown_as)

    def _numbered(self, event: Event, **changes: Any) -> bytes:
        """An event as it came, or, once something is hidden, with these changes and the next sequence number."""
        if self.hid and "type" in event.data:
            return self._framed(event.data | changes)
        if isinstance(number := event.data.get("sequence_number"), int):
            self._sequence = number + 1
        return event.raw

    def _framed(self, data: Json) -> bytes:
        """An event of our own, with the next sequence number."""
        self._sequence += 1
        identity = {"response_id": self._id} if "response_id" in data else {}
        return frame(data | identity | {"sequence_number": self._sequence - 1}, named=True)

    def _announced(self, out: bytes) -> bytes:
        """These bytes, after the events that open the reply if those have not been sent yet."""
        if out:
            out, self._unannounced = self._unannounced + out, b""
        return out


def _without_ciphertext(event: Event) -> Event:
    """The start of reasoning without its encrypted content, which a client could replay if the item is not finished."""
    if not event.data["item"].get("encrypted_content"):
        return event
    data = event.data | {"item": event.data["item"] | {"encrypted_content": None}}
    return Event(frame(data, named=True), b"", data)
