"""Anthropic Messages, also at Vertex's paths."""

import math
import re
from dataclasses import replace

from tests.mock import anthropic_rules as rules
from tests.mock.content import canonical, mark_of, media, opaque, parts_of, remembered, result, without
from tests.mock.exchange import Exchange, Refusal, check_reasoning_came_back, require, typed
from tests.mock.prompt import Item, digest
from tests.mock.signatures import Seal, thinking_with_prefixes, unseal

ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
INVALID_SIGNATURE = "Invalid `signature` in `thinking` block."


def image_tokens(width, height):
    return min(4784, math.ceil(width / 28) * math.ceil(height / 28))


def read_block(role, block):
    mark = mark_of(block)
    match block:
        case {"type": "text"}:
            return [Item(role, "text", block["text"], mark=mark)]
        case {"type": "thinking"}:
            return [Item(role, "thinking", block["thinking"], signature=block["signature"])]
        case {"type": "redacted_thinking"}:
            return [Item(role, "thinking", signature=block["data"])]
        case {"type": "tool_use"}:
            return [Item(role, "call", canonical(block["input"]), block["name"], block["id"], mark=mark)]
        case {"type": "tool_result"}:
            parts = [item for part in parts_of(block.get("content")) for item in read_block("tool", part)]
            mark = mark or next((part.mark for part in parts if part.kind == "text" and part.mark), "")
            *items, last = result(parts, call_id=block["tool_use_id"], failed=bool(block.get("is_error")))
            return [*items, replace(last, mark=mark or last.mark)]
        case {"type": "image" | "document", "source": {"type": "base64", "data": data}}:
            return [media(role, data, image_tokens, mark=mark)]
    return [opaque(role, block["type"], block, mark=mark)]


@remembered
def read_message(message):
    role, settings = message["role"], without(message, "role", "content")
    require(message["content"] or settings, "messages: all messages must have non-empty content")
    require(role == "system" or not settings, f"messages: Extra inputs are not permitted: {list(settings)}")
    if settings:
        yield opaque(role, "settings", settings)
    for block in parts_of(message["content"]):
        rules.check_block(role, block)
        yield from read_block(role, block)


@remembered
def read_tools(tools):
    # A deferred tool is outside the prompt, so that declaring one more changes no prefix.
    return [opaque("system", "tools", tool, mark=mark_of(tool)) for tool in tools if not tool.get("defer_loading")]


