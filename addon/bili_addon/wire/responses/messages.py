"""Reading and editing Responses requests."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence

from bili_addon.fold.history import Json, Kind, Part
from bili_addon.fold.view import Tool
from bili_addon.wire.base import KEPT_BY_PROVIDER, Side, Wire
from bili_addon.wire.media import as_url
from bili_addon.wire.openai_parts import read_content, read_result, replace_content, replaced_result
from bili_addon.wire.parts import call_part, declarations, opaque, text_block, without
from bili_addon.wire.responses import replies
from bili_addon.wire.responses.replies import DEFAULT_NAMESPACE, tool_name
from bili_addon.wire.responses.stream import ResponsesSplicer

_STATEFUL = ("additional_tools", "tool_search_output", "configuration_update", "compaction", "mcp_list_tools")
_FROM_CLIENT = (*_STATEFUL, "compaction_trigger", "agent_message", "mcp_approval_response")
_MESSAGE_TYPE = re.compile(r"Message Type: ([A-Z_]+)")
_RESULTS = ("function_call_output", "custom_tool_call_output")


class Responses(Wire):
    name = "responses"
    paths = re.compile(r"/responses(/compact|/input_tokens)?$")
    history_key = "input"
    limit_keys = ("max_output_tokens",)
    pairs_thinking = True
    reply = staticmethod(replies.read)
    merged = staticmethod(replies.merged)
    splicer = ResponsesSplicer

    def obstacle(self, envelope: Json) -> str:
        if envelope.get("previous_response_id") or envelope.get("conversation"):
            return KEPT_BY_PROVIDER
        return "the reply is to be fetched later" if envelope.get("background") else ""

    def side(self, message: Json) -> Side:
        kind = message.get("type", "message")
        role = message.get("role") if kind in ("message", "additional_tools") else None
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
                pieces = message.get("content") or message.get("summary") or []
                yield 0, Part(Kind.THINKING, "\n".join(piece.get("text", "") for piece in pieces))
            case "function_call":
                yield 0, call_part(message["call_id"], tool_name(message), message["arguments"])
            case "custom_tool_call":
                yield 0, call_part(message["call_id"], tool_name(message), {"input": message["input"]})
            case kind if kind in _RESULTS:
                yield 0, read_result(message["call_id"], message["output"])
            case "additional_tools":
                yield 0, Part(Kind.RULE, json.dumps(message["tools"]), tool="additional_tools", stateful=True)
            case kind:
                yield 0, (part := opaque(without(message, "id"), kind in _STATEFUL))
                if kind == "agent_message":  # a sub-agent's task comes this way, so it stands like an instruction
                    sort = _MESSAGE_TYPE.search(part.text)
                    yield 0, Part(Kind.RULE, f"{sort[1] if sort else 'Message'} from {message.get('author')}")

    def replace(self, message: Json, place: int, part: Part, text: str) -> None:
        if message.get("type") == "custom_tool_call":
            message["input"] = json.loads(text).get("input", "")
        elif part.kind is Kind.CALL:
            message["arguments"] = text
        elif part.kind is Kind.RESULT:
            message["output"] = replaced_result(message["output"], text, "input_text")
        else:
            replace_content(message, place, text, "input_text")

    def without_thinking(self, messages: list[Json]) -> list[Json]:
        return replies.without_reasoning(messages)

    def add_request(self, messages: list[Json], text: str) -> None:
        end = len(messages) - (messages[-1].get("type") == "compaction_trigger")
        # In the middle of a turn, a user message would end the reuse of its reasoning.
        role = "user" if any(message.get("role") == "user" for message in messages) else "developer"
        messages.insert(end, {"type": "message", "role": role, "content": [text_block(text, "input_text")]})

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
            found |= {tool_name(tool | {"namespace": space["name"]}): tool for tool in space["tools"]}
        return found

    def add_tools(self, definitions: list[Json], tools: Mapping[str, Tool]) -> list[Json]:
        ours = [{"type": "function", **function, "strict": False} for function in declarations(tools)]
        for place, tool in enumerate(definitions):
            if tool["type"] == "namespace" and tool["name"] == DEFAULT_NAMESPACE:
                return [*definitions[:place], tool | {"tools": tool["tools"] + ours}, *definitions[place + 1 :]]
        return definitions + ours


def _answer(answer: Part) -> Json:
    shown = [
        {"type": "input_image", "image_url": as_url(item)}
        if item.mime.startswith("image")
        else {"type": "input_file", "filename": "restored.pdf", "file_data": as_url(item)}
        for item in answer.media
    ]
    output = [text_block(answer.text, "input_text"), *shown] if shown else answer.text
    return {"type": "function_call_output", "call_id": answer.call_id, "output": output}
