"""`search_context`: finds lines in all that the conversation ever held, and in the project's other conversations."""

import math

from bili_addon.fold import earlier
from bili_addon.fold.arguments import Refused
from bili_addon.fold.history import Json, label
from bili_addon.fold.search import NO_MATCH, Found, find, fitted, listed
from bili_addon.fold.search.index import Located
from bili_addon.fold.tools.base import TEXT, ToolInput, ToolOutput, ToolSpec, object_schema, whole_number
from bili_addon.fold.units import Tokens

HITS, ANSWER_BYTES = 40, 4000  # about 1,200 tokens
_MOST_HITS = 100
_PASTE = 1000  # characters; a longer message may hold what the model is looking for


def answer_for(found: Found, nbytes: int, provider: str, restore_tool: str, most: float = math.inf) -> str:
    """The hits that fit in about `nbytes`, the present conversation's first, and a word on what is left out."""
    hits = fitted(found.hits, nbytes, most)
    sections = [listed([hit for hit in hits if not hit.prefix])]
    if others := [hit for hit in hits if hit.prefix]:
        sections += [earlier.heading(provider, f"{restore_tool} takes these refs whole"), listed(others)]
    if found.more or len(hits) < len(found.hits):
        sections.append("[More lines match. Add words to narrow the search.]")
    if found.incomplete:
        sections.append("[Some older conversations are still being indexed, and were not searched.]")
    return "\n".join(filter(None, sections if hits else [NO_MATCH, *sections]))


def _run(arguments: Json, given: ToolInput) -> ToolOutput:
    """Search, with an answer of about 1,200 tokens; more if the model asks for a higher `limit`."""
    if not (query := str(arguments.get("query") or "").strip()):
        raise Refused("`query` must hold the words to look for")
    limit = max(min(whole_number(arguments, "limit", HITS), _MOST_HITS), 1)
    when = str(arguments.get("when") or "").strip()
    questions = {label(part.ref) for part in given.history[len(given.history) - 1].typed if len(part.text) < _PASTE}

    def is_news(located: Located) -> bool:
        """The message that the model is answering has the query's words, and tells it nothing."""
        return not (located.source.present and located.passage.document.ref in questions)

    found = find(given.archive, query, limit, when, is_news)
    if when and not found.hits and find(given.archive, query, 1, wanted=is_news).hits:
        return ToolOutput("No line of that period matches, but some of other times do. Widen `when`, or leave it out.")
    room = given.limits.to_bytes(Tokens(given.free_tokens))
    nbytes = min(ANSWER_BYTES * max(limit, HITS) // HITS, room)
    return ToolOutput(answer_for(found, nbytes, given.archive.provider, given.view.tool_name("decompress"), room))


_DESCRIPTION = "Search all earlier messages and tool output. when: 3 days ago, 2026-05."
TOOL = ToolSpec("search_context", object_schema(["query"], query=TEXT, when=TEXT), 1, _run, _DESCRIPTION)
