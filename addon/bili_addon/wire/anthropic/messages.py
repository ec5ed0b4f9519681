"""Reading and editing Anthropic's requests."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence

from bili_addon.fold.history import Json, Kind, Part
from bili_addon.fold.view import Tool
from bili_addon.wire import marks
from bili_addon.wire.anthropic import citations, replies
from bili_addon.wire.anthropic.stream import AnthropicSplicer
from bili_addon.wire.base import Head, Side, Wire, dump
from bili_addon.wire.media import Tariff, is_remote, is_visual, media
from bili_addon.wire.parts import (
    blocks_of,
    call_part,
    declarations,
    extended,
    opaque,
    text_block,
    tokens,
    user_part,
    without,
)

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
_ALONE_IN_A_RESULT = ("tool_reference", "search_result")  # no text may stand beside these
_SERVER_CALLS = ("server_tool_use", "mcp_tool_use")
_TARIFF = Tariff(patch=28, largest_image=4784, page=2000)


class Anthropic(Wire):
    """Anthropic Messages."""

    name = "anthropic"
    paths = re.compile(r"/messages(/count_tokens)?$|/anthropic/models/.*[rR]awPredict$")
    history_key = "messages"
    limit_keys = ("max_tokens",)
    answer_fields = ("output_config.format", "output_format", "stop_sequences", "safeguards")
    reserves_output = False
    can_bind_thinking = has_marks = always_marks = True
    reply = staticmethod(replies.read)
    merged = staticmethod(replies.merged)
    splicer = AnthropicSplicer

    def least_output(self, envelope: Json) -> int:
        return tokens(envelope.get("thinking") or {}, "budget_tokens")

    def refusal(self, message: str) -> Json:
        return {"type": "error", "error": {"type": "invalid_request_error", "message": message}}

    def forbid_tools(self, envelope: Json) -> None:
        envelope["tool_choice"] = {"type": "none"}

    def detach(self, envelope: Json) -> None:
        envelope.pop("thread", None)

    def one_use_token(self, envelope: Json) -> str:
        return str(envelope.get("fallback_credit_token") or (envelope.get("resumption") or {}).get("token") or "")

    def drop_token(self, envelope: Json) -> None:
        envelope.pop("fallback_credit_token", None)
        (envelope.get("resumption") or {}).pop("token", None)

    def after_tools_changed(self, envelope: Json) -> None:
        """A mark with a global scope is refused behind tools that not all of Claude Code's users have."""
        for block in blocks_of(envelope.get("system")):
            (block.get("cache_control") or {}).pop("scope", None)

    def side(self, message: Json) -> Side:
        if any(block.get("type") == "compaction" and block.get("content") for block in _blocks(message)):
            return Side.RESTART
        return {"assistant": Side.MODEL, "user": Side.USER, "system": Side.SYSTEM}[message["role"]]

    def accepts_text(self, messages: list[Json]) -> bool:
        blocks = [block for message in messages for block in _blocks(message)]
        answered = {block.get("tool_use_id") for block in blocks}
        spoken = [message["role"] for message in messages if message["role"] != "system"]
        return spoken[-1:] == ["user"] and _unresolved(blocks) <= answered

    def spans_turns(self, messages: list[Json]) -> bool:
        return bool(_unresolved([block for message in messages for block in _blocks(message)]))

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
            blocks[place] |= marks.on(_blocks(blocks[place])) | {"content": text}
        else:
            blocks[place] = text_block(text) | marks.on([blocks[place]])

    def without_thinking(self, messages: list[Json]) -> list[Json]:
        for message in messages:
            if message["role"] == "assistant":
                message["content"] = [b for b in _blocks(message) if b["type"] not in _THINKING] or [text_block("…")]
        return messages

    def add_request(self, messages: list[Json], text: str) -> None:
        _user_blocks(messages).append(text_block(text))

    def extend_result(self, messages: list[Json], text: str) -> bool:
        blocks = _user_blocks(messages)
        if not blocks or blocks[-1]["type"] != "tool_result":
            return False
        if any(block["type"] in _ALONE_IN_A_RESULT for block in _blocks(blocks[-1])):
            return False
        blocks[-1]["content"] = extended(blocks[-1].get("content"), text)
        return True

    def add_head(self, opening: list[Json], head: Head) -> None:
        blocks = _user_blocks(opening)
        blocks += map(text_block, head.lasting)
        if head.mark and blocks and not marks.on(blocks[-1:]):
            blocks[-1] |= head.mark
        blocks += map(text_block, head.passing)

    def mended_after_fold(self, messages: bytes) -> bytes:
        if not citations.may_cite(messages):
            return messages
        parsed = json.loads(b"[%s]" % messages)
        citations.repoint(parsed)
        return dump(parsed)[1:-1]

    def with_answers(
        self, reply: list[Json], answers: Sequence[Part], following: list[Json], echo: list[Json]
    ) -> list[Json]:
        for block in (block for message in reply for block in message["content"]):
            if isinstance(block.get("input"), str):  # a call that was cut off
                block["input"] = {}
        if not (results := [_answer(answer) for answer in answers]):
            return following
        if following and following[0]["role"] == "user":
            following[0]["content"] = results + _blocks(following[0])
            return following
        return [{"role": "user", "content": results}, *following]

    def instructions(self, envelope: Json) -> str:
        texts = (block.get("text", "") for block in blocks_of(envelope.get("system")))
        return "".join(text for text in texts if not text.startswith("x-anthropic-billing-header"))

    def tools(self, definitions: list[Json]) -> dict[str, Json]:
        # Tools that the provider runs come with a type and no schema; those alone do not make an agent.
        own = (tool for tool in definitions if "input_schema" in tool or not tool["type"].startswith("web_"))
        return {
            tool.get("name", ""): {} if tool.get("defer_loading") else without(tool, "cache_control") for tool in own
        }

    def plain_functions(self, definitions: list[Json]) -> dict[str, Json]:
        return {tool["name"]: tool for tool in definitions if _is_plain(tool)}

    def add_tools(self, definitions: list[Json], tools: Mapping[str, Tool], match_strict: bool = False) -> list[Json]:
        return definitions + declarations(tools, "input_schema")


