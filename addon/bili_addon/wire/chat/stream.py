"""Splicing Chat Completions streams."""

from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import groupby

from bili_addon.fold.history import Json
from bili_addon.wire.chat.replies import REASONING, finish_reason, function_of, signature_after
from bili_addon.wire.parts import paragraph_break, without
from bili_addon.wire.splicing import Splicer
from bili_addon.wire.sse import Event, frame

_TEXTS = ("content", "refusal", *REASONING)
_SIGNATURES = ("reasoning_opaque", "extra_content")
_DETAIL_TEXTS = ("text", "summary")


@dataclass
class _Call:
    """A tool call that arrives in pieces."""

    fields: Json = field(default_factory=dict)
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    ours: bool | None = None  # unknown while the name may still grow into one of ours
    shown_as: int = 0

    def extend(self, piece: Json) -> None:
        """Add a piece."""
        function = function_of(piece)
        self.fields |= {key: value for key, value in without(piece, "index").items() if value}
        if (name := function.get("name") or "") != self.name:  # some servers repeat it in every piece
            self.name += name
        if arguments := function.get("arguments") or function.get("input"):
            self.arguments.append(arguments)

    def whole(self) -> Json:
        """The call as an unstreamed reply has it."""
        kind, key = ("custom", "input") if "custom" in self.fields else ("function", "arguments")
        return {"type": kind} | self.fields | {kind: {"name": self.name, key: "".join(self.arguments)}}


