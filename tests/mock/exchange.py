"""What the four protocols share: the switches, refusals, and the course of one request."""

import json
import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import groupby
from typing import ClassVar, NamedTuple

import zstandard

from tests.mock import overflow
from tests.mock.prompt import Prompt, count_tokens, new_call_id

KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


@dataclass
class Rules:
    window: int = 1_000_000  # input tokens
    overflow: str | None = None  # a key of overflow.WORDINGS; by default the protocol's own
    signatures: bool = True  # check signatures and encrypted reasoning
    needs_key: bool = True
    whole_pairs: bool = False  # refuse half a surrogate pair anywhere in the body
    needs_reasoning: bool = False  # every tool-calling turn must bring its reasoning back: DeepSeek, Kimi
    drops_reasoning: bool = False  # a user message takes all earlier reasoning out of the prompt, as many templates do
    breakpoints: bool = False  # OpenAI's cache as from GPT-5.6: entries are written, and read, only at breakpoints

    # Anthropic
    threads: bool = False  # accept a continued thread (the model then sees only the new messages)

    # Responses
    late_overflow: bool = False  # report an overflow after a 200, as response.failed

    # Chat dialects
    reasoning_field: str = "reasoning_content"
    alternation: bool = False  # one leading system message at most, and no role twice in a row
    user_after_result: bool = True  # some of Mistral's templates refuse a user message straight after a result
    mixed_strictness: bool = True  # Cerebras refuses strict tools beside loose ones
    usage: str = "asked"  # in a stream: "asked" (with include_usage), "always", "choice" (in choices[0]) or "absent"
    unique_ids: bool = True  # otherwise every reply numbers its calls from call_0


class Refusal(Exception):
    def __init__(self, message, status=400, **fields):
        super().__init__(message)
        self.message, self.status, self.fields = message, status, fields


class Overflow(Refusal):
    pass


def require(condition, message, **fields):
    if not condition:
        raise Refusal(message, **fields)


def require_unique(values, what):
    repeated = [value for value, count in Counter(values).items() if count > 1]
    require(not repeated, f"{what} must be unique: {repeated}")


class Event(NamedTuple):
    data: dict | str
    name: str = ""
    is_text: bool = False


