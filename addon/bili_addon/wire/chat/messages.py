"""Reading and editing Chat Completions requests."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence

from bili_addon.fold.history import Json, Kind, Media, Part
from bili_addon.fold.view import Tool
from bili_addon.wire.base import SEVERAL_CHOICES, Side, Wire
from bili_addon.wire.chat import replies
from bili_addon.wire.chat.replies import REASONING, function_of
from bili_addon.wire.chat.stream import ChatSplicer
from bili_addon.wire.media import as_url
from bili_addon.wire.openai_parts import read_content, read_result, replace_content, replaced_result
from bili_addon.wire.parts import blocks_of, cache_marks, call_part, declarations, text_block, without


class Chat(Wire):
    name = "openai"
    paths = re.compile(r"/chat/completions$")
    history_key = "messages"
    limit_keys = ("max_completion_tokens", "max_tokens")
    most_tools = 128
    reply = staticmethod(replies.read)
    merged = staticmethod(replies.merged)
    splicer = ChatSplicer

    def obstacle(self, envelope: Json) -> str:
        if (envelope.get("n") or 1) > 1:
            return SEVERAL_CHOICES
        return "it uses the retired `functions` field" if envelope.get("functions") else ""

    def move_mark(self, source: list[Json], target: list[Json]) -> None:
        mark = cache_marks(block for message in source for block in blocks_of(message.get("content")))
        if mark and (blocks := blocks_of(target[-1].get("content"))):
            target[-1]["content"] = [*blocks[:-1], mark | blocks[-1]]

    def side(self, message: Json) -> Side:
        role = message["role"]
        return Side.MODEL if role == "assistant" else Side.SYSTEM if role in ("system", "developer") else Side.USER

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
        """Only the signed kind: several providers demand their plain reasoning back."""
        return [without(message, "reasoning_details") for message in messages]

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
        if not answers:
            return following
        order = {call.get("id"): place for place, call in enumerate(reply[0]["tool_calls"])}
        results = [{"role": "tool", "tool_call_id": answer.call_id, "content": answer.text} for answer in answers]
        results += [message for message in following if message["role"] == "tool"]
        results.sort(key=lambda result: order.get(result.get("tool_call_id"), 0))
        # A tool message cannot hold an image.
        shown = [_media_part(item) for answer in answers for item in answer.media]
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

    def add_tools(self, definitions: list[Json], tools: Mapping[str, Tool]) -> list[Json]:
        return definitions + [{"type": "function", "function": function} for function in declarations(tools)]


def _extend_last(messages: list[Json], role: str, text: str) -> bool:
    message = next((message for message in reversed(messages) if message["role"] not in ("system", "developer")), None)
    if message is None or message["role"] != role:
        return False
    content = message.get("content") or ""
    if isinstance(content, str):
        message["content"] = f"{content}\n\n{text}"
    elif content[-1]["type"] == "text":  # the same text, whichever form the client gives it this time
        content[-1]["text"] += f"\n\n{text}"
    else:
        content.append(text_block(text))
    return True


def _media_part(item: Media) -> Json:
    if item.mime.startswith("image"):
        return {"type": "image_url", "image_url": {"url": as_url(item)}}
    return {"type": "file", "file": {"filename": "restored.pdf", "file_data": as_url(item)}}
