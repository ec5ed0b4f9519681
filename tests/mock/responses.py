"""OpenAI Responses, with an API key or on the ChatGPT backend."""

import re

from tests.mock.content import (
    canonical,
    mark_of,
    media,
    opaque,
    openai_image_tokens,
    parts_of,
    remembered,
    result,
    without,
)
from tests.mock.exchange import (
    Exchange,
    Overflow,
    Refusal,
    check_reasoning_came_back,
    check_strict,
    openai_error,
    require,
    require_unique,
    typed,
)
from tests.mock.prompt import Item, count_tokens, digest
from tests.mock.signatures import Seal, thinking_with_prefixes, unseal

ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
CALLS = {"function_call": "arguments", "custom_tool_call": "input"}
BUILT_IN = ("shell_call", "local_shell_call", "apply_patch_call")
PAIRED = (*CALLS, *BUILT_IN)
INCOMPLETE = {"max_tokens": "max_output_tokens", "refusal": "content_filter"}
LITE_HEADER = "x-openai-internal-codex-responses-lite"
PASSTHROUGH = "internal_chat_message_metadata_passthrough"
# An item that came after reasoning says so in its id, which lets the pairing be checked without any memory.
REASONED_ID = re.compile(r"[a-z]+_(\d+)r\d+")
COMPACTED = "compacted"


def encrypt(text):
    """Ciphertext as the provider would make it: it cannot be cut or changed."""
    return f"gAAAA{text.encode().hex()}x{digest(text):016x}"


def decrypt(ciphertext):
    found = re.fullmatch(r"gAAAA((?:[0-9a-f]{2})*)x[0-9a-f]{16}", ciphertext)
    text = bytes.fromhex(found[1]).decode() if found else ""
    require(ciphertext == encrypt(text), "Encrypted content could not be decrypted or decoded.")
    return text


def read_part(role, part):
    if part["type"] == "encrypted_content" and role != "assistant":
        ciphertext = part["encrypted_content"]
        return Item(role, "text", decrypt(ciphertext) if ciphertext.startswith("gAAAA") else ciphertext)
    expected = ("output_text", "refusal") if role == "assistant" else ("input_text", "input_image", "input_file")
    require(part["type"] in expected, f"Invalid value: {part['type']!r}. Supported values are: {expected}.")
    if "text" in part:
        return Item(role, "text", part["text"], mark=mark_of(part))
    data = part.get("image_url") or part.get("file_data")
    return media(role, data, openai_image_tokens) if data else opaque(role, part["type"], part)


def read_content(role, content):
    return [Item(role, "text", content)] if isinstance(content, str) else [read_part(role, part) for part in content]


def read_built_in(kind, item):
    match kind:
        case "shell_call" | "local_shell_call" | "apply_patch_call":
            arguments = canonical(item.get("action") or item["operation"])
            return [Item("assistant", "call", arguments, kind.removesuffix("_call"), item["call_id"])]
        case "shell_call_output":
            require(all(entry["outcome"]["type"] in ("exit", "timeout") for entry in item["output"]), "Bad outcome.")
            text = "\n".join(entry["stdout"] + entry["stderr"] for entry in item["output"])
            return [Item("tool", "result", text, call_id=item["call_id"])]
        case "local_shell_call_output" | "apply_patch_call_output":
            return result(read_content("tool", item["output"]), call_id=item["call_id"])


@remembered
def read_item(item):
    match kind := item.get("type", "message"):
        case "message":
            return read_content(ROLES[item["role"]], item["content"])
        case "reasoning":
            text = "\n".join(part["text"] for part in item["summary"])
            signature = item.get("encrypted_content") or ""
            return [Item("assistant", "thinking", text, call_id=item.get("id") or "", signature=signature)]
        case "function_call" | "custom_tool_call":
            require(isinstance(item[CALLS[kind]], str), f"Invalid type for '{CALLS[kind]}': expected a string.")
            for ciphertext in re.findall(r'"(gAAAA[^"]*)"', item[CALLS[kind]]):
                decrypt(ciphertext)
            return [Item("assistant", "call", item[CALLS[kind]], item["name"], item["call_id"])]
        case "function_call_output" | "custom_tool_call_output":
            return result(read_content("tool", item["output"]), call_id=item["call_id"])
        case _ if kind.removesuffix("_output") in BUILT_IN:
            return read_built_in(kind, item)
        case "web_search_call":
            return [opaque("assistant", kind, without(item, "id"))]
        case "agent_message":
            return read_content("user", item["content"])
        case "compaction" if item["encrypted_content"].startswith(COMPACTED):
            return [Item("user", kind, bytes.fromhex(item["encrypted_content"].removeprefix(COMPACTED)).decode())]
        case "additional_tools":
            return [opaque("system", "tools", {"tools": item["tools"]})]
    reasoned = REASONED_ID.fullmatch(item.get("id") or "")
    require(not reasoned or kind.endswith("_call"), f"Invalid 'id' for an item of type {kind!r}.")
    return [opaque("user", kind, without(item, "id", PASSTHROUGH))]


@remembered
def read_tools(tools):
    return [opaque("system", "tools", tool) for tool in tools]


