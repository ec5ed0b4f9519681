"""Our four tools: their schemas, and what they answer."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from bili_addon.fold import summary
from bili_addon.fold.archive import Archive
from bili_addon.fold.arguments import Refused, arguments_of
from bili_addon.fold.budget import Ledgers
from bili_addon.fold.history import History, Json, Kind, Part, weigh
from bili_addon.fold.prompts import Pack
from bili_addon.fold.restore import LONGEST_PAGE, restore
from bili_addon.fold.search import NO_MATCH, listed, search
from bili_addon.fold.terms import Terms
from bili_addon.fold.view import Tool, View

_HITS, _MOST_HITS = 30, 100
_TOKENS_A_HIT = 150
_ALWAYS_ROOM_FOR = 300  # tokens
_SHORTEST_PAGE = 500  # characters
_TEXT, _NUMBER = {"type": "string"}, {"type": "integer"}


def _object(required: list[str], **properties: Json) -> Json:
    return {"type": "object", "properties": properties, **({"required": required} if required else {})}


_ENTRY = _object([], startId=_TEXT, endId=_TEXT, summary=_TEXT)
_PARAMETERS = {
    "compress": _object(["content"], content={"type": "array", "items": _ENTRY}, checkpoint=_TEXT),
    "decompress": _object(["blockId"], blockId=_TEXT, lines=_TEXT, pattern=_TEXT, page=_NUMBER),
    "search_context": _object(["query"], query=_TEXT),
    "acp_status": _object([]),
}
_BY_NEED = ("search_context", "decompress", "compress", "acp_status")


def definitions(pack: Pack) -> tuple[Tool, ...]:
    return tuple(Tool(name, pack.tool_descriptions[name], parameters) for name, parameters in _PARAMETERS.items())


def fitting(tools: tuple[Tool, ...], room: int | None) -> tuple[Tool, ...]:
    """Where a provider limits the number of tools, recall comes first. Half of it is of no use."""
    names = _BY_NEED[:room] if room is None or room > 1 else ()
    return tuple(tool for tool in tools if tool.name in names)


def names_beside(tools: tuple[Tool, ...], taken: Collection[str]) -> dict[str, Tool]:
    """Our tools by the names that the model knows them by. A client's tool keeps its own."""
    return {(f"bili_{tool.name}" if tool.name in taken else tool.name): tool for tool in tools}


def is_managed(client_tools: Collection[str]) -> bool:
    """Whether a compressor ahead of us has already added these tools."""
    return {"compress", "decompress", "acp_status"} <= set(client_tools)


@dataclass
class Toolbox:
    """Answers the model's calls during one client call."""

    history: History
    view: View
    terms: Terms
    ledgers: Callable[[], Ledgers]
    free_tokens: int
    draft: summary.Draft | None = None

    def answer(self, tool: str, call: Part, archive: Archive) -> Part:
        result = Part(Kind.RESULT, call_id=call.call_id, tool=call.tool)
        try:
            arguments = arguments_of(call)
            if tool == "decompress":
                result = self._decompress(arguments, archive, result)
            elif tool == "search_context":
                result.text = self._search(arguments, archive)
            else:
                result.text = self._compress(arguments) if tool == "compress" else self._status()
        except Refused as defect:
            return replace(result, text=str(defect), failed=True)
        if result.weight > (room := self.terms.weight(max(self.free_tokens, _ALWAYS_ROOM_FOR))):
            opening = result.text[: len(result.text) * room // max(weigh(result.text), room)]
            result = replace(result, text=f"{opening}\n[There is no room for more now. Ask for fewer lines.]", media=())
        self.free_tokens -= self.terms.tokens(result.weight)
        return result

    def _decompress(self, arguments: Json, archive: Archive, result: Part) -> Part:
        ends = [str(arguments[key]) for key in ("startId", "endId") if arguments.get(key)]
        target = "-".join(ends) or str(arguments.get("blockId") or arguments.get("ref") or "")
        lines, pattern = (str(arguments.get(key) or "").strip("[]" * (key == "lines")) for key in ("lines", "pattern"))
        length = min(LONGEST_PAGE, max(self.terms.room // 2, _SHORTEST_PAGE))
        page = restore(archive, target, length=length, page=_number(arguments, "page", 1), lines=lines, pattern=pattern)
        more = f'\n[Page {page.number}. For the rest, call again with "page": {page.number + 1}]' if page.more else ""
        return replace(result, text=(page.text or target) + more, media=page.media)

    def _search(self, arguments: Json, archive: Archive) -> str:
        if not (query := str(arguments.get("query") or "").strip()):
            raise Refused("`query` must hold the words to look for")
        limit = min(_number(arguments, "limit", _HITS), _MOST_HITS, max(self.free_tokens // _TOKENS_A_HIT, 1))
        hits = search(archive, query, max(limit, 1))
        more = "\n[More lines may match. Add words to narrow the search.]" if len(hits) == limit else ""
        return listed(hits) + more or NO_MATCH

    def _compress(self, arguments: Json) -> str:
        ask = self._offer()
        if self.draft or not ask.refs:
            raise Refused("Nothing is worth compressing now. Go on with the task.")
        self.draft = summary.accept(ask, arguments)
        return "Stored. It takes effect from your next step. Go on with the task."

    def _status(self) -> str:
        return f"{self.ledgers().table()}\nFolds so far: {self.view.folds}\n{self._offer().ranges}"

    def _offer(self) -> summary.Ask:
        ask = summary.offer(self.history, self.view, len(self.history), self.terms, requested=True)
        enough = self.terms.tokens(ask.weight) >= self.terms.worthwhile
        return ask if enough else summary.checkpoint_only(self.view, len(self.history), self.terms)


def _number(arguments: Json, key: str, default: int) -> int:
    try:
        return int(arguments.get(key) or default)
    except (TypeError, ValueError, OverflowError):
        raise Refused(f"`{key}` must be a whole number") from None
