"""Keeping citations true after a fold.

A citation names its source by its position among the request's documents or search results. When a fold takes one of
those away, the positions shift.
"""

from collections.abc import Iterator

from bili_addon.fold.history import Json
from bili_addon.wire.parts import blocks_of

_INDEX_KEYS = {"document": "document_index", "search_result": "search_result_index"}


def may_cite(messages: bytes) -> bool:
    """A quick test, which spares most requests the parsing."""
    return b'"cited_text"' in messages


def repoint(messages: list[Json]) -> None:
    """Point each citation at its source's place in these messages. Where that has left, only the text stays."""
    sources: dict[str, list[Json]] = {key: [] for key in _INDEX_KEYS.values()}
    for block in _blocks(messages):
        if index_key := _INDEX_KEYS.get(str(block.get("type"))):
            sources[index_key].append(block)
        elif block.get("type") == "text" and isinstance(block.get("citations"), list) and block["citations"]:
            block["citations"] = [found for each in block["citations"] if (found := _repointed(each, sources))]
            if not block["citations"]:
                del block["citations"]


def _blocks(holders: list[Json]) -> Iterator[Json]:
    """The blocks of these messages in order, with those inside results."""
    for holder in holders:
        content = holder.get("content")
        for block in [content] if isinstance(content, dict) else blocks_of(content):
            yield block
            if str(block.get("type")).endswith("_result"):
                yield from _blocks([block])


def _repointed(citation: Json, sources: dict[str, list[Json]]) -> Json | None:
    """The citation with its source's present position. None if the source is not among these."""
    key = next((key for key in sources if key in citation), None)
    if key is None:  # such as a web page's, which names no position
        return citation
    places = [place for place, source in enumerate(sources[key]) if _is_cited(source, citation)]
    if citation[key] in places:
        return citation
    return citation | {key: places[0]} if places else None


def _is_cited(source: Json, citation: Json) -> bool:
    """Whether the source is shown to be the cited one: by its text where that can be read, or else by its title."""
    if source["type"] == "search_result":
        return (source.get("source"), source.get("title")) == (citation.get("source"), citation.get("title"))
    if source.get("title") != citation.get("document_title"):
        return False
    origin = source.get("source") or {}
    if origin.get("type") == "text":
        return str(citation.get("cited_text")).strip() in origin["data"]
    return bool(source.get("title"))