def _is_plain(tool: Json) -> bool:
    """Whether a tool is declared in full, and is called by the model itself rather than by its code."""
    direct = (tool.get("allowed_callers") or ["direct"]) == ["direct"]
    return tool.keys() >= {"name", "input_schema"} and direct and not tool.get("defer_loading")


def _blocks(message: Json) -> list[Json]:
    return blocks_of(message.get("content"))


def _user_blocks(messages: list[Json]) -> list[Json]:
    """The blocks of the last user message, to edit. No other may follow a system message, so text goes there."""
    for message in reversed(messages):
        if message["role"] == "user":
            blocks = message["content"] = _blocks(message)
            return blocks
    return []


def _unresolved(blocks: list[Json]) -> set[str]:
    """The ids of the provider's own calls that have only their call, or only their result, among these blocks."""
    made = {block["id"] for block in blocks if block["type"] in _SERVER_CALLS}
    answered = {block["tool_use_id"] for block in blocks if block["type"].endswith("_tool_result")}
    callers = {block["caller"]["tool_id"] for block in blocks if "tool_id" in (block.get("caller") or ())}
    return ((made | callers) - answered) | (answered - made)


def _gathered(kind: Kind, blocks: list[Json]) -> Part:
    """One part with all the text and media of these blocks."""
    texts, found = [], []
    for block in blocks:
        source = block.get("source") if block["type"] in ("image", "document") else None
        if source and source["type"] in ("base64", "url"):
            default = "image" if block["type"] == "image" else "application/pdf"
            found.append(media(source.get("media_type", default), source.get("data") or source["url"], _TARIFF))
        elif source and source["type"] == "text":
            texts.append(source["data"])
        else:
            texts.append(block["text"] if block["type"] == "text" else opaque(block).text)
    return Part(kind, "\n".join(texts), media=tuple(found))


def _result(block: Json) -> Part:
    """A `tool_result` block as a part."""
    inner = _blocks(block)
    part = _gathered(Kind.RESULT, inner)
    part.call_id, part.failed = str(block["tool_use_id"]), bool(block.get("is_error"))
    # Stubbing a reference would unload the tool that it names.
    part.stateful = block.get("status") == "running" or any(item["type"] == "tool_reference" for item in inner)
    return part


def _answer(answer: Part) -> Json:
    """One of our answers as a `tool_result` block."""
    content = [text_block(answer.text)] if answer.text.strip() else []  # a blank text block is refused
    for item in filter(is_visual, answer.media):
        source = {"type": "base64", "media_type": item.mime, "data": item.data}
        kind = "image" if item.mime.startswith("image") else "document"
        content.append({"type": kind, "source": {"type": "url", "url": item.data} if is_remote(item) else source})
    failed = {"is_error": True} if answer.failed else {}
    return {"type": "tool_result", "tool_use_id": answer.call_id, "content": content, **failed}
