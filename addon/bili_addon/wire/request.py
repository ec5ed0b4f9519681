"""A client's request: its history, and the envelope of everything else."""

import json
import secrets
import zlib
from collections.abc import Sequence
from functools import cached_property
from itertools import islice

from bili_addon.fold.history import Json, byte_size, encode
from bili_addon.fold.nesting import MAX_DEPTH, depth_of
from bili_addon.wire.base import MISSHAPEN, TooDeep, Unreadable, Wire, dump
from bili_addon.wire.parts import tokens
from bili_addon.wire.scan import array_starts
from bili_addon.wire.transcript import Transcript

# Stands for the messages while the envelope is parsed and written. Random, so that no request can hold it.
HOLE = secrets.token_hex(16)
HOLE_BYTES = dump(HOLE)
_MOST_FALSE_STARTS = 16


class Envelope:
    """Most clients send the same one with every call, so what is worked out from it is kept with it."""

    def __init__(self, wire: Wire, raw: bytes) -> None:
        self.wire, self.raw = wire, raw
        self.fields: Json = json.loads(raw)
        self.depth = depth_of(self.fields)
        self.written_for: object = None
        self.written = b""

    @cached_property
    def definitions(self) -> list[Json]:
        return self.wire.inner(self.fields).get("tools") or []

    @cached_property
    def tools(self) -> dict[str, Json]:
        return self.wire.tools(self.definitions)

    @cached_property
    def fixed_sizes(self) -> dict[str, int]:
        return {name: byte_size(text) for name, text in self._fixed.items()}

    @cached_property
    def digest(self) -> int:
        return zlib.crc32(encode("".join(self._fixed.values())))

    @cached_property
    def output_limit(self) -> int:
        holder = self.wire.limit_holder(self.fields)
        return next(filter(None, (tokens(holder, key) for key in self.wire.limit_keys)), 0)

    @cached_property
    def continuation(self) -> str:
        key = self.wire.continuation_key
        return key and str(self.wire.inner(self.fields).get(key) or "")

    @cached_property
    def _fixed(self) -> dict[str, str]:
        tools = {f"tool {name}": json.dumps(tool, ensure_ascii=False) for name, tool in self.tools.items()}
        return {"system prompt": self.wire.instructions(self.fields), **tools}


class Request:
    """Raises `Unreadable` or `TooDeep`. The work on `earlier` requests is reused where the bytes are the same."""

    history: Transcript

    def __init__(self, wire: Wire, body: bytes, earlier: Sequence["Request"] = (), most_new: int = 0) -> None:
        self.wire = wire
        for start in islice(array_starts(body, wire.history_key), _MOST_FALSE_STARTS):
            try:
                self.history = Transcript(wire, body, start, [request.history for request in earlier], most_new)
                raw = body[:start] + HOLE_BYTES + body[self.history.end :]
                known = (request.envelope for request in earlier if request.wire is wire)
                self.envelope: Envelope = next((e for e in known if e.raw == raw), None) or Envelope(wire, raw)
                if wire.inner(self.envelope.fields)[wire.history_key] == [HOLE]:
                    self._check()
                    return
            except MISSHAPEN:
                continue
            except RecursionError:
                raise TooDeep from None
        raise Unreadable("its body is not a conversation that bili can read")

    @property
    def nbytes(self) -> int:
        """As the client sent it."""
        return self.fixed_bytes + self.history.spans[-1].nbytes

    @property
    def room_for_tools(self) -> int | None:
        """A client that is over the usual limit has a provider with none."""
        most, used = self.wire.most_tools, len(self.envelope.definitions)
        return most - used if most and used <= most else None

    def _check(self) -> None:
        fields = self.envelope.fields
        around_messages = 2 if self.wire.inner(fields) is fields else 3
        if max(self.envelope.depth, around_messages + self.history.depth) > MAX_DEPTH:
            raise TooDeep
        if obstacle := self.wire.obstacle(fields):
            raise Unreadable(obstacle)
        self.tools = self.envelope.tools
        if any(part.tool == "additional_tools" for part in self.history[0].parts):
            self.tools = self.tools | self.wire.tools(self.wire.opening_tools(self.history.messages(0)) or [])
        if not self.tools:
            self.history.declare_no_tools()
        self.fixed_bytes = sum(self.envelope.fixed_sizes.values())
