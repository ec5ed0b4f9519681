"""The endpoints that give a conversation's text: the request, summaries, folds, tasks, search and originals."""

import sqlite3
from dataclasses import replace
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

from bili_addon.fold.restore import restore
from bili_addon.fold.search import Hit, find
from bili_addon.reports import cache, folds, opening, sent
from bili_addon.reports.contents import Contents
from bili_addon.reports.data import as_data
from bili_addon.reports.passages import Passage
from bili_addon.reports.selection import NotFound
from bili_addon.reports.wording import counted
from bili_addon.store import pins
from bili_addon.store.conversations import Conversation
from bili_addon.store.library import Library
from bili_addon.web import figures
from bili_addon.web.query import Query

_HITS, _MOST_HITS = 50, 1000
_LEAD_IN = 24  # characters before a match, which tell it from others in its line
_PAGE_LENGTH = 30_000  # characters
_REMOVED_A_PAGE, _OPENING_LENGTH = 300, 200


def view(db: sqlite3.Connection, conversation: Conversation, _: Query) -> Any:
    """The newest request that the provider answered, and the number of its call."""
    request = sent.load(db, conversation.id)
    if not request or request.at < conversation.seen_at:
        request = sent.SentRequest(conversation.seen_at, Contents(db, conversation.id).seen(), [], exact=False)
    select = "SELECT count(*) FROM calls WHERE conversation = ? AND kind = 'turn' AND at <= ?"
    return as_data(request) | {"call": db.execute(select, (conversation.id, request.at)).fetchone()[0]}


def blocks(db: sqlite3.Connection, conversation: Conversation, _: Query) -> Any:
    """Every summary, with the fold that applied it, and the checkpoint."""
    contents, applied = Contents(db, conversation.id), _applied(db, conversation)
    summaries = [as_data(each) | {"fold": applied.get(each.ref)} for each in contents.summaries()]
    return {"summaries": summaries, "checkpoint": contents.view.checkpoint}


def tasks(db: sqlite3.Connection, conversation: Conversation, _: Query) -> Any:
    """The log of finished tasks, the rules in force, and the checkpoint."""
    contents = Contents(db, conversation.id)
    return {
        "tasks": contents.tasks(),
        "rules": contents.rules(),
        "pins": pins.holding_in(db, Path(conversation.project) if conversation.project else None),
        "checkpoint": contents.view.checkpoint,
    }


def fold(db: sqlite3.Connection, conversation: Conversation, query: Query) -> Any:
    """What the fold at a call put in, and a page of what it removed, each passage by its opening words."""
    call, first = query.number("call"), query.number("from")
    found = next((each for each in cache.report(db, conversation.id).folds if each.call == call), None)
    if not found:
        raise NotFound(f"nothing was folded at call {call}")
    change = folds.change(db, conversation.id, found)
    removed = sorted(change.removed, key=lambda passage: passage.by_bili)  # the conversation's own text first
    return {
        "fold": figures.of_fold(found),
        "added": change.added,
        "removed": [_opening_words(passage) for passage in removed[first : first + _REMOVED_A_PAGE]],
        "removedCount": len(removed),
        "pageSize": _REMOVED_A_PAGE,
    }


def search(db: sqlite3.Connection, conversation: Conversation, query: Query) -> Any:
    """The best matches in one conversation."""
    return _found(Library.of_conversation(db, conversation.id), query)


def search_project(db: sqlite3.Connection, query: Query) -> Any:
    """The best matches in all of a project's conversations."""
    return _found(Library.of_project(db, Path(query.text("project"))), query)


def original(db: sqlite3.Connection, conversation: Conversation, query: Query) -> Any:
    """What a ref stands for. With `decoded`, a result that is wrapped in JSON is given as search reads it."""
    contents = Contents(db, conversation.id)
    opened = opening.open_ref(contents, query.text("ref"), query.number("from"), decoded="decoded" in query)
    applied = _applied(db, conversation).get(opened.block.ref) if opened.block else None
    return as_data(opened) | {"fold": applied}


def show(db: sqlite3.Connection, conversation: Conversation, query: Query) -> Any:
    """A page of an original, as the model would be given it."""
    originals = Contents(db, conversation.id).with_answer
    return restore(originals, query.text("ref"), length=_PAGE_LENGTH, page=query.number("page", 1))


def _found(library: Library, query: Query) -> Any:
    """The hits, with words for their number. Search takes few lines of a passage, so they are never said to be all."""
    limit = min(max(query.number("limit", _HITS), 1), _MOST_HITS)
    found = find(library, query.text("q"), limit, query.text("when"))
    count = f"the best {counted(len(found.hits), 'line')} of {counted(found.total, 'matching passage')}"
    if found.more:
        count += "; more lines match"
    if found.incomplete:
        count += "; some conversations could not be indexed, and were not searched"
    return {"hits": [*map(_marked, found.hits)], "count": count, "more": found.more and limit < _MOST_HITS}


def _marked(hit: Hit) -> dict[str, Any]:
    """A hit with its marks as texts, since JavaScript counts characters in another way.

    Every second of its `pieces` is a matched word. `match` runs from the first of those to the last.
    """
    bounds = [0, *(bound for mark in hit.marks for bound in mark), len(hit.text)]
    pieces = [hit.text[start:end] for start, end in pairwise(accumulate(bounds, max))]
    lead_in = pieces[0][-_LEAD_IN:].lstrip("…") if hit.marks else ""
    return {**as_data(hit), "pieces": pieces, "match": "".join(pieces[1:-1]), "lead": lead_in}


def _applied(db: sqlite3.Connection, conversation: Conversation) -> dict[str, Any]:
    """The call and time of the fold that applied each summary."""
    by_summary = folds.by_summary(db, conversation.id, cache.report(db, conversation.id).folds)
    return {ref: {"call": fold.call, "at": fold.at} for ref, fold in by_summary.items()}


def _opening_words(passage: Passage) -> Passage:
    """A passage that has an original is cut short, since its ref leads to the rest."""
    if not passage.ref or len(passage.text) <= _OPENING_LENGTH:
        return passage
    return replace(passage, text=f"{passage.text[:_OPENING_LENGTH]}…")
