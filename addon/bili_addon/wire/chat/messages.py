"""Reading and editing Chat Completions requests."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence

from bili_addon.fold.history import Json, Kind, Media, Part
from bili_addon.fold.view import Tool
from bili_addon.wire.base import SEVERAL_CHOICES, Head, Side, Wire
from bili_addon.wire.chat import replies
from bili_addon.wire.chat.replies import REASONING, function_of
from bili_addon.wire.chat.stream import ChatSplicer
from bili_addon.wire.marks import mark_head
from bili_addon.wire.media import ENCRYPTED, as_url
from bili_addon.wire.openai_parts import read_content, read_result, replace_content, replaced_result
from bili_addon.wire.parts import blocks_of, call_part, declarations, extended, text_block, without
from bili_addon.wire.schemas import strict_form

_SIDES = {"assistant": Side.MODEL, "system": Side.SYSTEM, "developer": Side.SYSTEM}


class Chat(Wire):
    """OpenAI Chat Completions, as its many hosts speak it."""

    name = "openai"
    paths = re.compile(r"/chat/completions$")
    history_key = "messages"
    limit_keys = ("max_completion_tokens", "max_tokens")
    answer_fields = (
        *("response_format", "stop", "prediction", "logit_bias", "modalities", "audio"),
        *("guided_json", "guided_regex", "guided_choice", "guided_grammar", "structured_outputs"),  # vLLM's
        *("grammar", "json_schema"),  # llama.cpp's
    )
    # After a tool's result, a user message makes some chat templates drop the turn's reasoning, and others refuse it.
    notices_in_results = True
    has_marks = has_openai_marks = True
    most_tools = 128
    reply = staticmethod(replies.read)
    merged = staticmethod(replies.merged)
    splicer = ChatSplicer

    def obstacle(self, envelope: Json) -> str:
        if (envelope.get("n") or 1) > 1:
            return SEVERAL_CHOICES
        return "it uses the retired `functions` field" if envelope.get("functions") else ""

    def side(self, message: Json) -> Side:
        return _SIDES.get(message["role"], Side.USER)

    def read(self, message: Json) -> Iterator[tuple[int, Part]]:
        if message["role"] == "tool":
            yield 0, read_result(message.get("tool_call_id") or "", message.get("content"))
            return
        if thinking := next((message[key] for key in REASONING if isinstance(message.get(key), str)), None):
            yield 0, Part(Kind.THINKING, thinking)
        for place, part in read_content(message["role"], message.get("content")):
            part.name = str(message.get("name") or "")
            yield place, part
        for place, call in enumerate(message.get("tool_calls") or []):
            function = function_of(call)
            yield place, call_part(call.get("id") or "", function["name"], function.get("arguments", function))

    def replace(self, message: Json, place: int, part: Part, text: str) -> None:
        if part.kind is Kind.CALL:
            call = message["tool_calls"][place]
            if "custom" in call:
                call["custom"]["input"] = json.loads(text).get("input", "")
            else:
                call["function"]["arguments"] = text
        elif part.kind is Kind.RESULT:
            message["content"] = replaced_result(message.get("content"), text, "text")
        else:
            replace_content(message, place, text, "text")

    def without_thinking(self, messages: list[Json]) -> list[Json]:
        """Plain reasoning stays, since several providers demand it back."""
        return [without(message, "reasoning_details") for message in messages]

    def add_request(self, messages: list[Json], text: str) -> None:
        # Some chat templates demand that roles alternate.
        if not _extend_last(messages, "user", text):
            messages.append({"role": "user", "content": text})

    def extend_result(self, messages: list[Json], text: str) -> bool:
        return _extend_last(messages, "tool", text)

    def add_head(self, opening: list[Json], head: Head) -> None:
        if head.mark is None:
            super().add_head(opening, head)
            return
        blocks = [text_block(text) for text in head.lasting]
        mark_head(blocks, head.mark)
        blocks += map(text_block, head.passing)
        if message := _last_spoken(opening, "user"):
            message["content"] = blocks_of(message.get("content")) + blocks
        else:
            opening.append({"role": "user", "content": blocks})

    def with_answers(
        self, reply: list[Json], answers: Sequence[Part], following: list[Json], echo: list[Json]
    ) -> list[Json]:
        if not answers:
            return following
        order = {call.get("id"): place for place, call in enumerate(reply[0]["tool_calls"])}
        results = [{"role": "tool", "tool_call_id": answer.call_id, "content": answer.text} for answer in answers]
        results += [message for message in following if message["role"] == "tool"]
        results.sort(key=lambda result: order.get(result.get("tool_call_id"), 0))
        # A tool message cannot hold an image.
        shown = [_media_part(item) for answer in answers for item in answer.media if item.mime != ENCRYPTED]
        rest = [message for message in following if message["role"] != "tool"]
        if shown:
            theirs = rest.pop(0) if rest and rest[0]["role"] == "user" else {"role": "user"}  # roles must alternate
            content = [text_block("[Restored by decompress]"), *shown, *blocks_of(theirs.get("content"))]
            rest.insert(0, theirs | {"content": content})
        return [*results, *rest]

    def instructions(self, envelope: Json) -> str:
        return ""

    def tools(self, definitions: list[Json]) -> dict[str, Json]:
        return {function_of(tool)["name"]: function_of(tool) for tool in definitions if function_of(tool)}

    def plain_functions(self, definitions: list[Json]) -> dict[str, Json]:
        plain = (tool for tool in definitions if tool.get("type") == "function" and not tool.get("defer_loading"))
        return {function["name"]: function for tool in plain if (function := tool.get("function"))}

    def add_tools(self, definitions: list[Json], tools: Mapping[str, Tool], match_strict: bool = False) -> list[Json]:
        ours = declarations(tools)
        if match_strict and all(function_of(tool).get("strict") for tool in definitions):  # Cerebras refuses a mix
            ours = [tool | {"parameters": strict_form(tool["parameters"]), "strict": True} for tool in ours]
        return definitions + [{"type": "function", "function": function} for function in ours]


def _last_spoken(messages: list[Json], role: str) -> Json | None:
    """The last message that is no system message, if it has this role."""
    spoken = [message for message in messages if message["role"] not in ("system", "developer")]
    return spoken[-1] if spoken and spoken[-1]["role"] == role else None


def _extend_last(messages: list[Json], role: str, text: str) -> bool:
    """Add a paragraph to the turn's last message. False if that has another role."""
    if message := _last_spoken(messages, role):
        message["content"] = extended(message.get("content"), text)
    return message is not None


def _media_part(item: Media) -> Json:
    """A restored medium as a content part of a user message."""
    if item.mime.startswith("image"):
        return {"type": "image_url", "image_url": {"url": as_url(item)}}
    if item.mime.startswith("audio"):
        return {"type": "input_audio", "input_audio": {"data": item.data, "format": item.mime.partition("/")[2]}}
    return {"type": "file", "file": {"filename": "restored.pdf", "file_data": as_url(item)}}
