"""OpenAI Responses, with an API key or a ChatGPT login."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from bili_addon.fold.history import Json, Kind, Part
from bili_addon.fold.view import Tool
from bili_addon.wire.base import Reply, Side, Splicer, Wire, call_part, opaque
from bili_addon.wire.media import as_url
from bili_addon.wire.openai_parts import read_content, read_result, read_usage, replace_content
from bili_addon.wire.sse import Event, frame

_DEFAULT_NAMESPACE = "functions"
_STATEFUL = ("additional_tools", "tool_search_output", "configuration_update", "compaction", "mcp_list_tools")
_FROM_CLIENT = (*_STATEFUL, "compaction_trigger", "agent_message", "mcp_approval_response")
_RESULTS = ("function_call_output", "custom_tool_call_output")
_LIFECYCLE = ("response.created", "response.in_progress", "response.queued")


class Responses(Wire):
    name = "responses"
    paths = re.compile(r"/responses(/compact|/input_tokens)?$")
    history_key = "input"
    limit_keys = ("max_output_tokens",)

    def obstacle(self, envelope: Json) -> str:
        if envelope.get("previous_response_id") or envelope.get("conversation"):
            return "the history is kept on the provider's server"
        return "the reply is to be fetched later" if envelope.get("background") else ""

    def side(self, message: Json) -> Side:
        kind, role = message.get("type", "message"), message.get("role")
        if role in ("system", "developer"):
            return Side.SYSTEM
        return Side.USER if role == "user" or kind.endswith("_output") or kind in _FROM_CLIENT else Side.MODEL

    def accepts_text(self, messages: list[Json]) -> bool:
        return super().accepts_text(messages) and messages[-1].get("type") != "compaction_trigger"

    def read(self, message: Json) -> Iterator[tuple[int, Part]]:
        match message.get("type", "message"):
            case "message":
                yield from read_content(message["role"], message["content"])
            case "reasoning":
                yield 0, Part(Kind.THINKING, "\n".join(item["text"] for item in message.get("summary") or []))
            case "function_call":
                yield 0, call_part(message["call_id"], _tool_name(message), message["arguments"])
            case "custom_tool_call":
                yield 0, call_part(message["call_id"], _tool_name(message), {"input": message["input"]})
            case kind if kind in _RESULTS:
                yield 0, read_result(message["call_id"], message["output"])
            case "additional_tools":
                yield 0, Part(Kind.RULE, json.dumps(message["tools"]), tool="additional_tools", stateful=True)
            case kind:
                yield 0, opaque({key: value for key, value in message.items() if key != "id"}, kind in _STATEFUL)

    def replace(self, message: Json, place: int, part: Part, text: str) -> None:
        if message.get("type") == "custom_tool_call":
            message["input"] = json.loads(text).get("input", "")
        elif part.kind in (Kind.CALL, Kind.RESULT):
            message["arguments" if part.kind is Kind.CALL else "output"] = text
        else:
            replace_content(message, place, text, "input_text")

    def without_thinking(self, messages: list[Json]) -> list[Json]:
        """An item with an id is refused without the reasoning that produced it."""
        return [
            {key: value for key, value in message.items() if key != "id" or self.side(message) is not Side.MODEL}
            for message in messages
            if message.get("type") != "reasoning"
        ]

    def add_request(self, messages: list[Json], text: str) -> None:
        end = len(messages) - (messages[-1].get("type") == "compaction_trigger")
        # In the middle of a turn, a user message would end the reuse of its reasoning.
        role = "user" if any(message.get("role") == "user" for message in messages) else "developer"
        messages.insert(end, {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]})

    def add_head(self, opening: list[Json], head: list[str], desk: list[str], cache_mark: Json | None) -> None:
        for text in head + desk:  # the cache is looked up at the ends of messages
            self.add_request(opening, text)

    def with_answers(
        self, reply: list[Json], answers: Sequence[Part], following: list[Json], echo: list[Json]
    ) -> list[Json]:
        return [*map(_answer, answers), *following]

    def instructions(self, envelope: Json) -> str:
        return str(envelope.get("instructions") or "")

    def opening_tools(self, opening: list[Json]) -> list[Json] | None:
        return next((item["tools"] for item in opening if item.get("type") == "additional_tools"), None)

    def tools(self, definitions: list[Json]) -> dict[str, Json]:
        found = {tool["name"]: tool for tool in definitions if tool["type"] in ("function", "custom")}
        for space in (tool for tool in definitions if tool["type"] == "namespace"):
            found |= {_tool_name(tool | {"namespace": space["name"]}): tool for tool in space["tools"]}
        return found

    def add_tools(self, definitions: list[Json], tools: Mapping[str, Tool]) -> list[Json]:
        ours = [
            {"type": "function", "name": n, "description": t.description, "parameters": t.parameters, "strict": False}
            for n, t in tools.items()
        ]
        for place, tool in enumerate(definitions):
            if tool["type"] == "namespace" and tool["name"] == _DEFAULT_NAMESPACE:
                return [*definitions[:place], tool | {"tools": tool["tools"] + ours}, *definitions[place + 1 :]]
        return definitions + ours

    def reply(self, body: Any) -> Reply:
        items = body.get("output") or []
        # Where nothing is stored, a reasoning item that carries nothing cannot be replayed.
        if any(i["type"] == "reasoning" and not (i.get("encrypted_content") or i.get("content")) for i in items):
            items = self.without_thinking(items)
        usage = read_usage(body.get("usage") or {}, "input_tokens", "output_tokens")
        return Reply(items, usage, body.get("status") in ("incomplete", "failed"))

    def merged(self, bodies: list[Any], ours: Collection[str]) -> Any:
        return bodies[-1] | {"output": [item for body in bodies for item in body["output"] if not _is_ours(item, ours)]}

    def splicer(self, ours: Collection[str]) -> Splicer:
        return ResponsesSplicer(ours)


class ResponsesSplicer(Splicer):
    def __init__(self, ours: Collection[str]) -> None:
        self._response: Json = {}  # as first announced
        self._unannounced = b""
        self._sequence = 0
        self._shown: list[Json] = []
        self._next_index = 0
        super().__init__(ours)

    def begin_round(self) -> None:
        super().begin_round()
        self._items: dict[int, Json] = {}
        self._shown_as: dict[int, int | None] = {}
        self._final: Json = {}

    def feed(self, event: Event) -> bytes:
        data, kind = event.data, event.data.get("type")
        if kind in _LIFECYCLE:
            # Held until there is output: an overflow can still arrive after a 200, and then we start again.
            if self.round == 1:
                self._response = self._response or data["response"]
                self._unannounced += self._numbered(event)
            return b""
        if kind in ("response.completed", "response.incomplete", "response.failed", "error"):
            self._final, self.closed = data.get("response") or {}, True
            self.finished = kind in ("response.completed", "response.incomplete")
            self.error = None if self.finished else {"error": self._final.get("error") or data.get("error") or data}
            self.held.append(event)
            return b""
        return self._announced(self._output(event) if "output_index" in data else self._numbered(event))

    def body(self) -> Json:
        # The final event may come with no items, and those that were only `added` may be incomplete.
        return self._final | {"output": [self._items[i] for i in sorted(self._items)] or self._final.get("output")}

    def ending(self) -> bytes:
        if not self.hid:
            return self._announced(self.released())
        last = self.held[-1].data
        if "response" in last:
            last = last | {"response": self._final | {"id": self._response.get("id"), "output": self._shown}}
        return self._announced(self._framed(last))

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

    def _output(self, event: Event) -> bytes:
        data, index = event.data, event.data["output_index"]
        if index not in self._shown_as:
            if _is_ours(data.get("item", {}), self.ours):
                self.hid, self._shown_as[index] = True, None
            else:
                self._shown_as[index] = self._next_index if self.hid else index
                self._next_index += 1
        shown = self._shown_as[index]
        if data["type"] == "response.output_item.done":
            self._items[index] = data["item"]
            self._shown += [data["item"]] * (shown is not None)
        return b"" if shown is None else self._numbered(event, output_index=shown)

    def _numbered(self, event: Event, **changes: Any) -> bytes:
        if self.hid and event.data:
            return self._framed(event.data | changes)
        self._sequence = event.data.get("sequence_number", self._sequence - 1) + 1
        return event.raw

    def _framed(self, data: Json) -> bytes:
        self._sequence += 1
        identity = {"response_id": self._response.get("id")} if "response_id" in data else {}
        return frame(data | identity | {"sequence_number": self._sequence - 1}, named=True)

    def _announced(self, out: bytes) -> bytes:
        if out:
            out, self._unannounced = self._unannounced + out, b""
        return out


def _tool_name(item: Json) -> str:
    space = item.get("namespace") or _DEFAULT_NAMESPACE
    return str(item["name"]) if space == _DEFAULT_NAMESPACE else f"{space}.{item['name']}"


def _is_ours(item: Json, ours: Collection[str]) -> bool:
    return item.get("type") == "function_call" and _tool_name(item) in ours


def _answer(answer: Part) -> Json:
    shown = [
        {"type": "input_image", "image_url": as_url(item)}
        if item.mime.startswith("image")
        else {"type": "input_file", "filename": "restored.pdf", "file_data": as_url(item)}
        for item in answer.media
    ]
    output = [{"type": "input_text", "text": answer.text}, *shown] if shown else answer.text
    return {"type": "function_call_output", "call_id": answer.call_id, "output": output}
