"""`search_context`: finds lines in all that the conversation ever held."""

from bili_addon.fold.arguments import Refused
from bili_addon.fold.history import Json
from bili_addon.fold.search import NO_MATCH, listed, search
from bili_addon.fold.tools.base import TEXT, ToolInput, ToolOutput, ToolSpec, object_schema, whole_number

_HITS, _MOST_HITS = 30, 100
_TOKENS_A_HIT = 150


def _run(arguments: Json, given: ToolInput) -> ToolOutput:
    if not (query := str(arguments.get("query") or "").strip()):
        raise Refused("`query` must hold the words to look for")
    limit = min(whole_number(arguments, "limit", _HITS), _MOST_HITS, max(given.free_tokens // _TOKENS_A_HIT, 1))
    hits = search(given.archive, query, max(limit, 1))
    more = "\n[More lines may match. Add words to narrow the search.]" if len(hits) == limit else ""
    return ToolOutput(listed(hits) + more or NO_MATCH)


TOOL = ToolSpec("search_context", object_schema(["query"], query=TEXT), priority=1, run=_run)
