"""Anthropic Messages."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from bili_addon.fold.history import Json, Kind, Part, user_part
from bili_addon.fold.view import Tool
from bili_addon.wire.base import Reply, Side, Splicer, Usage, Wire, call_part, opaque
from bili_addon.wire.media import is_remote, media
from bili_addon.wire.sse import Event, frame

# Clients that are given this resend their whole history at once, and stop using threads.
THREADS_DECLINED = {
    "type": "error",
    "error": {
        "type": "invalid_request_error",
        "message": "bili needs the whole history, so it does not offer message threads",
        "details": {"error_code": "thread_unsupported_request"},
    },
}

_THINKING = ("thinking", "redacted_thinking")
_STATEFUL = ("tool_addition", "tool_removal", "tool_search_tool_result", "compaction", "container_upload")
_VERSION = re.compile(r"claude-(?:[a-z]+-)?(\d+)(?:[.-](\d)(?!\d))?")
_FIRST_BINDING_VERSION = (5, 1)
_MOST_CACHE_MARKS = 4
_HOUR_MARK = re.compile(rb'"cache_control":\s*\{[^{}]*"1h"')
_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_WHOLE_STOPS = ("end_turn", "tool_use", "stop_sequence", None)


class Anthropic(Wire):
    name = "anthropic"
    paths = re.compile(r"/messages(/count_tokens)?$|/anthropic/models/.*[rR]awPredict$")
    history_key = "messages"
    limit_keys = ("max_tokens",)
    reserves_output = False

    def binds_thinking(self, model: str) -> bool:
        if version := _VERSION.search(model):
            return (int(version[1]), int(version[2] or 0)) >= _FIRST_BINDING_VERSION
        return "claude" in model

    def forbid_tools(self, envelope: Json) -> None:
        envelope["tool_choice"] = {"type": "none"}

    def cache_seconds(self, body: bytes) -> int:
        return 3600 if _HOUR_MARK.search(body) else 300

    def cache_mark(self, envelope: Json, body: bytes) -> Json | None:
        if not 0 < body.count(b'"cache_control"') < _MOST_CACHE_MARKS:
            return None
        # A mark may not be shorter-lived than one after it, nor longer-lived than one before it.
        before = json.dumps([block.get("cache_control") for block in _prefix_blocks(envelope)])
        hourly = len(_HOUR_MARK.findall(body)) > before.count('"1h"')
        return {"type": "ephemeral", "ttl": "1h"} if hourly else {"type": "ephemeral"}

    def side(self, message: Json) -> Side:
        if any(block.get("type") == "compaction" and block.get("content") for block in _blocks(message)):
            return Side.RESTART
        return {"assistant": Side.MODEL, "user": Side.USER, "system": Side.SYSTEM}[message["role"]]

    def accepts_text(self, messages: list[Json]) -> bool:
        blocks = [block for message in messages for block in _blocks(message)]
        answered = {block.get("tool_use_id") for block in blocks}
        unresolved = any(block["type"] == "server_tool_use" and block["id"] not in answered for block in blocks)
        spoken = [message["role"] for message in messages if message["role"] != "system"]
        return spoken[-1:] == ["user"] and not unresolved

    def read(self, message: Json) -> Iterator[tuple[int, Part]]:
        if message["role"] == "system" and "output_config" in message:
            yield -1, Part(Kind.RULE, tool="output_config")
        for place, block in enumerate(_blocks(message)):
            match block["type"], message["role"]:
                case "text", "user":
                    yield place, user_part(block["text"])
                case "text", role if block["text"].strip():
                    yield place, Part(Kind.PROSE if role == "assistant" else Kind.RULE, block["text"])
                case "text", _:
                    pass
                case "thinking" | "redacted_thinking", _:
                    yield place, Part(Kind.THINKING, block.get("thinking", ""))
                case "tool_use", _:
                    yield place, call_part(block["id"], block["name"], block["input"])
                case "tool_result", _:
                    yield place, _result(block)
                case "image" | "document", "user":
                    yield place, _gathered(Kind.SAID, [block])
                case kind, _:
                    yield place, opaque(block, kind in _STATEFUL)

    def replace(self, message: Json, place: int, part: Part, text: str) -> None:
        blocks = message["content"] = _blocks(message)
        if part.kind is Kind.CALL:
            blocks[place]["input"] = json.loads(text)
        elif part.kind is Kind.RESULT:
            blocks[place]["content"] = text
        else:
            blocks[place] = _text(text) | {k: v for k, v in blocks[place].items() if k == "cache_control"}

    def without_thinking(self, messages: list[Json]) -> list[Json]:
        for message in messages:
            if message["role"] == "assistant":
                message["content"] = [b for b in _blocks(message) if b["type"] not in _THINKING] or [_text("…")]
        return messages

    def add_request(self, messages: list[Json], text: str) -> None:
        _user_blocks(messages).append(_text(text))

    def add_head(self, opening: list[Json], head: list[str], desk: list[str], cache_mark: Json | None) -> None:
        blocks = _user_blocks(opening)
        blocks += map(_text, head)
        if cache_mark:
            blocks[-1].setdefault("cache_control", cache_mark)
        blocks += map(_text, desk)

    def with_answers(
        self, reply: list[Json], answers: Sequence[Part], following: list[Json], echo: list[Json]
    ) -> list[Json]:
        results = [_answer(answer) for answer in answers]
        if following and following[0]["role"] == "user":
            following[0]["content"] = results + _blocks(following[0])
            return following
        return [{"role": "user", "content": results}, *following]

    def instructions(self, envelope: Json) -> str:
        texts = (block.get("text", "") for block in _blocks({"content": envelope.get("system")}))
        return "".join(text for text in texts if not text.startswith("x-anthropic-billing-header"))

    def tools(self, definitions: list[Json]) -> dict[str, Json]:
        # Tools that the provider runs come with a type and no schema; those alone do not make an agent.
        own = (tool for tool in definitions if "input_schema" in tool or not tool["type"].startswith("web_"))
        return {tool.get("name", ""): {} if tool.get("defer_loading") else _unmarked(tool) for tool in own}

    def add_tools(self, definitions: list[Json], tools: Mapping[str, Tool]) -> list[Json]:
        ours = [{"name": n, "description": t.description, "input_schema": t.parameters} for n, t in tools.items()]
        return definitions + ours

    def reply(self, body: Any) -> Reply:
        blocks = [block for block in body["content"] if block["type"] != "text" or block["text"].strip()]
        messages = [{"role": "assistant", "content": blocks}] if blocks else []
        return Reply(messages, _usage(body.get("usage") or {}), body.get("stop_reason") not in _WHOLE_STOPS)

    def merged(self, bodies: list[Any], ours: Collection[str]) -> Any:
        content = [block for body in bodies for block in body["content"] if not _is_ours(block, ours)]
        return bodies[-1] | {"content": content, "stop_reason": _stop_reason(bodies[-1], ours)}

    def splicer(self, ours: Collection[str]) -> Splicer:
        return AnthropicSplicer(ours)


class AnthropicSplicer(Splicer):
    _next_index = 0

    def begin_round(self) -> None:
        super().begin_round()
        self._message: Json = {}
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[int, dict[str, list[str]]] = {}
        self._shown_as: dict[int, int | None] = {}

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
                    self._next_index -= self._shown_as[data["index"]] is not None
                return out
            case "message_start":
                self._message = dict(data["message"])
                return event.raw if self.round == 1 else b""
            case "message_delta":
                counts = {key: value for key, value in (data.get("usage") or {}).items() if value is not None}
                self._message |= data["delta"] | {"usage": (self._message.get("usage") or {}) | counts}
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
        return self._message | {"content": [self._whole(index) for index in self._blocks]}

    def ending(self) -> bytes:
        if self.error or not self.hid:
            return self.released()
        last = next((event.data for event in reversed(self.held) if event.data["type"] == "message_delta"), {})
        delta = last.get("delta", {}) | {"stop_reason": _stop_reason(self.body(), self.ours)}
        # A count that is left out would keep the first round's value.
        usage = dict.fromkeys((*_INPUT_COUNTS, "output_tokens"), 0)
        usage |= {key: value for key, value in (self._message.get("usage") or {}).items() if value is not None}
        closing = last | {"type": "message_delta", "delta": delta, "usage": usage}
        return frame(closing, named=True) + frame({"type": "message_stop"}, named=True)

    def failure(self, error: Json) -> bytes:
        return frame({"type": "error", "error": {"type": "api_error"} | error}, named=True)

    def keep_alive(self) -> bytes:
        return frame({"type": "ping"}, named=True)

    def _start(self, event: Event) -> bytes:
        index, block = event.data["index"], event.data["content_block"]
        self._blocks[index], self._pieces[index] = dict(block), {}
        if _is_ours(block, self.ours):
            self.hid, self._shown_as[index] = True, None
        else:
            self._shown_as[index] = self._next_index if self.hid else index
            self._next_index += 1
        return self._renumbered(event)

    def _extend(self, index: int, delta: Json) -> None:
        block = self._blocks[index]
        for key, value in delta.items():
            if key in ("text", "thinking", "partial_json"):
                self._pieces[index].setdefault(key, []).append(value)
            elif key == "citation":
                block["citations"] = [*(block.get("citations") or []), value]
            elif key != "type":
                block[key] = value

    def _whole(self, index: int) -> Json:
        block = dict(self._blocks[index])
        for key, pieces in self._pieces[index].items():
            if key != "partial_json":
                block[key] = (block.get(key) or "") + "".join(pieces)
            elif arguments := "".join(pieces):
                call = call_part("", "", arguments)
                block["input"] = arguments if call.text else call.arguments
        return block

    def _renumbered(self, event: Event) -> bytes:
        shown = self._shown_as[event.data["index"]]
        if shown == event.data["index"]:
            return event.raw
        return b"" if shown is None else frame(event.data | {"index": shown}, named=True)


def _blocks(message: Json) -> list[Json]:
    content = message["content"] or []
    return [_text(content)] if isinstance(content, str) else content


def _prefix_blocks(envelope: Json) -> list[Json]:
    return [*(envelope.get("tools") or []), *_blocks({"content": envelope.get("system")})]


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _unmarked(block: Json) -> Json:
    return {key: value for key, value in block.items() if key != "cache_control"}


def _user_blocks(messages: list[Json]) -> list[Json]:
    """Those of the last user message: no user message may follow a system message."""
    message = next(message for message in reversed(messages) if message["role"] == "user")
    blocks = message["content"] = _blocks(message)
    return blocks


def _gathered(kind: Kind, blocks: list[Json]) -> Part:
    texts, found = [], []
    for block in blocks:
        source = block.get("source") if block["type"] in ("image", "document") else None
        if source and source["type"] in ("base64", "url"):
            default = "image" if block["type"] == "image" else "application/pdf"
            found.append(media(source.get("media_type", default), source.get("data") or source["url"]))
        elif source and source["type"] == "text":
            texts.append(source["data"])
        else:
            texts.append(block["text"] if block["type"] == "text" else opaque(block).text)
    return Part(kind, "\n".join(texts), media=tuple(found))


def _result(block: Json) -> Part:
    inner = _blocks({"content": block.get("content")})
    part = _gathered(Kind.RESULT, inner)
    part.call_id, part.failed = block["tool_use_id"], bool(block.get("is_error"))
    # Stubbing a reference would unload the tool that it names.
    part.stateful = block.get("status") == "running" or any(item["type"] == "tool_reference" for item in inner)
    return part


def _answer(answer: Part) -> Json:
    content = [_text(answer.text)]
    for item in answer.media:
        source = {"type": "base64", "media_type": item.mime, "data": item.data}
        kind = "image" if item.mime.startswith("image") else "document"
        content.append({"type": kind, "source": {"type": "url", "url": item.data} if is_remote(item) else source})
    failed = {"is_error": True} if answer.failed else {}
    return {"type": "tool_result", "tool_use_id": answer.call_id, "content": content, **failed}


def _is_ours(block: Json, ours: Collection[str]) -> bool:
    return block["type"] == "tool_use" and block["name"] in ours


def _stop_reason(body: Json, ours: Collection[str]) -> str | None:
    called = any(block["type"] == "tool_use" and block["name"] not in ours for block in body["content"])
    reason: str | None = body.get("stop_reason")
    return "end_turn" if reason == "tool_use" and not called else reason


def _usage(usage: Json) -> Usage | None:
    # With a loop on the provider's side, the totals are sums and the last round is the size of the context.
    rounds = [entry for entry in usage.get("iterations") or [] if entry.get("type") == "message"]
    fresh, cached, written = ((rounds[-1] if rounds else usage).get(key) or 0 for key in _INPUT_COUNTS)
    hourly = (usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0
    return Usage(fresh, cached, written, usage.get("output_tokens") or 0, hourly) if fresh + cached + written else None
