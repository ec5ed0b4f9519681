"""OpenAI Chat Completions and its dialects, also at Azure's paths."""

import re
from itertools import pairwise

from tests.mock.content import mark_of, media, opaque, openai_image_tokens, parts_of, remembered, result
from tests.mock.exchange import Event, Exchange, Refusal, check_strict, openai_error, require, require_unique
from tests.mock.prompt import Item

ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant", "tool": "tool"}
FINISH_REASONS = {"max_tokens": "length", "refusal": "content_filter"}


def read_part(role, part):
    match part:
        case {"type": "text"}:
            return Item(role, "text", part["text"], mark=mark_of(part))
        case {"image_url": {"url": data}} | {"file": {"file_data": data}}:
            return media(role, data, openai_image_tokens)
    require(part["type"] in ("refusal", "input_audio", "file"), f"Invalid content part type: {part['type']!r}")
    return opaque(role, part["type"], part)


@remembered
def read_message(message):
    role, calls = ROLES[message["role"]], message.get("tool_calls")
    require(message.get("content") is not None or calls, "Invalid value for 'content': expected a string, got null.")
    require(calls != [], "Invalid 'tool_calls': empty array.")
    parts = [read_part(role, part) for part in parts_of(message.get("content") or [])]
    if role == "tool":
        yield from result(parts, call_id=message["tool_call_id"])
        return
    require(parts or calls, f"The message with role '{role}' must not be empty.")
    if reasoning := message.get("reasoning_content") or message.get("reasoning"):
        yield Item(role, "thinking", reasoning)
    yield from parts
    for call in calls or []:
        function = call["function"]
        require(isinstance(function["arguments"], str), "Invalid type for 'arguments': expected a string.")
        yield Item(role, "call", function["arguments"], function["name"], call["id"])


@remembered
def read_tools(tools):
    return [opaque("system", "tools", tool) for tool in tools]


def check_pairs(messages):
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                raise Refusal("Messages with role 'tool' must be a response to a preceding message with 'tool_calls'.")
            waiting.remove(message["tool_call_id"])
        elif waiting:
            break
        else:
            waiting = [call["id"] for call in message.get("tool_calls") or []]
    require(not waiting, f"An assistant message with 'tool_calls' must be followed by tool messages for: {waiting}")


def check_alternation(messages):
    roles = [ROLES[message["role"]] for message in messages]
    require("system" not in roles[1:], "System message must be at the beginning.")
    alternate = all(role != following or role == "tool" for role, following in pairwise(roles))
    starts_well = roles[roles[0] == "system" :][:1] == ["user"]
    require(alternate and starts_well, "Conversation roles must alternate user/assistant/user/assistant/...")


class Chat(Exchange):
    protocol = "chat"
    paths = re.compile(r"(/deployments/(?P<model>[^/]+))?/chat/completions$")

    def read(self):
        tools = self.body.get("tools") or []
        items = [item for message in self.body["messages"] for item in read_message(message)]
        return [tool[tool["type"]]["name"] for tool in tools], list(read_tools(tools)), items

    def check(self, prompt):
        messages = self.body["messages"]
        require(messages, "Invalid 'messages': empty array.")
        require(self.streamed or not self.body.get("stream_options"), "'stream_options' needs 'stream' to be true.")
        require(prompt.tools or not self.body.get("tool_choice"), "'tool_choice' is only allowed with 'tools'.")
        require_unique(prompt.tools, "Function names")
        check_pairs(messages)
        self.check_breakpoints()
        functions = [tool["function"] for tool in self.body.get("tools") or [] if "function" in tool]
        for function in (function for function in functions if function.get("strict")):
            check_strict(function["parameters"])
        mixed = len({bool(function.get("strict")) for function in functions}) > 1
        require(self.rules.mixed_strictness or not mixed, "Tools with mixed values for 'strict' are not allowed.")
        follows = any((one["role"], other["role"]) == ("tool", "user") for one, other in pairwise(messages))
        require(self.rules.user_after_result or not follows, "Unexpected role 'user' after role 'tool'")
        if self.rules.alternation:
            check_alternation(messages)
        if self.rules.needs_reasoning:
            field = self.rules.reasoning_field
            for index, message in enumerate(messages):
                if message.get("tool_calls") and message.get(field) is None:
                    raise Refusal(
                        f"thinking is enabled but {field} is missing in assistant tool call message at index {index}"
                    )

    def read_cache(self, prompt, cache):
        """Where the client uses Anthropic's marks, the host is taken to be one that goes by them."""
        items = self.billed(prompt)
        if marks := [at for at, item in enumerate(items) if item.mark in ("5m", "1h")]:
            return cache.marked_match(prompt.model, items, marks)
        return super().read_cache(prompt, cache)

    def call_id(self, prompt, call, place):
        return super().call_id(prompt, call, place) if self.rules.unique_ids else f"call_{place}"

    def answer(self, prompt, reply):
        message = {"role": "assistant", "content": reply.text or None}
        if reply.thinking:
            message[self.rules.reasoning_field] = reply.thinking
        if reply.calls:
            message["tool_calls"] = [
                {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.text}}
                for call in reply.calls
            ]
        finish = FINISH_REASONS.get(reply.stop, "tool_calls" if reply.calls else "stop")
        usage = {
            "prompt_tokens": prompt.usage.input,
            "completion_tokens": prompt.usage.output,
            "total_tokens": prompt.usage.input + prompt.usage.output,
        }
        if self.rules.usage == "choice":
            usage["cached_tokens"] = prompt.usage.cached
        else:
            usage["prompt_tokens_details"] = {"cached_tokens": prompt.usage.cached}
        if prompt.usage.written:
            usage.setdefault("prompt_tokens_details", {})["cache_write_tokens"] = prompt.usage.written
        if reply.searches:
            usage["server_tool_use"] = {"web_search_requests": reply.searches}
        choices = [{"index": 0, "message": message, "finish_reason": finish}]
        return self.envelope("chat.completion", choices) | ({} if self.rules.usage == "absent" else {"usage": usage})

    def envelope(self, kind, choices):
        return {"id": f"chatcmpl-{self.serial}", "object": kind, "created": 1, "model": self.model, "choices": choices}

    def chunk(self, delta, **fields):
        choices = [{"index": 0, "delta": delta, "finish_reason": None, **fields}]
        return Event(self.envelope("chat.completion.chunk", choices), is_text=bool(delta.get("content")))

    def events(self, answer, reply):
        yield self.chunk({"role": "assistant", "content": ""})
        yield from (self.chunk({self.rules.reasoning_field: piece}) for piece in reply.pieces(reply.thinking))
        yield from (self.chunk({"content": piece}) for piece in reply.pieces(reply.text))
        for index, call in enumerate(reply.calls):
            function = {"name": call.name, "arguments": ""}
            yield self.chunk(
                {"tool_calls": [{"index": index, "id": call.id, "type": "function", "function": function}]}
            )
            for piece in reply.pieces(call.text):
                yield self.chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
        in_choice = {"usage": answer["usage"]} if self.rules.usage == "choice" else {}
        yield self.chunk({}, finish_reason=answer["choices"][0]["finish_reason"], **in_choice)
        asked = (self.body.get("stream_options") or {}).get("include_usage")
        if self.rules.usage == "always" or (self.rules.usage == "asked" and asked):
            yield Event(self.envelope("chat.completion.chunk", []) | {"usage": answer["usage"]})
        yield Event("[DONE]")

    def error(self, refusal):
        return openai_error(refusal)
