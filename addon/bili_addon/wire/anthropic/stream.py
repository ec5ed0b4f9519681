"""Splicing Anthropic's streams."""

from collections.abc import Collection

from bili_addon.fold.history import Json
from bili_addon.wire.anthropic.replies import INPUT_COUNTS, is_ours, stop_reason
from bili_addon.wire.parts import json_object, without
from bili_addon.wire.splicing import Numbering, Splicer
from bili_addon.wire.sse import Event, frame


class AnthropicSplicer(Splicer):
    """Gives the client one `message_start`, blocks that are numbered without gaps, and the last round's usage."""

    def __init__(self, ours: Collection[str]) -> None:
        self._numbering = Numbering()
        super().__init__(ours)

    def begin_round(self) -> None:
        super().begin_round()
        self._message: Json = {}
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[int, dict[str, list[str]]] = {}
        self._usage: Json = {}
        self._closing: Json = {}
        self._numbering.shown_as.clear()

    def feed(self, event: Event) -> bytes:
        data = event.data
        match data.get("type"):
            case "content_block_delta":
                self._extend(data["index"], data["delta"])
                return self._renumbered(event)
            case "content_block_start":
                return self._start(event)
            case "content_block_stop":
                out = self._renumbered(event)
                if data.get("incomplete"):  # deletes the block, and frees its index
                    del self._blocks[data["index"]]
                    self._numbering.free(data["index"])
                return out
            case "message_start":
                self._message = dict(data["message"])
                self._count(self._message.get("usage") or {})
                return event.raw if self.round == 1 else b""
            case "message_delta":
                self._count(data.get("usage") or {})
                self._message, self._closing = self._message | data["delta"], data
                self.finished = self._message.get("stop_reason") is not None
            case "message_stop":
                self.finished = self.closed = True
            case "error":
                self.error, self.closed = data, True
            case _:
                return event.raw
        self.held.append(event)
        return b""

    def body(self) -> Json:
        return self._message | {"usage": self._usage, "content": [self._whole(index) for index in self._blocks]}

    def ending(self) -> bytes:
        if self.error or not self.hid:
            return self.released()
        delta = self._closing.get("delta", {}) | {"stop_reason": stop_reason(self.body(), self.ours)}
        # A count that is left out would keep the first round's value.
        usage = dict.fromkeys((*INPUT_COUNTS, "output_tokens"), 0) | self._usage
        closing = self._closing | {"type": "message_delta", "delta": delta, "usage": usage}
        return frame(closing, named=True) + frame({"type": "message_stop"}, named=True)

    def failure(self, error: Json) -> bytes:
        return frame({"type": "error", "error": {"type": "api_error"} | error}, named=True)

    def keep_alive(self) -> bytes:
        return frame({"type": "ping"}, named=True)

    def _count(self, usage: Json) -> None:
        """Take in a usage report. Later counts win, but some gateways end on zeros for a prompt given before."""
        counts = usage if any(usage.get(key) for key in INPUT_COUNTS) else without(usage, *INPUT_COUNTS)
        self._usage |= {key: value for key, value in counts.items() if value is not None}

    def _start(self, event: Event) -> bytes:
        """Begin a block."""
        index, block = event.data["index"], event.data["content_block"]
        self._blocks[index], self._pieces[index] = dict(block), {}
        self.hid |= is_ours(block, self.ours)
        self._numbering.add(index, is_ours(block, self.ours), self.hid)
        return self._renumbered(event)

    def _extend(self, index: int, delta: Json) -> None:
        """Add a delta to a block."""
        block = self._blocks[index]
        for key, value in delta.items():
            if key in ("text", "thinking", "partial_json"):
                self._pieces[index].setdefault(key, []).append(str(value or ""))
            elif key == "citation":
                block["citations"] = block.get("citations") or []
                block["citations"].append(value)
            elif key != "type":
                block[key] = value

    def _whole(self, index: int) -> Json:
        """A block with all its deltas. The input of a call that was cut off stays text."""
        block = dict(self._blocks[index])
        for key, pieces in self._pieces[index].items():
            if key != "partial_json":
                block[key] = str(block.get(key) or "") + "".join(pieces)
            elif arguments := "".join(pieces):
                block["input"] = arguments if (parsed := json_object(arguments)) is None else parsed
        return block

    def _renumbered(self, event: Event) -> bytes:
        """A block's event under the index that the client knows. Nothing for a hidden block."""
        shown = self._numbering.shown_as[event.data["index"]]
        if shown == event.data["index"]:
            return event.raw
        return b"" if shown is None else frame(event.data | {"index": shown}, named=True)
