"""OpenAI Chat Completions, and the dialects of it."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bili_addon.fold.history import Json, Kind, Media, Part
from bili_addon.fold.view import Tool
from bili_addon.wire.base import Reply, Side, Splicer, Wire, call_part, paragraph_break
from bili_addon.wire.media import as_url
from bili_addon.wire.openai_parts import read_content, read_result, read_usage, replace_content
from bili_addon.wire.sse import Event, frame

_REASONING = ("reasoning_content", "reasoning")
_TEXTS = ("content", "refusal", *_REASONING)


class Chat(Wire):
    name = "openai"
    paths = re.compile(r"/chat/completions$")
    history_key = "messages"
    limit_keys = ("max_completion_tokens", "max_tokens")

    def obstacle(self, envelope: Json) -> str:
        if (envelope.get("n") or 1) > 1:
            return "several choices were asked for"
        return "it uses the retired `functions` field" if envelope.get("functions") else ""

    def side(self, message: Json) -> Side:
        role = message["role"]
        return Side.MODEL if role == "assistant" else Side.SYSTEM if role in ("system", "developer") else Side.USER

    def read(self, message: Json) -> Iterator[tuple[int, Part]]:
        if message["role"] == "tool":
            yield 0, read_result(message.get("tool_call_id") or "", message["content"])
            return
        if thinking := next((message[key] for key in _REASONING if isinstance(message.get(key), str)), None):
            yield 0, Part(Kind.THINKING, thinking)
        yield from read_content(message["role"], message.get("content"))
        for place, call in enumerate(message.get("tool_calls") or []):
            function = _function(call)
            yield place, call_part(call.get("id") or "", function["name"], function.get("arguments", function))

    def replace(self, message: Json, place: int, part: Part, text: str) -> None:
        if part.kind is Kind.CALL:
            _function(message["tool_calls"][place])["arguments"] = text
        elif part.kind is Kind.RESULT:
            message["content"] = text
        else:
            replace_content(message, place, text, "text")

    def without_thinking(self, messages: list[Json]) -> list[Json]:
        """Only the signed kind: several providers demand their plain reasoning back."""
        return [{key: value for key, value in message.items() if key != "reasoning_details"} for message in messages]

    def add_request(self, messages: list[Json], text: str) -> None:
        # Some chat templates demand that roles alternate.
        if not _extend_last(messages, "user", text):
            messages.append({"role": "user", "content": text})

    def add_notice(self, messages: list[Json], text: str) -> None:
        # After a tool's result, a user message makes some templates drop the reasoning so far, and others refuse.
        if not _extend_last(messages, "tool", text):
            self.add_request(messages, text)

    def with_answers(
        self, reply: list[Json], answers: Sequence[Part], following: list[Json], echo: list[Json]
    ) -> list[Json]:
        order = {call["id"]: place for place, call in enumerate(reply[0]["tool_calls"])}
        results = [{"role": "tool", "tool_call_id": answer.call_id, "content": answer.text} for answer in answers]
        results += [message for message in following if message["role"] == "tool"]
        results.sort(key=lambda result: order.get(result["tool_call_id"], 0))
        # A tool message cannot hold an image.
        shown = [_media_part(item) for answer in answers for item in answer.media]
        restored = [{"role": "user", "content": [{"type": "text", "text": "[Restored by decompress]"}, *shown]}]
        return [*results, *(restored if shown else []), *(m for m in following if m["role"] != "tool")]

    def instructions(self, envelope: Json) -> str:
        return ""

    def tools(self, definitions: list[Json]) -> dict[str, Json]:
        return {_function(tool)["name"]: _function(tool) for tool in definitions if _function(tool)}

    def add_tools(self, definitions: list[Json], tools: Mapping[str, Tool]) -> list[Json]:
        functions = ({"name": n, "description": t.description, "parameters": t.parameters} for n, t in tools.items())
        return definitions + [{"type": "function", "function": function} for function in functions]

    def reply(self, body: Any) -> Reply:
        choice = body["choices"][0]
        message = {key: value for key, value in choice["message"].items() if value not in (None, [])}
        usage = read_usage(body.get("usage") or choice.get("usage") or {}, "prompt_tokens", "completion_tokens")
        messages = [{"role": "assistant", "content": None if "tool_calls" in message else ""} | message]
        return Reply(messages, usage, choice.get("finish_reason") in ("length", "content_filter"))

    def merged(self, bodies: list[Any], ours: Collection[str]) -> Any:
        choice = bodies[-1]["choices"][0]
        message = dict(choice["message"])
        for key in ("content", *_REASONING):
            joined = ""
            for text in filter(None, (body["choices"][0]["message"].get(key) for body in bodies)):
                joined += paragraph_break(joined) + text
            message |= {key: joined} if joined else {}
        calls = [call for call in message.pop("tool_calls", None) or [] if _function(call)["name"] not in ours]
        message |= {"tool_calls": calls} if calls else {}
        reason = _finish_reason(choice.get("finish_reason"), bool(calls))
        return bodies[-1] | {"choices": [choice | {"message": message, "finish_reason": reason}]}

    def splicer(self, ours: Collection[str]) -> Splicer:
        return ChatSplicer(ours)


@dataclass
class _Call:
    whole: Json
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    unsent: list[Json] = field(default_factory=list)
    ours: bool | None = None  # unknown while the name may still grow into one of ours
    shown_as: int = 0


class ChatSplicer(Splicer):
    def __init__(self, ours: Collection[str]) -> None:
        self._first: Json = {}
        self._said = ""
        super().__init__(ours)

    def begin_round(self) -> None:
        super().begin_round()
        self._texts: dict[str, list[str]] = {}
        self._details: list[Json] = []
        self._calls: list[_Call] = []
        self._open: dict[int | None, _Call] = {}
        self._usage: Json | None = None
        self._reason: str | None = None

    def feed(self, event: Event) -> bytes:
        data = event.data
        if event.payload == b"[DONE]":
            self.finished = self.closed = True
        elif data.get("error"):
            self.error, self.closed = data, True
        elif data.get("choices"):
            return self._chunk(event)
        elif data.get("usage"):
            self._usage = data["usage"]
        else:
            return b"" if data and self.round > 1 else event.raw
        self.held.append(event)
        return b""

    def body(self) -> Json:
        message: Json = {"role": "assistant"} | {key: "".join(pieces) for key, pieces in self._texts.items()}
        message["reasoning_details"] = self._details
        message["tool_calls"] = [
            {"type": "function"} | call.whole | {"function": {"name": call.name, "arguments": "".join(call.arguments)}}
            for call in self._calls
        ]
        return {"choices": [{"message": message, "finish_reason": self._reason}], "usage": self._usage}

    def ending(self) -> bytes:
        if not self.hid:
            return self.released()
        chunks = (frame(self._restamped(event.data)) if event.data else event.raw for event in self.held)
        return b"".join(chunks)

    def failure(self, error: Json) -> bytes:
        return frame({"error": {"type": "server_error"} | error})

    def keep_alive(self) -> bytes:
        # Some clients do not count a comment as a sign of life.
        return frame(self._first | {"choices": [{"index": 0, "delta": {}}]}) if self._first else b":\n\n"

    def _chunk(self, event: Event) -> bytes:
        data, choice = event.data, event.data["choices"][0]
        delta = choice.get("delta") or {}
        self._first = self._first or {key: data[key] for key in ("id", "object", "created", "model") if key in data}
        self._usage = data.get("usage") or choice.get("usage") or self._usage
        self._reason = choice.get("finish_reason") or self._reason
        self.finished = self._reason is not None
        shown = self._shown(delta)
        if not self.hid and shown == delta:
            self.held += [event] * self.finished
            return b"" if self.finished else event.raw
        self.hid = True
        if self.finished:
            reason = _finish_reason(choice.get("finish_reason"), any(not call.ours for call in self._calls))
            self.held.append(Event(b"", b"", data | {"choices": [choice | {"delta": {}, "finish_reason": reason}]}))
        visible = {key: value for key, value in choice.items() if key != "usage"} | {
            "delta": shown,
            "finish_reason": None,
        }
        return frame(self._restamped(data | {"choices": [visible], "usage": None})) if shown else b""

    def _shown(self, delta: Json) -> Json:
        shown = {key: value for key, value in delta.items() if key != "role" or self.round == 1}
        if content := delta.get("content"):
            if self.round > 1 and not any(self._texts.get("content", ())):
                shown["content"] = paragraph_break(self._said) + content
            self._said = content
        for key in _TEXTS:
            if isinstance(delta.get(key), str):
                self._texts.setdefault(key, []).append(delta[key])
        for detail in delta.get("reasoning_details") or []:
            self._add_detail(detail)
        for piece in delta.get("tool_calls") or []:
            self._add_call(piece)
        if calls := self._sendable():
            shown["tool_calls"] = calls
        elif delta.get("tool_calls"):
            del shown["tool_calls"]
        return shown

    def _add_call(self, piece: Json) -> None:
        call = self._open.get(piece.get("index"))
        # Some servers give every call the same index, or none.
        if call is None or (piece.get("id") and piece["id"] != call.whole.get("id", piece["id"])):
            call = self._open[piece.get("index")] = _Call({})
            self._calls.append(call)
        function = piece.get("function") or {}
        call.whole |= {key: value for key, value in piece.items() if value and key not in ("index", "function")}
        call.name += "" if function.get("name") == call.name else function.get("name") or ""
        call.arguments.append(function.get("arguments") or "")
        call.unsent.append(piece)

    def _sendable(self) -> list[Json]:
        pieces: list[Json] = []
        for call in self._calls:
            if call.ours is None:
                settled = self.finished or any(call.arguments) or call is not self._calls[-1]
                if not settled and any(name.startswith(call.name) for name in self.ours):
                    continue
                call.shown_as = sum(other.ours is False for other in self._calls)
                call.ours = call.name in self.ours
            if not call.ours:
                pieces += [piece | {"index": call.shown_as} if self.hid else piece for piece in call.unsent]
            self.hid |= call.ours
            call.unsent = []
        return pieces

    def _add_detail(self, detail: Json) -> None:
        last = self._details[-1] if self._details else {}
        key = next((key for key in ("text", "summary") if key in last), None)
        if key and all(last.get(name) == detail.get(name) for name in ("type", "index")):
            last |= {name: value for name, value in detail.items() if value} | {
                key: last[key] + (detail.get(key) or "")
            }
        else:
            self._details.append(dict(detail))

    def _restamped(self, data: Json) -> Json:
        return data | {key: self._first[key] for key in ("id",) if key in self._first}


def _function(holder: Json) -> Json:
    function: Json = holder.get("function") or holder.get("custom") or {}
    return function


def _finish_reason(reason: str | None, called: bool) -> str | None:
    return "stop" if reason == "tool_calls" and not called else reason


def _extend_last(messages: list[Json], role: str, text: str) -> bool:
    message = next((message for message in reversed(messages) if message["role"] not in ("system", "developer")), None)
    if message is None or message["role"] != role:
        return False
    content = message["content"] or ""
    if isinstance(content, str):
        message["content"] = f"{content}\n\n{text}"
    elif content[-1]["type"] == "text":  # the same text, whichever form the client gives it this time
        content[-1]["text"] += f"\n\n{text}"
    else:
        content.append({"type": "text", "text": text})
    return True


def _media_part(item: Media) -> Json:
    if item.mime.startswith("image"):
        return {"type": "image_url", "image_url": {"url": as_url(item)}}
    return {"type": "file", "file": {"filename": "restored.pdf", "file_data": as_url(item)}}
