"""The tools that bili gives the model. To add one, write its module and list it in `REGISTRY`."""

import re
from collections.abc import Collection
from dataclasses import replace

from bili_addon.fold.arguments import Refused, arguments_of
from bili_addon.fold.history import Kind, Part
from bili_addon.fold.prompts import Pack
from bili_addon.fold.text import characters_in, well_formed
from bili_addon.fold.tools import compress, decompress, search, status
from bili_addon.fold.tools.base import ToolInput
from bili_addon.fold.units import Bytes, Tokens
from bili_addon.fold.view import Tool, View

REGISTRY = {tool.name: tool for tool in (compress.TOOL, decompress.TOOL, search.TOOL, status.TOOL)}

_USUAL_NAME = re.compile(rf"\b(?:{'|'.join(REGISTRY)})\b")
_FEWEST_USEFUL = 2  # search is of no use without restore
_ALWAYS_ROOM_FOR = 300  # tokens


def definitions(pack: Pack) -> tuple[Tool, ...]:
    """The tools as a new conversation declares them."""
    described = pack.tool_descriptions
    return tuple(Tool(name, described.get(name, spec.description), spec.parameters) for name, spec in REGISTRY.items())


def fitting(tools: tuple[Tool, ...], room: int | None) -> tuple[Tool, ...]:
    """Those that matter most, where a provider has `room` for only so many more."""
    if room is None:
        return tools
    if room < _FEWEST_USEFUL:
        return ()
    chosen = sorted(REGISTRY, key=lambda name: REGISTRY[name].priority)[:room]
    return tuple(tool for tool in tools if tool.name in chosen)


def names_beside(tools: tuple[Tool, ...], taken: Collection[str]) -> dict[str, Tool]:
    """Our tools by the names that the model knows them by. A client's tool keeps its own."""
    return {(f"bili_{tool.name}" if tool.name in taken else tool.name): tool for tool in tools}


def is_managed(client_tools: Collection[str]) -> bool:
    """Whether a compressor ahead of us has already added these tools."""
    return {compress.TOOL.name, decompress.TOOL.name, status.TOOL.name} <= set(client_tools)


def answer(name: str, call: Part, given: ToolInput) -> tuple[Part, ToolInput]:
    """Run one call of the tool `name`. Returns its result, and the input for the next call."""
    result = Part(Kind.RESULT, call_id=call.call_id, tool=call.tool)
    try:
        output = REGISTRY[name].run(arguments_of(call), given)
    except Refused as defect:
        return replace(result, text=well_formed(_with_names_in_use(str(defect), given.view)), failed=True), given
    room = given.limits.to_bytes(Tokens(max(given.free_tokens, _ALWAYS_ROOM_FOR)))
    result = _cut_to(replace(result, text=well_formed(output.text), media=output.media), room)
    free_tokens = given.free_tokens - given.limits.to_tokens(result.nbytes)
    return result, replace(given, free_tokens=free_tokens, summary=output.summary or given.summary)


def _with_names_in_use(refusal: str, view: View) -> str:
    """A refusal with each tool that it names called what the model calls it."""
    return _USUAL_NAME.sub(lambda name: view.tool_name(name[0]), refusal)


def _cut_to(result: Part, room: Bytes) -> Part:
    if result.nbytes <= room:
        return result
    opening = result.text[: characters_in(result.text, room)]
    return replace(result, text=f"{opening}\n[There is no room for more now. Ask for fewer lines.]", media=())
