"""A client's request: its history, and the envelope of everything else."""

from collections.abc import Sequence
from functools import cached_property
from itertools import islice

from bili_addon.fold.history import Json
from bili_addon.fold.nesting import MAX_DEPTH
from bili_addon.wire.base import MISSHAPEN, TooDeep, Unreadable, Wire
from bili_addon.wire.envelope import HOLE, HOLE_BYTES, Envelope, ToolList
from bili_addon.wire.scan import array_starts
from bili_addon.wire.transcript import Transcript

_MOST_FALSE_STARTS = 16


class Request:
    """A request, read as far as is needed. Raises `Unreadable` or `TooDeep`.

    The work on `earlier` requests is reused where the bytes are the same.
    """

    history: Transcript
    envelope: Envelope
    opening_tools: ToolList  # that the client declares among its first messages

    def __init__(self, wire: Wire, body: bytes, earlier: Sequence["Request"] = (), most_new: int = 0) -> None:
        self.wire = wire
        alike = [request for request in earlier if request.wire is wire]
        envelopes = [request.envelope for request in alike]
        for start in islice(array_starts(body, wire.history_key), _MOST_FALSE_STARTS):
            try:
                self.history = Transcript(wire, body, start, [request.history for request in earlier], most_new)
                raw = body[:start] + HOLE_BYTES + body[self.history.end :]
                self.envelope = next((e for e in envelopes if e.raw == raw), None) or Envelope(wire, raw, envelopes)
                if wire.inner(self.envelope.fields)[wire.history_key] == [HOLE]:
                    self._check()
                    self._find_tools(alike)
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
        most, used = self.wire.most_tools, len(self.envelope.tools.definitions)
        return most - used if most and used <= most else None

    @cached_property
    def plain_functions(self) -> dict[str, Json]:
        """The definitions of the client's tools that could be dormant, by name."""
        return self.envelope.tools.plain_functions | self.opening_tools.plain_functions

    def dormant_among(self, names: Sequence[str]) -> tuple[str, ...]:
        """Those of a view's dormant tools that this request declares and does not force."""
        if not names:
            return ()
        forced = self.wire.forced_tools(self.envelope.fields)
        return tuple(name for name in names if name in self.plain_functions and name not in forced)

    def dormant_saving(self, name: str) -> int:
        """By how many bytes a tool is smaller when it is dormant; 0 for one that cannot be."""
        return self.opening_tools.savings.get(name) or self.envelope.tools.savings.get(name, 0)

    def tool_sizes(self) -> dict[str, int]:
        """The size in bytes of each tool that the model is shown. Deferred ones are not."""
        sizes = self.envelope.tools.sizes | self.opening_tools.sizes
        return {name: sizes[name] for name, tool in self.tools.items() if tool and not tool.get("defer_loading")}

    def fixed_sizes(self, dormant: Sequence[str]) -> dict[str, int]:
        """The size in bytes of the system prompt and of each tool in the envelope, with these tools dormant."""
        sizes = dict(self.envelope.fixed_sizes)
        for name in self.envelope.tools.by_name.keys() & self.dormant_among(dormant):
            sizes[f"tool {name}"] -= self.dormant_saving(name)
        return sizes

    def _check(self) -> None:
        """Refuse what cannot be folded."""
        around_messages = self.envelope.levels + 1
        if max(self.envelope.depth, around_messages + self.history.depth) > MAX_DEPTH:
            raise TooDeep
        if obstacle := self.wire.obstacle(self.envelope.fields):
            raise Unreadable(obstacle)

    def _find_tools(self, earlier: Sequence["Request"]) -> None:
        """Gather the tools from the envelope and the opening."""
        self.opening_tools = ToolList(self.wire, [])
        if any(part.tool == "additional_tools" for part in self.history[0].parts):
            opening = self.history[0]
            same = (other.opening_tools for other in earlier if other.history.holds(opening))
            self.opening_tools = next(same, None) or self._read_opening_tools()
        self.tools = self.envelope.tools.by_name | self.opening_tools.by_name
        if not self.tools:
            self.history.declare_no_tools()
        self.fixed_bytes = sum(self.envelope.fixed_sizes.values())

    def _read_opening_tools(self) -> ToolList:
        return ToolList(self.wire, self.wire.opening_tools(self.history.messages(0)) or [])