class Exchange:
    """One request and its answer. A protocol supplies these methods:

    read()                  the tools' names, their definitions and the items
    check(prompt)           raises Refusal for whatever the real provider refuses
    count(prompt)           the body that answers a token count
    answer(prompt, reply)   the body of an answer that is not streamed
    events(answer, reply)   the same answer as a stream
    error(refusal)          the body of an error
    """

    protocol: ClassVar[str]
    paths: ClassVar[re.Pattern]
    content_type = "text/event-stream"

    def __init__(self, url, headers, raw, rules, serial):
        self.url, self.headers, self.raw, self.rules, self.serial = url, headers, raw, rules, serial
        self.route = self.paths.search(url.path).groupdict()
        self.counting = bool(self.route.get("count"))
        self.body = {}

    @property
    def model(self):
        return self.route.get("model") or self.body["model"]

    @property
    def streamed(self):
        return bool(self.body.get("stream"))

    def parse(self):
        self.body = json.loads(self.raw)
        request = (self.url.path_qs, self.headers.copy(), self.streamed, zstandard.compress(self.raw, 1))
        return Prompt(self.protocol, self.model, *self.read(), *request)

    def admit(self, prompt):
        has_key = "key" in self.url.query or any(name in self.headers for name in KEY_HEADERS)
        require(has_key or not self.rules.needs_key, "No API key was provided.", status=401)
        malformed = self.rules.whole_pairs and has_half_a_pair(self.raw)
        require(not malformed, "The request body is not valid JSON: no low surrogate in string")
        self.check(prompt)
        size = sum(item.tokens for item in self.billed(prompt))
        if size > self.rules.window and not self.counting:
            output = next((self.body[key] for key in OUTPUT_LIMITS if self.body.get(key)), 0)
            message, fields = overflow.describe(self.rules.overflow or self.protocol, size, self.rules.window, output)
            raise Overflow(message, **fields)

    def billed(self, prompt):
        dropped = set(map(id, prompt.dropped))
        if self.drops_reasoning:
            spoke = max((at for at, item in enumerate(prompt.items) if item.role == "user"), default=0)
            dropped |= {id(item) for item in prompt.items[:spoke] if item.kind == "thinking"}
        return prompt.definitions + [item for item in prompt.items if id(item) not in dropped]

    @property
    def drops_reasoning(self):
        return self.rules.drops_reasoning

    def read_cache(self, prompt, cache):
        items = self.billed(prompt)
        marks = [at for at, item in enumerate(items) if item.mark]
        if self.rules.breakpoints:
            return cache.breakpoint_match(prompt.model, items, marks)
        return cache.longest_match(prompt.model, items)

    def check_breakpoints(self, allowed=True):
        version = re.search(r"gpt-(\d+)(?:\.(\d))?", self.model)
        takes_them = allowed and version and (int(version[1]), int(version[2] or 0)) >= (5, 6)
        require(takes_them or b'"prompt_cache_breakpoint"' not in self.raw, "Unknown field: prompt_cache_breakpoint")

    def complete(self, prompt, reply, cache):
        """Give the reply's calls their ids, and note the reply and its usage on the prompt."""
        calls = [replace(call, id=self.call_id(prompt, call, place)) for place, call in enumerate(reply.calls)]
        if calls and reply.stop == "max_tokens":
            calls[-1] = replace(calls[-1], arguments=calls[-1].text[: len(calls[-1].text) // 2])
        output = count_tokens(reply.thinking + reply.text + "".join(call.name + call.text for call in calls))
        prompt.reply = replace(reply, calls=calls)
        prompt.usage = self.read_cache(prompt, cache)._replace(output=output)
        if again := reply.searches * prompt.usage.input:
            prompt.usage = prompt.usage._replace(input=prompt.usage.input + again, cached=prompt.usage.cached + again)
        return prompt.reply

    def call_id(self, prompt, call, place):
        return call.id or new_call_id(prompt, self.serial, place)

    def error_event(self, refusal):
        return Event(self.error(refusal))

    def refusal_events(self, refusal):
        """The stream that reports this refusal after a 200, if the protocol does so."""
        return []

    def frames(self, events):
        for event in events:
            data = event.data if isinstance(event.data, str) else dumps(event.data)
            yield (f"event: {event.name}\n" if event.name else "") + f"data: {data}\n\n"


def has_half_a_pair(raw):
    """Whether a body escapes one half of a surrogate pair without the other."""
    if not re.search(rb"\\u[dD][89a-fA-F]", raw):
        return False
    return bool(re.search("[\ud800-\udfff]", dumps(json.loads(raw))))


def check_reasoning_came_back(items):
    """As DeepSeek does on each of its protocols."""
    for is_reply, run in groupby(items, lambda item: item.role == "assistant"):
        kinds = {item.kind for item in run}
        bare = is_reply and "call" in kinds and "thinking" not in kinds
        require(not bare, "The `content[].thinking` in the thinking mode must be passed back to the API.")


def check_strict(schema):
    """A strict tool's objects are closed, and all their properties are required."""
    if "properties" in schema:
        require(schema.get("additionalProperties") is False, "'additionalProperties' must be supplied and be false.")
        require(set(schema.get("required", ())) == set(schema["properties"]), "'required' must name every property.")
    inner = [*schema.get("properties", {}).values(), *schema.get("anyOf", ()), *filter(None, [schema.get("items")])]
    for each in inner:
        check_strict(each)


def dumps(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def typed(kind, is_text=False, **fields):
    """An event that carries its name in its data too."""
    return Event({"type": kind, **fields}, kind, is_text)


def openai_error(refusal):
    kind = {429: "rate_limit_exceeded"}.get(refusal.status, "server_error")
    usual = {"type": "invalid_request_error", "code": None}
    if refusal.status >= 429:
        usual = {"type": kind, "code": kind}
    return {"error": {"message": refusal.message, "param": None, **usual, **refusal.fields}}