class ChatSplicer(Splicer):
    """Gives the client one id, one role, calls that are numbered from 0, and one finish reason."""

    def __init__(self, ours: Collection[str]) -> None:
        self._first: Json = {}
        self._said = ""
        super().__init__(ours)

    def begin_round(self) -> None:
        super().begin_round()
        self._texts: dict[str, list[str]] = {}
        self._signatures: Json = {}
        self._details: list[Json] = []
        self._calls: list[_Call] = []
        self._open: dict[int | None, _Call] = {}
        self._unsent: list[tuple[_Call, Json]] = []
        self._calls_shown = 0
        self._usage: Json | None = None
        self._reason: str | None = None

    def feed(self, event: Event) -> bytes:
        data = event.data
        if event.payload == b"[DONE]":
            self.finished = self.closed = True
            self.held.append(event)
            calls = self._sendable()  # with no finish reason, a call may still be waiting for the rest of its name
            return self._made({"tool_calls": calls}) if calls else b""
        if data.get("error"):
            self.error, self.closed = data, True
        elif data.get("choices"):
            return self._chunk(event)
        elif data.get("usage"):
            self._usage = data["usage"]
        else:
            # A chunk with no choices belongs to its round: Azure opens each with one.
            return b"" if "choices" in data and self.round > 1 else event.raw
        self.held.append(event)
        return b""

    def body(self) -> Json:
        message: Json = {"role": "assistant"} | {key: "".join(pieces) for key, pieces in self._texts.items()}
        message |= self._signatures | {"reasoning_details": _joined_details(self._details)}
        message["tool_calls"] = [call.whole() for call in self._calls]
        choice = {"message": message, "finish_reason": self._reason}
        return {"model": self._first.get("model"), "choices": [choice], "usage": self._usage}

    def ending(self) -> bytes:
        if not self.hid:
            return self.released()
        chunks = (frame(self._restamped(event.data)) if event.data else event.raw for event in self.held)
        return b"".join(chunks)

    def failure(self, error: Json) -> bytes:
        return frame({"error": {"type": "server_error"} | error})

    def keep_alive(self) -> bytes:
        # Some clients do not count a comment as a sign of life.
        return self._made({}) if self._first else b":\n\n"

    def _made(self, delta: Json) -> bytes:
        """A chunk of our own with this delta."""
        return frame(self._first | {"choices": [{"index": 0, "delta": delta}]})

    def _chunk(self, event: Event) -> bytes:
        """Take in a chunk that has a choice. Returns what the client may see of it."""
        data, choice = event.data, event.data["choices"][0]
        delta = choice.get("delta") or {}
        self._first = self._first or {key: data[key] for key in ("id", "object", "created", "model") if key in data}
        self._usage = data.get("usage") or choice.get("usage") or self._usage
        self._reason = choice.get("finish_reason") or self._reason
        self.finished = self._reason is not None
        shown = self._shown(delta)
        if not self.hid and shown == delta:
            return self.passed(event)
        self.hid = True
        if self.finished:
            reason = finish_reason(choice.get("finish_reason"), self._calls_shown > 0)
            self.held.append(Event(b"", b"", data | {"choices": [choice | {"delta": {}, "finish_reason": reason}]}))
        visible = without(choice, "usage") | {"delta": shown, "finish_reason": None}
        return frame(self._restamped(data | {"choices": [visible], "usage": None})) if shown else b""

    def _shown(self, delta: Json) -> Json:
        """Take in a delta. Returns what the client may see of it."""
        shown = dict(delta) if self.round == 1 else without(delta, "role")
        if (content := delta.get("content")) and isinstance(content, str):
            if self.round > 1 and not any(self._texts.get("content", ())):
                shown["content"] = paragraph_break(self._said) + content
            self._said = content
        for key in _TEXTS:
            if isinstance(delta.get(key), str):
                self._texts.setdefault(key, []).append(delta[key])
        self._signatures |= {key: delta[key] for key in _SIGNATURES if delta.get(key)}
        self._details += delta.get("reasoning_details") or []
        for piece in delta.get("tool_calls") or []:
            self._add_call(piece)
        if calls := self._sendable():
            shown["tool_calls"] = calls
        elif delta.get("tool_calls"):
            del shown["tool_calls"]
        return shown

    def _add_call(self, piece: Json) -> None:
        """Add a piece to its call, or begin a call with it."""
        call = self._open.get(piece.get("index"))
        # Some servers give every call the same index, or none.
        if call is None or (piece.get("id") and piece["id"] != call.fields.get("id", piece["id"])):
            call = self._open[piece.get("index")] = _Call()
            self._calls.append(call)
        call.extend(piece)
        self._unsent.append((call, piece))

    def _sendable(self) -> list[Json]:
        """The waiting pieces of those calls that are now known to be the client's."""
        pieces: list[Json] = []
        waiting, self._unsent = self._unsent, []
        for call, piece in waiting:
            if call.ours is None and self._is_named(call):
                call.ours, call.shown_as = call.name in self.ours, self._calls_shown
                self._calls_shown += not call.ours
                self.hid |= call.ours
                if self.hid and call.shown_as == 0 and not call.ours:
                    piece = signature_after(self._calls[0].fields) | piece
            if call.ours is None:
                self._unsent.append((call, piece))
            elif not call.ours:
                pieces.append(piece | {"index": call.shown_as} if self.hid else piece)
        return pieces

    def _is_named(self, call: _Call) -> bool:
        """Whether enough of a call's name has come to tell whose it is."""
        settled = self.finished or bool(call.arguments) or call is not self._calls[-1]
        return settled or not any(name.startswith(call.name) for name in self.ours)

    def _restamped(self, data: Json) -> Json:
        """A chunk under the first round's id."""
        return data | {"id": self._first["id"]} if "id" in self._first else data


def _joined_details(pieces: list[Json]) -> list[Json]:
    """Reasoning details with their pieces joined: neighbours of one type and index. Encrypted ones come whole."""
    details: list[Json] = []
    for _, group in groupby(pieces, lambda piece: (piece.get("type"), piece.get("index"))):
        run = list(group)
        if texts := [key for key in _DETAIL_TEXTS if any(key in piece for piece in run)]:
            fields = run[0] | {key: value for piece in run for key, value in piece.items() if value}
            run = [fields | {key: "".join(piece.get(key) or "" for piece in run) for key in texts}]
        details += run
    return details
