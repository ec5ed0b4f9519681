"""Reading and editing Anthropic's requests."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence

from bili_addon.fold.history import Json, Kind, Part
from bili_addon.fold.view import Tool
from bili_addon.wire.anthropic import replies
from bili_addon.wire.anthropic.stream import AnthropicSplicer
from bili_addon.wire.base import Side, Wire, dump
from bili_addon.wire.media import Tariff, is_remote, media
from bili_addon.wire.parts import (
    blocks_of,
    cache_marks,
    call_part,
    declarations,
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
_VERSION = re.compile(r"claude-(?:[a-z]+-)?(\d+)(?:[.-](\d)(?!\d))?")
_FIRST_BINDING_VERSION = (5, 1)
_MOST_CACHE_MARKS = 4
_MARK = re.compile(rb'"cache_control"\s*:\s*\{')
_HOUR_MARK = re.compile(_MARK.pattern + rb'[^{}]*"1h"')
_SERVER_CALLS = ("server_tool_use", "mcp_tool_use")
_TARIFF = Tariff(patch=28, largest_image=4784, page=2000)


class Anthropic(Wire):
    name = "anthropic"
    paths = re.compile(r"/messages(/count_tokens)?$|/anthropic/models/.*[rR]awPredict$")
    history_key = "messages"
    limit_keys = ("max_tokens",)
    reserves_output = False
    reply = staticmethod(replies.read)
    merged = staticmethod(replies.merged)
    splicer = AnthropicSplicer

    def binds_thinking(self, model: str) -> bool:
        if version := _VERSION.search(model):
            return (int(version[1]), int(version[2] or 0)) >= _FIRST_BINDING_VERSION
        return "claude" in model

    def least_output(self, envelope: Json) -> int:
        return tokens(envelope.get("thinking") or {}, "budget_tokens")

    def forbid_tools(self, envelope: Json) -> None:
        envelope["tool_choice"] = {"type": "none"}

    def cache_seconds(self, body: bytes) -> int:
        return 3600 if _HOUR_MARK.search(body) else 300

    def detach(self, envelope: Json) -> None:
        envelope.pop("thread", None)

    def cache_mark(self, envelope: Json, written: bytes, opening: bytes, rest: bytes) -> Json | None:
        if not 0 < sum(len(_MARK.findall(piece)) for piece in (written, opening, rest)) < _MOST_CACHE_MARKS:
            return None
        # No mark may be shorter-lived than one after it. The automatic mark comes last of all.
        if _HOUR_MARK.search(rest + dump(cache_marks([envelope]))):
            return {"type": "ephemeral", "ttl": "1h"}
        return None if _HOUR_MARK.search(opening) else {"type": "ephemeral"}

    def move_mark(self, source: list[Json], target: list[Json]) -> None:
        mark = cache_marks(block for message in source for block in _blocks(message))
        for block in _user_blocks(target)[-1:]:
            block |= mark | cache_marks([block])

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
            blocks[place] |= cache_marks(_blocks(blocks[place])) | {"content": text}
        else:
            blocks[place] = text_block(text) | cache_marks([blocks[place]])

    def without_thinking(self, messages: list[Json]) -> list[Json]:
        for message in messages:
            if message["role"] == "assistant":
                message["content"] = [b for b in _blocks(message) if b["type"] not in _THINKING] or [text_block("…")]
        return messages

    def add_request(self, messages: list[Json], text: str) -> None:
        _user_blocks(messages).append(text_block(text))

    def add_head(self, opening: list[Json], head: list[str], desk: list[str], cache_mark: Json | None) -> None:
        blocks = _user_blocks(opening)
        blocks += map(text_block, head)
        if cache_mark and blocks and not cache_marks(blocks[-1:]):
            blocks[-1]["cache_control"] = cache_mark
        blocks += map(text_block, desk)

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

    def add_tools(self, definitions: list[Json], tools: Mapping[str, Tool]) -> list[Json]:
        return definitions + declarations(tools, "input_schema")


def _blocks(message: Json) -> list[Json]:
    return blocks_of(message.get("content"))


def _user_blocks(messages: list[Json]) -> list[Json]:
    """Those of the last user message, since none may follow a system message. A turn with none takes no text."""
    for message in reversed(messages):
        if message["role"] == "user":
            blocks = message["content"] = _blocks(message)
            return blocks
    return []


def _unresolved(blocks: list[Json]) -> set[str]:
    """The provider's own calls that have no result here, and those that are named here but made elsewhere."""
    made = {block["id"] for block in blocks if block["type"] in _SERVER_CALLS}
    answered = {block["tool_use_id"] for block in blocks if block["type"].endswith("_tool_result")}
    callers = {block["caller"]["tool_id"] for block in blocks if "tool_id" in (block.get("caller") or ())}
    return ((made | callers) - answered) | (answered - made)


def _gathered(kind: Kind, blocks: list[Json]) -> Part:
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
    inner = _blocks(block)
    part = _gathered(Kind.RESULT, inner)
    part.call_id, part.failed = str(block["tool_use_id"]), bool(block.get("is_error"))
    # Stubbing a reference would unload the tool that it names.
    part.stateful = block.get("status") == "running" or any(item["type"] == "tool_reference" for item in inner)
    return part


def _answer(answer: Part) -> Json:
    content = [text_block(answer.text)] if answer.text.strip() else []  # a blank text block is refused
    for item in answer.media:
        source = {"type": "base64", "media_type": item.mime, "data": item.data}
        kind = "image" if item.mime.startswith("image") else "document"
        content.append({"type": kind, "source": {"type": "url", "url": item.data} if is_remote(item) else source})
    failed = {"is_error": True} if answer.failed else {}
    return {"type": "tool_result", "tool_use_id": answer.call_id, "content": content, **failed}
