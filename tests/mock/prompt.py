"""One request as the model sees it, whatever its protocol."""

import hashlib
import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

import zstandard

from tests.mock.reply import Reply

BYTES_PER_TOKEN = 2.8
FROM_THE_PROXY = re.compile(r"\n\n\[[^\n\]]*context manager")
RANGES_HEADING = re.compile(r"^Compressible ranges.*\n", re.MULTILINE)
RANGE = re.compile(r"^([mb]\d+)–([mb]\d+)", re.MULTILINE)


def count_tokens(text):
    return math.ceil(len(text.encode(errors="surrogatepass")) / BYTES_PER_TOKEN)


def digest(*values):
    return int.from_bytes(hashlib.blake2b(json.dumps(values).encode(), digest_size=7).digest())


def new_call_id(prompt, *counters):
    """As long as a real provider's, and the same each time that a test runs."""
    return f"call_{digest(prompt.tokens, [item.digest for item in prompt.items[-1:]], counters):024x}"


class Usage(NamedTuple):
    input: int = 0  # the whole prompt, cached or not
    cached: int = 0
    written: int = 0
    output: int = 0


@dataclass(frozen=True)
class Item:
    role: str  # system, user, assistant or tool
    kind: str  # text, thinking, call, result, image, document, tools, or the protocol's name for anything else
    text: str = ""  # of a call, its arguments
    name: str = ""
    call_id: str = ""
    signature: str = ""
    failed: bool = False
    opaque: str = field(default="", repr=False)  # content that is not prose, such as a tool's definition
    media_tokens: int = 0
    mark: str = field(default="", compare=False)  # the lifetime of a cache mark on this item

    @cached_property
    def tokens(self):
        return self.media_tokens or count_tokens(self.name + self.text + self.opaque)

    @cached_property
    def digest(self):
        signature = self.signature if self.kind == "thinking" else ""
        return digest(self.role, self.kind, self.text, self.name, self.call_id, self.failed, self.opaque, signature)


@dataclass(eq=False, repr=False)
class Prompt:
    protocol: str  # anthropic, chat, responses or gemini
    model: str
    tools: list[str]
    definitions: list[Item]  # of the tools
    items: list[Item]  # the system prompt first
    path: str  # with its query
    headers: Mapping[str, str]
    streamed: bool
    packed: bytes  # a thousand long requests would not fit in memory as they came

    # Known once the request is answered.
    dropped: list[Item] = field(default_factory=list)  # thinking set aside because what precedes it has changed
    reply: Reply | None = None
    usage: Usage | None = None
    hung_up: bool = False

    def __repr__(self):
        return f"<Prompt {self.protocol} {self.model}: {len(self.items)} items, {self.tokens} tokens>"

    @property
    def raw(self):
        """The body's bytes, without any content encoding."""
        return zstandard.decompress(self.packed)

    @property
    def body(self):
        return json.loads(self.raw)

    @property
    def text(self):
        return "\n".join(item.text for item in self.items)

    @property
    def system(self):
        return "\n".join(item.text for item in takewhile(lambda item: item.role == "system", self.items))

    @cached_property
    def tokens(self):
        return sum(item.tokens for item in self.definitions + self.items)

    @property
    def calls(self):
        return [item for item in self.items if item.kind == "call"]

    @property
    def results(self):
        return [item for item in self.items if item.kind == "result"]

    @property
    def news(self):
        """What has been added since the model last spoke."""
        return list(takewhile(lambda item: item.role != "assistant", reversed(self.items)))[::-1]

    @cached_property
    def instruction(self):
        """The text that asks for a summary, in a message or at the end of a tool's result; empty in other requests."""
        for item in reversed(self.news):
            if item.kind == "text" and item.role != "tool" and "Compressible ranges" in item.text:
                return item.text
            added = FROM_THE_PROXY.search(item.text) if item.kind == "result" else None
            if added and "Compressible ranges" in item.text[added.start() :]:
                return item.text[added.start() :]
        return ""

    @cached_property
    def ranges(self):
        """The (first, last) pairs that a summary is asked for; empty in any other request."""
        *before, listing = RANGES_HEADING.split(self.instruction)
        return RANGE.findall(listing) if before else []

    def extends(self, earlier):
        """Whether this request only adds to the end of an earlier one, cache marks aside."""
        return self.definitions == earlier.definitions and self.items[: len(earlier.items)] == earlier.items