class Anthropic(Exchange):
    protocol = "anthropic"
    paths = re.compile(r"(/messages(?P<count>/count_tokens)?|/models/(?P<model>[^/:]+):(streamR|r)awPredict)$")
    prefix = predecessor = 0

    def read(self):
        # Claude Code's attribution block differs on every request, and is no part of the prompt.
        blocks = parts_of(self.body.get("system") or [])
        blocks = [block for block in blocks if not block["text"].startswith(rules.ATTRIBUTION)]
        self.system = read_message({"role": "system", "content": blocks}) if blocks else ()
        items = [item for message in self.body["messages"] for item in read_message(message)]
        tools = self.body.get("tools", [])
        return [tool.get("name", "") for tool in tools], list(read_tools(tools)), [*self.system, *items]

    def check(self, prompt):
        require(self.counting or self.body.get("max_tokens") is not None, "max_tokens: Field required")
        rules.check_settings(self.body, self.headers, self.model)
        rules.check_tools(self.body.get("tools", []))
        marks = [item.mark for item in prompt.definitions + prompt.items] + [mark_of(self.body)]
        rules.check_marks([mark for mark in marks if mark])
        rules.check_scopes(self.body)
        self.check_tokens()
        self.transformations = []
        if self.body.get("thread", {}).get("type") == "continue":
            details = {"error_code": "thread_unsupported_request"}
            require(self.rules.threads, "This request cannot continue a thread.", details=details)
            return
        rules.check_turns(self.body["messages"], self.model, open_ended=self.counting or self.resumes)
        rules.check_pairs(prompt.items[len(self.system) :])
        if b'"citations"' in self.raw:
            rules.check_citations(self.body["messages"])
        if self.rules.signatures:
            self.check_thinking(prompt)
        if self.rules.needs_reasoning:
            check_reasoning_came_back(prompt.items)

    @property
    def drops_reasoning(self):
        return self.rules.drops_reasoning or not rules.keeps_thinking(self.model)

    def token(self):
        """A one-use token for this request. It holds for another model too, and with a prefill added."""
        messages = self.body["messages"]
        asked = messages[:-1] if messages[-1]["role"] == "assistant" else messages
        return f"token_{digest(self.body.get('system'), self.body.get('tools'), asked)}"

    def check_tokens(self):
        given = {
            "fallback_credit_token": self.body.get("fallback_credit_token"),
            "resumption.token": (self.body.get("resumption") or {}).get("token"),
        }
        for name, token in given.items():
            require(not token or token == self.token(), f"{name}: the request does not match the one it was issued for")
        self.resumes = any(given.values())

    def check_thinking(self, prompt):
        binding = (self.body.get("thinking") or {}).get("block_binding", {})
        bound = rules.binds_thinking(self.model)
        blocks, self.prefix = thinking_with_prefixes(prompt)
        paths = self.thinking_paths()
        for (item, prefix), path in zip(blocks, paths, strict=True):
            seal = unseal(item.signature)
            if not seal or seal.subject != digest(item.text):
                raise Refusal(f"{path}: {INVALID_SIGNATURE}")
            # The oldest blocks may be left out, so the first one present may name any predecessor.
            if not bound or (seal.prefix == prefix and self.predecessor in (0, seal.predecessor)):
                self.predecessor = seal.serial
            elif binding.get("prefix_mismatch_behavior") == "drop_block":
                prompt.dropped.append(item)
                self.transformations.append({"type": "thinking_dropped", "path": path, "reason": "prefix_mismatch"})
            else:
                raise Refusal(f"{path}: {INVALID_SIGNATURE} The block is bound to a different conversation.")

    def thinking_paths(self):
        return [
            f"messages.{at}.content.{place}"
            for at, message in enumerate(self.body["messages"])
            if message["role"] == "assistant"
            for place, block in enumerate(parts_of(message["content"]))
            if block["type"] in ("thinking", "redacted_thinking")
        ]

    def read_cache(self, prompt, cache):
        items = self.billed(prompt)
        # Changing these settings loses the cache of the messages, but not that of the tools and the system prompt.
        thinking = without(self.body.get("thinking") or {}, "block_binding")
        settings = Item("system", "settings", call_id=canonical([self.body.get("tool_choice"), thinking]))
        items.insert(len(prompt.definitions) + len(self.system), settings)
        marks = [at for at, item in enumerate(items) if item.mark]
        return cache.marked_match(prompt.model, items, marks + [len(items) - 1] * bool(mark_of(self.body)))

    def count(self, prompt):
        return {"input_tokens": prompt.tokens}

    def answer(self, prompt, reply):
        content = []
        if reply.thinking:
            shown = "" if (self.body.get("thinking") or {}).get("display") == "omitted" else reply.thinking
            seal = Seal(self.serial, digest(shown), self.prefix, self.predecessor)
            content.append({"type": "thinking", "thinking": shown, "signature": str(seal)})
        for place in range(reply.searches):
            name = f"srvtoolu_{self.serial}_{place}"
            content.append({"type": "server_tool_use", "id": name, "name": "web_search", "input": {}})
            content.append({"type": "web_search_tool_result", "tool_use_id": name, "content": []})
        if reply.text:
            content.append({"type": "text", "text": reply.text})
        content += [
            {"type": "tool_use", "id": call.id, "name": call.name, "input": call.parsed} for call in reply.calls
        ]
        usage = prompt.usage
        message = {
            "id": f"msg_{self.serial}",
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": content,
            "stop_reason": reply.stop or ("tool_use" if reply.calls else "end_turn"),
            "stop_sequence": None,
            "usage": {
                "input_tokens": usage.input - usage.cached - usage.written,
                "cache_read_input_tokens": usage.cached,
                "cache_creation_input_tokens": usage.written,
                "output_tokens": usage.output,
            },
        }
        if reply.searches:
            message["usage"]["server_tool_use"] = {"web_search_requests": reply.searches}
        if reply.stop == "refusal":
            message["stop_details"] = {"type": "refusal", "fallback_credit_token": self.token()}
        if rules.BINDING_BETA in self.headers.get("anthropic-beta", ""):
            message["input_transformations"] = self.transformations
        return message

    def events(self, answer, reply):
        opening = {"content": [], "stop_reason": None, "usage": answer["usage"] | {"output_tokens": 1}}
        yield typed("message_start", message=answer | opening)
        yield typed("ping")
        arguments = (call.text for call in reply.calls)
        for index, block in enumerate(answer["content"]):
            kind = block["type"]
            if kind == "tool_use":
                empty = {"input": {}}
                deltas = [{"type": "input_json_delta", "partial_json": p} for p in ["", *reply.pieces(next(arguments))]]
            elif kind in ("server_tool_use", "web_search_tool_result"):
                empty, deltas = {}, []
            else:
                empty = {kind: ""}
                deltas = [{"type": f"{kind}_delta", kind: piece} for piece in reply.pieces(block[kind])]
            if kind == "thinking":
                empty["signature"] = ""
                deltas.append({"type": "signature_delta", "signature": block["signature"]})
            yield typed("content_block_start", index=index, content_block=block | empty)
            yield from (typed("content_block_delta", kind == "text", index=index, delta=delta) for delta in deltas)
            yield typed("content_block_stop", index=index)
        ending = {"stop_reason": answer["stop_reason"], "stop_sequence": None}
        ending |= {key: answer[key] for key in ("stop_details",) if key in answer}
        yield typed("message_delta", delta=ending, usage={"output_tokens": answer["usage"]["output_tokens"]})
        yield typed("message_stop")

    def error(self, refusal):
        kind = ERROR_TYPES.get(refusal.status, "api_error")
        return {"type": "error", "error": {"type": kind, "message": refusal.message, **refusal.fields}}

    def error_event(self, refusal):
        return typed("error", error=self.error(refusal)["error"])
