"""A client's request: its history, and the envelope of everything else."""

import json
import secrets
import zlib
from collections.abc import Sequence
from functools import cached_property
from itertools import islice

from bili_addon.fold.history import Json, byte_size, encode
from bili_addon.fold.nesting import MAX_DEPTH, depth_of
from bili_addon.wire import schemas
from bili_addon.wire.base import MISSHAPEN, TooDeep, Unreadable, Wire, dump
from bili_addon.wire.parts import tokens
from bili_addon.wire.scan import array_starts
from bili_addon.wire.transcript import Transcript

# Stands for the messages while the envelope is parsed and written. Random, so that no request can hold it.
HOLE = secrets.token_hex(16)
HOLE_BYTES = dump(HOLE)
_MOST_FALSE_STARTS = 16


class Envelope:
    """All of a request but its messages. Most clients repeat it, so what is worked out from it is kept with it."""

    def __init__(self, wire: Wire, raw: bytes) -> None:
        self.wire, self.raw = wire, raw
        self.fields: Json = json.loads(raw)
        self.depth = depth_of(self.fields)
        self.written_for: object = None
        self.written = b""
        self.savings: dict[str, int] = {}  # of its tools, by being dormant

    @cached_property
    def definitions(self) -> list[Json]:
        """The list of tools, as the client wrote it."""
        return self.wire.inner(self.fields).get("tools") or []

    @cached_property
    def tools(self) -> dict[str, Json]:
        """The tools that the client runs, by name."""
        return self.wire.tools(self.definitions)

    @cached_property
    def fixed_sizes(self) -> dict[str, int]:
        """The size in bytes of the system prompt, and of each tool."""
        return {name: byte_size(text) for name, text in self._fixed.items()}

    @cached_property
    def digest(self) -> int:
        """A checksum of the system prompt and the tools."""
        return zlib.crc32(encode("".join(self._fixed.values())))

    @cached_property
    def output_limit(self) -> int:
        """The most tokens that the client allows the reply; 0 if it does not say."""
        holder = self.wire.limit_holder(self.fields)
        return next(filter(None, (tokens(holder, key) for key in self.wire.limit_keys)), 0)

    @cached_property
    def continuation(self) -> str:
        """The one-use token with which the request resumes or retries another, if it has one."""
        return self.wire.one_use_token(self.fields)

    @cached_property
    def _fixed(self) -> dict[str, str]:
        tools = {f"tool {name}": json.dumps(tool, ensure_ascii=False) for name, tool in self.tools.items()}
        return {"system prompt": self.wire.instructions(self.fields), **tools}


class Request:
    """A request, read as far as is needed. Raises `Unreadable` or `TooDeep`.

    The work on `earlier` requests is reused where the bytes are the same.
    """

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
        """Its size as the client sent it."""
        return self.fixed_bytes + self.history.spans[-1].nbytes

    @property
    def room_for_tools(self) -> int | None:
        """How many tools may be added; None for any number. A client over the usual limit has a host with none."""
        most, used = self.wire.most_tools, len(self.envelope.definitions)
        return most - used if most and used <= most else None

    @cached_property
    def plain_functions(self) -> dict[str, Json]:
        """The definitions of the client's tools that could be dormant, by name."""
        return self.wire.plain_functions(self.envelope.definitions + self._opening_tools)

    @property
    def opening_declares_tools(self) -> bool:
        """Whether the client declares tools among its first messages."""
        return bool(self._opening_tools)

    def tool_sizes(self) -> dict[str, int]:
        """The size in bytes of each tool that the model is shown. Deferred ones are not."""
        known = self.envelope.fixed_sizes
        return {
            name: known.get(f"tool {name}") or byte_size(json.dumps(tool, ensure_ascii=False))
            for name, tool in self.tools.items()
            if tool and not tool.get("defer_loading")
        }

    def dormant_among(self, names: Sequence[str]) -> tuple[str, ...]:
        """Those of a view's dormant tools that this request declares and does not force."""
        if not names:
            return ()
        forced = self.wire.forced_tools(self.envelope.fields)
        return tuple(name for name in names if name in self.plain_functions and name not in forced)

    def fixed_sizes(self, dormant: Sequence[str]) -> dict[str, int]:
        """The size in bytes of the system prompt and of each tool in the envelope, with these tools dormant."""
        sizes = dict(self.envelope.fixed_sizes)
        for name in self.envelope.tools.keys() & self.dormant_among(dormant):
            sizes[f"tool {name}"] -= self.dormant_saving(name)
        return sizes

    def dormant_saving(self, name: str) -> int:
        """By how many bytes one of the `plain_functions` is smaller when it is dormant."""
        known = self.envelope.savings if name in self.envelope.tools else {}
        if name not in known:
            known[name] = schemas.dormant_saving(self.plain_functions[name])
        return known[name]

    def _check(self) -> None:
        """Refuse what cannot be folded, and find the tools."""
        fields = self.envelope.fields
        around_messages = 2 if self.wire.inner(fields) is fields else 3
        if max(self.envelope.depth, around_messages + self.history.depth) > MAX_DEPTH:
            raise TooDeep
        if obstacle := self.wire.obstacle(fields):
            raise Unreadable(obstacle)
        self.tools = self.envelope.tools
        self._opening_tools: list[Json] = []
        if any(part.tool == "additional_tools" for part in self.history[0].parts):
            self._opening_tools = self.wire.opening_tools(self.history.messages(0)) or []
            self.tools = self.tools | self.wire.tools(self._opening_tools)
        if not self.tools:
            self.history.declare_no_tools()
        self.fixed_bytes = sum(self.envelope.fixed_sizes.values())