def flatten(tools, namespace=None):
    for tool in tools:
        if tool["type"] == "namespace":
            yield from flatten(tool["tools"], tool["name"])
        elif tool["type"] in ("function", "custom"):
            yield tool["name"], tool["type"], None if namespace == "functions" else namespace


def check_pairs(items):
    made, waiting = {}, set()
    for item in items:
        kind = item.get("type", "message")
        if kind in PAIRED:
            require(item["call_id"] not in waiting, f"No tool output found for function call {item['call_id']}.")
            made[item["call_id"]] = kind
            waiting.add(item["call_id"])
        elif kind.removesuffix("_output") in PAIRED:  # Codex gives a running script several
            if made.get(item["call_id"], "") + "_output" != kind:
                raise Refusal(f"No tool call found for {kind} with call_id {item['call_id']}.")
            waiting.discard(item["call_id"])
    require(not waiting, f"No tool output found for function call {', '.join(waiting)}.")


def check_reasoning_pairs(items):
    seen = set()
    for item, following in zip(items, [*items[1:], {}], strict=False):
        name = item.get("id") or ""
        if item.get("role") != "assistant" and not item.get("type", "").endswith(("_call", "reasoning")):
            seen.clear()  # reasoning belongs to the reply that it is in
        elif item.get("type") == "reasoning" and name:
            seen.add(name)
            if following.get("role") != "assistant" and not following.get("type", "").endswith("_call"):
                raise Refusal(f"Item '{name}' of type 'reasoning' was provided without its required following item.")
        elif (reasoned := REASONED_ID.fullmatch(name)) and f"rs_{reasoned[1]}" not in seen:
            raise Refusal(f"Item '{name}' was provided without its required 'reasoning' item: 'rs_{reasoned[1]}'.")


