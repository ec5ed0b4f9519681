"""All of a request but its messages.

Clients repeat their envelope from call to call, or at least their tools, which can be 100 KB. So what is worked out
from either is kept with it, and a later request that has the same takes it over.
"""

import json
import secrets
import zlib
from collections.abc import Iterable
from functools import cached_property

from bili_addon.fold.history import Json, byte_size, encode
from bili_addon.fold.nesting import depth_of
from bili_addon.wire import schemas
from bili_addon.wire.base import Wire, dump
from bili_addon.wire.parts import tokens

# These stand for the messages and the tools while the envelope is edited. Random, so that no request can hold them.
HOLE, TOOLS_HOLE = secrets.token_hex(16), secrets.token_hex(16)
HOLE_BYTES = dump(HOLE)


class ToolList:
    """A list of tools as the client wrote it. Nothing edits it."""

    def __init__(self, wire: Wire, definitions: list[Json]) -> None:
        self.wire, self.definitions = wire, definitions
        self.written_for: object = None
        self.written = b""  # as it was last sent

    @cached_property
    def by_name(self) -> dict[str, Json]:
        """The tools that the client runs."""
        return self.wire.tools(self.definitions)

    @cached_property
    def plain_functions(self) -> dict[str, Json]:
        """The tools that could be dormant."""
        return self.wire.plain_functions(self.definitions)

    @cached_property
    def savings(self) -> dict[str, int]:
        """By how many bytes each of the `plain_functions` is smaller when it is dormant."""
        return {name: schemas.dormant_saving(function) for name, function in self.plain_functions.items()}

    @cached_property
    def texts(self) -> dict[str, str]:
        """Each tool as JSON."""
        return {name: json.dumps(tool, ensure_ascii=False) for name, tool in self.by_name.items()}

    @cached_property
    def sizes(self) -> dict[str, int]:
        """Each tool's size in bytes."""
        return {name: byte_size(text) for name, text in self.texts.items()}

    @cached_property
    def joined(self) -> bytes:
        """All tools, to take a checksum of."""
        return encode("".join(self.texts.values()))

    @cached_property
    def depth(self) -> int:
        """How deeply the list is nested."""
        return depth_of(self.definitions)


class Envelope:
    """A request's object, with a hole for its messages."""

    def __init__(self, wire: Wire, raw: bytes, earlier: Iterable["Envelope"] = ()) -> None:
        self.wire, self.raw = wire, raw
        self.fields: Json = json.loads(raw)
        definitions = wire.inner(self.fields).get("tools") or []
        same = (other.tools for other in earlier if other.tools.definitions == definitions)
        self.tools: ToolList = next(same, None) or ToolList(wire, definitions)
        self.written_for: object = None
        self.written = b""  # as it was last sent
        self.written_marks: list[bytes] = []  # the cache marks in that

    @property
    def levels(self) -> int:
        """How many objects hold the lists of messages and of tools."""
        return 1 if self.wire.inner(self.fields) is self.fields else 2

    @cached_property
    def depth(self) -> int:
        """How deeply it is nested."""
        return max(depth_of(self._without_tools()), self.levels + self.tools.depth)

    @cached_property
    def fixed_sizes(self) -> dict[str, int]:
        """The size in bytes of the system prompt, and of each tool."""
        tools = {f"tool {name}": size for name, size in self.tools.sizes.items()}
        return {"system prompt": byte_size(self._instructions), **tools}

    @cached_property
    def digest(self) -> int:
        """A checksum of the system prompt and the tools."""
        return zlib.crc32(self.tools.joined, zlib.crc32(encode(self._instructions)))

    @cached_property
    def output_limit(self) -> int:
        """The most tokens that the client allows the reply; 0 if it does not say."""
        holder = self.wire.limit_holder(self.fields)
        return next(filter(None, (tokens(holder, key) for key in self.wire.limit_keys)), 0)

    @cached_property
    def asked_cache_seconds(self) -> int | None:
        """The cache life that it asks for, if it does."""
        return self.wire.asked_cache_seconds(self.raw)

    @cached_property
    def continuation(self) -> str:
        """The one-use token with which the request resumes or retries another, if it has one."""
        return self.wire.one_use_token(self.fields)

    def editable(self) -> Json:
        """A copy of the fields, with `TOOLS_HOLE` in place of any tools."""
        fields: Json = json.loads(json.dumps(self._without_tools()))
        return fields

    @cached_property
    def _instructions(self) -> str:
        return self.wire.instructions(self.fields)

    def _without_tools(self) -> Json:
        inner = self.wire.inner(self.fields)
        if not self.tools.definitions:
            return self.fields
        bare = inner | {"tools": TOOLS_HOLE}
        if inner is self.fields:
            return bare
        return {key: bare if value is inner else value for key, value in self.fields.items()}
