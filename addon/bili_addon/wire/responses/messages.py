"""Reading and editing Responses requests."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence

from bili_addon.fold.history import Json, Kind, Media, Part
from bili_addon.fold.view import Tool
from bili_addon.wire.base import KEPT_BY_PROVIDER, Head, Side, Wire
from bili_addon.wire.marks import mark_head
from bili_addon.wire.media import ENCRYPTED, as_url, is_visual
from bili_addon.wire.openai_parts import media_in, read_content, read_result, replace_content, replaced_result
from bili_addon.wire.parts import call_part, declarations, extended, opaque, text_block, without
from bili_addon.wire.responses import replies, shell
from bili_addon.wire.responses.replies import DEFAULT_NAMESPACE, tool_name
from bili_addon.wire.responses.stream import ResponsesSplicer
from bili_addon.wire.schemas import encrypted_parameters

_STATEFUL = ("additional_tools", "tool_search_output", "configuration_update", "compaction", "mcp_list_tools")
_FROM_CLIENT = (*_STATEFUL, "compaction_trigger", "agent_message", "mcp_approval_response")
_MESSAGE_TYPE = re.compile(r"Message Type: ([A-Z_]+)")
_RESULTS = ("function_call_output", "custom_tool_call_output")


class Responses(Wire):
    """OpenAI Responses."""

    name = "responses"
    paths = re.compile(r"/responses(/compact|/input_tokens)?$")
    history_key = "input"
    limit_keys = ("max_output_tokens",)
    answer_fields = ("text.format",)
    pairs_thinking = has_openai_marks = True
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
            case kind if kind in shell.CALLS:
                yield 0, shell.read_call(message)
            case kind if kind in shell.OUTPUTS:
                yield 0, shell.read_output(message)
            case "additional_tools":
                yield 0, Part(Kind.RULE, json.dumps(message["tools"]), tool="additional_tools", stateful=True)
            case kind:
                part = opaque(without(message, "id"), kind in _STATEFUL)
                part.media = _media_of(message)
                yield 0, part
                if kind == "agent_message":  # a sub-agent's task comes this way, so it stands like an instruction
                    sort = _MESSAGE_TYPE.search(part.text)
                    yield 0, Part(Kind.RULE, f"{sort[1] if sort else 'Message'} from {message.get('author')}")

    def replace(self, message: Json, place: int, part: Part, text: str) -> None:
        if message.get("type") in (*shell.CALLS, *shell.OUTPUTS):
            shell.replace(message, text)
        elif message.get("type") == "custom_tool_call":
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
        _add_message(messages, text_block(text, "input_text"))

    def extend_result(self, messages: list[Json], text: str) -> bool:
        if messages[-1].get("type") not in _RESULTS:
            return False
        messages[-1]["output"] = extended(messages[-1]["output"], text, "input_text")
        return True

    def add_head(self, opening: list[Json], head: Head) -> None:
        blocks = [text_block(text, "input_text") for text in head.lasting]
        mark_head(blocks, head.mark or {})
        for block in blocks + [text_block(text, "input_text") for text in head.passing]:
            _add_message(opening, block)  # the cache is looked up at the ends of messages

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
        found |= {tool["type"]: tool for tool in definitions if tool["type"] in shell.TOOLS}
        for space in _namespaces(definitions):
            found |= _by_full_name(space)
        return found

    def plain_functions(self, definitions: list[Json]) -> dict[str, Json]:
        """The provider knows the tools that it encrypts for, and their namespace, by their exact definitions."""
        found = {tool["name"]: tool for tool in definitions if _is_plain(tool)}
        for space in _namespaces(definitions):
            reserved = space["name"] != DEFAULT_NAMESPACE and any(map(encrypted_parameters, space["tools"]))
            if not reserved and not space.get("defer_loading"):
                found |= {name: tool for name, tool in _by_full_name(space).items() if _is_plain(tool)}
        return found

    def add_tools(self, definitions: list[Json], tools: Mapping[str, Tool], match_strict: bool = False) -> list[Json]:
        ours = [{"type": "function", **function, "strict": False} for function in declarations(tools)]
        for place, tool in enumerate(definitions):
            if tool["type"] == "namespace" and tool["name"] == DEFAULT_NAMESPACE:
                return [*definitions[:place], tool | {"tools": tool["tools"] + ours}, *definitions[place + 1 :]]
        return definitions + ours


def _add_message(messages: list[Json], block: Json) -> None:
    """Add a message at the end of a turn. In the middle of a task, the user's role would end the reuse of reasoning."""
    end = len(messages) - (messages[-1].get("type") == "compaction_trigger")
    role = "user" if any(message.get("role") == "user" for message in messages) else "developer"
    messages.insert(end, {"type": "message", "role": role, "content": [block]})


def _media_of(item: Json) -> tuple[Media, ...]:
    """What an item holds that is not text: an agent's encrypted words, or a screenshot."""
    if item["type"] == "agent_message":
        return media_in(item.get("content"))
    return media_in([item["output"]]) if item["type"] == "computer_call_output" else ()


def _namespaces(definitions: list[Json]) -> list[Json]:
    return [tool for tool in definitions if tool["type"] == "namespace"]


def _by_full_name(space: Json) -> dict[str, Json]:
    """A namespace's tools, by the names that `tool_name` gives their calls."""
    return {tool_name(tool | {"namespace": space["name"]}): tool for tool in space["tools"]}


def _is_plain(tool: Json) -> bool:
    """Whether a tool is a function that is declared in full, and that the model calls by itself in the clear."""
    direct = (tool.get("allowed_callers") or ["direct"]) == ["direct"]
    return tool["type"] == "function" and direct and not tool.get("defer_loading") and not encrypted_parameters(tool)


def _answer(answer: Part) -> Json:
    """One of our answers as an item."""
    shown = [_media_part(item) for item in answer.media if is_visual(item) or item.mime == ENCRYPTED]
    output = [text_block(answer.text, "input_text"), *shown] if shown else answer.text
    return {"type": "function_call_output", "call_id": answer.call_id, "output": output}


def _media_part(item: Media) -> Json:
    """A restored medium as a content part of a result."""
    if item.mime == ENCRYPTED:
        return {"type": "encrypted_content", "encrypted_content": item.data}
    if item.mime.startswith("image"):
        return {"type": "input_image", "image_url": as_url(item)}
    return {"type": "input_file", "filename": "restored.pdf", "file_data": as_url(item)}