class Responses(Exchange):
    protocol = "responses"
    paths = re.compile(r"(?P<chatgpt>/backend-api/codex)?/responses((?P<count>/input_tokens)|(?P<compact>/compact))?$")
    prefix = 0

    def read(self):
        given = self.body["input"]
        self.input = [{"role": "user", "content": given}] if isinstance(given, str) else given
        self.compacting = self.route["compact"] or (self.input and self.input[-1].get("type") == "compaction_trigger")
        tools = self.body.get("tools") or []
        added = [tool for item in self.input if item.get("type") == "additional_tools" for tool in item["tools"]]
        self.tools = list(flatten(tools + added))
        items = [Item("system", "text", part["text"]) for part in parts_of(self.body.get("instructions") or [])]
        items += [read for item in self.input for read in read_item(item)]
        if self.route["compact"]:
            items.append(Item("user", "compaction_trigger"))
        return [name for name, _, _ in self.tools], list(read_tools(tools)), items

    def check(self, prompt):
        body = self.body
        if self.route["chatgpt"] and not self.route["compact"]:
            require(body.get("store") is False, "Store must be set to false")
            require(self.streamed, "Stream must be set to true")
            require("previous_response_id" not in body, "Unsupported parameter: previous_response_id")
            # The backend is reported to refuse this limit, yet pi sends it on every call.
            excused = self.headers.get("originator") == "pi"
            require(excused or "max_output_tokens" not in body, "Unsupported parameter: max_output_tokens")
        self.check_breakpoints(allowed=not self.route["chatgpt"])
        for tool in (tool for tool in body.get("tools") or [] if tool.get("strict")):
            check_strict(tool["parameters"])
        if LITE_HEADER in self.headers:
            require(not body.get("tools") and not body.get("instructions"), "Tools and instructions belong in input.")
        require(not (body.get("previous_response_id") and body.get("conversation")), "Mutually exclusive parameters.")
        require_unique([(namespace, name) for name, _, namespace in self.tools], "Tool names")
        require_unique([item["id"] for item in self.input if item.get("id")], "Item ids")
        early = [item for item in self.input[:-1] if item.get("type") == "compaction_trigger"]
        require(not early, "A compaction_trigger must be the last input item.")
        if not (body.get("previous_response_id") or body.get("conversation")):
            require(self.input or body.get("generate") is False, "Invalid 'input': empty array.")
            check_pairs(self.input)
            check_reasoning_pairs(self.input)
            if self.rules.signatures:
                self.check_reasoning(prompt)
            if self.rules.needs_reasoning:
                check_reasoning_came_back(prompt.items)

    def check_reasoning(self, prompt):
        reasoning, self.prefix = thinking_with_prefixes(prompt)
        for item, prefix in reasoning:
            if not item.signature:
                stored = self.body.get("store", True)
                require(stored, f"Item with id '{item.call_id}' not found. Items are not persisted.", status=404)
                continue
            seal = unseal(item.signature)
            require(seal, "The encrypted content could not be verified.", code="invalid_encrypted_content")
            if seal.prefix != prefix:
                prompt.dropped.append(item)

    def count(self, prompt):
        return {"object": "response.input_tokens", "input_tokens": prompt.tokens}

    def output(self, reply):
        if self.compacting:
            content = COMPACTED + reply.text.encode().hex()
            return [{"type": "compaction", "id": f"cmp_{self.serial}", "encrypted_content": content}]
        items, stem = [], f"{self.serial}{'r' if reply.thinking else 'n'}"
        if reply.thinking:
            summary = [{"type": "summary_text", "text": reply.thinking}]
            seal = str(Seal(self.serial, prefix=self.prefix))
            items.append(
                {"type": "reasoning", "id": f"rs_{self.serial}", "summary": summary, "encrypted_content": seal}
            )
        for place in range(reply.searches):
            search = {"type": "web_search_call", "id": f"ws_{stem}{place}", "status": "completed"}
            items.append(search | {"action": {"type": "search", "query": "anything"}})
        if reply.text:
            content = [{"type": "output_text", "text": reply.text, "annotations": []}]
            phase = "commentary" if reply.calls else "final_answer"
            message = {"type": "message", "id": f"msg_{stem}0", "role": "assistant", "status": "completed"}
            items.append(message | {"phase": phase, "content": content})
        for place, call in enumerate(reply.calls):
            _, declared, namespace = next((tool for tool in self.tools if tool[0] == call.name), (None, None, None))
            kind, letters = ("custom_tool_call", "ctc") if declared == "custom" else ("function_call", "fc")
            item = {"type": kind, "id": f"{letters}_{stem}{place}", "call_id": call.id, "name": call.name}
            item |= {CALLS[kind]: call.text, "status": "completed"} | ({"namespace": namespace} if namespace else {})
            items.append(item)
        if reply.stop and items:
            items[-1]["status"] = "incomplete"
        return items

    def envelope(self, status, **fields):
        identity = {"id": f"resp_{self.serial}", "object": "response", "created_at": 1, "model": self.model}
        return identity | {"status": status, "output": [], "error": None, "incomplete_details": None, **fields}

    def answer(self, prompt, reply):
        usage = {
            "input_tokens": prompt.usage.input,
            "input_tokens_details": {"cached_tokens": prompt.usage.cached, "cache_write_tokens": prompt.usage.written},
            "output_tokens": prompt.usage.output,
            "output_tokens_details": {"reasoning_tokens": count_tokens(reply.thinking)},
            "total_tokens": prompt.usage.input + prompt.usage.output,
        }
        answer = self.envelope("completed", output=self.output(reply), usage=usage)
        if reply.stop:
            answer |= {"status": "incomplete", "incomplete_details": {"reason": INCOMPLETE[reply.stop]}}
        if prompt.dropped:
            removed = {"type": "reasoning", "action": "removed", "reason": "prefix_mismatch"}
            answer["input_transformations"] = [removed | {"id": item.call_id} for item in prompt.dropped]
        return answer

    def opening(self):
        return [typed(f"response.{name}", response=self.envelope("in_progress")) for name in ("created", "in_progress")]

    def events(self, answer, reply):
        yield from self.opening()
        for index, item in enumerate(answer["output"]):
            yield from item_events(item, index, reply)
        yield typed(f"response.{answer['status']}", response=answer)

    def frames(self, events):
        return super().frames(e._replace(data=e.data | {"sequence_number": n}) for n, e in enumerate(events))

    def error(self, refusal):
        plain = self.route["chatgpt"] and refusal.status == 400 and not refusal.fields
        return {"detail": refusal.message} if plain else openai_error(refusal)

    def error_event(self, refusal):
        error = openai_error(refusal)["error"]
        return typed("response.failed", response=self.envelope("failed", error=without(error, "type", "param")))

    def refusal_events(self, refusal):
        late = isinstance(refusal, Overflow) and self.rules.late_overflow and self.streamed
        return [*self.opening(), self.error_event(refusal)] if late else []


def item_events(item, index, reply):
    kind, where = item["type"], {"item_id": item["id"], "output_index": index}
    empty = {
        "reasoning": {"summary": [], "encrypted_content": "unfinished"},
        "message": {"content": [], "status": "in_progress"},
        "function_call": {"arguments": "", "status": "in_progress"},
        "custom_tool_call": {"input": "", "status": "in_progress"},
    }
    yield typed("response.output_item.added", output_index=index, item=item | empty.get(kind, {}))
    if kind == "reasoning":
        where["summary_index"] = 0
        yield from part_events("reasoning_summary_part", "reasoning_summary_text", item["summary"][0], where, reply)
    elif kind == "message":
        where |= {"content_index": 0, "logprobs": []}
        yield from part_events("content_part", "output_text", item["content"][0], where, reply)
    elif kind in CALLS:
        yield from text_events(f"{kind}_{CALLS[kind]}", CALLS[kind], item[CALLS[kind]], where, reply)
    yield typed("response.output_item.done", output_index=index, item=item)


def part_events(name, text_name, part, where, reply):
    yield typed(f"response.{name}.added", **where, part=part | {"text": ""})
    yield from text_events(text_name, "text", part["text"], where, reply)
    yield typed(f"response.{name}.done", **where, part=part)


def text_events(name, field, text, where, reply):
    for piece in reply.pieces(text):
        yield typed(f"response.{name}.delta", name == "output_text", **where, delta=piece)
    yield typed(f"response.{name}.done", **where, **{field: text})
