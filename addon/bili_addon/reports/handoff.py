"""A conversation written out, so that a person or another agent can go on from it."""

import json
import re
import sqlite3
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from bili_addon.fold.history import Kind
from bili_addon.reports.contents import Contents
from bili_addon.reports.data import as_data
from bili_addon.reports.passages import NOTICE, Passage
from bili_addon.reports.wording import one_line
from bili_addon.store import pins
from bili_addon.store.conversations import Conversation

_FOLDED = "the task, summaries of the earlier work, then the newest steps in full"
_FULL = "every original, in order"


def markdown(db: sqlite3.Connection, conversation: Conversation, full: bool) -> Iterator[str]:
    contents, short = Contents(db, conversation.id), conversation.short_id
    yield (
        f"# Hand-off of conversation {short}\n\n"
        f"- Project: {one_line(conversation.project) or 'unknown'}\n"
        f"- Model: {one_line(conversation.model)}\n"
        f"- Last call: {datetime.fromtimestamp(conversation.seen_at).astimezone():%Y-%m-%d %H:%M %Z}\n"
        f"- Any ref (m00042, b3) can be restored with `bili show --session {short} REF`, "
        f"and found with `bili search --session {short} WORDS`.\n\n"
    )
    if rules := _rules(db, conversation):
        yield "## Pinned rules\n\n" + "".join(map(_fenced, rules))
    if checkpoint := contents.view.checkpoint:
        yield f"## Checkpoint\n\nAs of the newest summary. The last steps below may be later.\n\n{_fenced(checkpoint)}"
    yield f"## Conversation\n\nThis is {_FULL if full else _FOLDED}.\n\n"
    for passage in _passages(contents, full):
        yield f"### {f'{passage.kind} {passage.ref}'.strip()}\n\n{_fenced(_text(passage))}"


def json_lines(db: sqlite3.Connection, conversation: Conversation, full: bool) -> Iterator[str]:
    contents = Contents(db, conversation.id)
    heading = {"kind": "conversation", "rules": _rules(db, conversation), "checkpoint": contents.view.checkpoint}
    yield json.dumps(heading | as_data(conversation)) + "\n"
    for passage in _passages(contents, full):
        yield json.dumps({"kind": passage.kind, "ref": passage.ref, "text": _text(passage)}) + "\n"


def _passages(contents: Contents, full: bool) -> Iterator[Passage]:
    if full:
        yield from contents.everything()
    else:
        yield from (each for each in contents.seen() if each.kind not in (Kind.THINKING, Kind.REMINDER, NOTICE))
    if contents.last_answer:
        yield Passage(Kind.PROSE.value, "", contents.last_answer)


def _text(passage: Passage) -> str:
    """The passage's text, with a line that names each image or document."""
    return passage.text + "".join(f"\n({media.mime})" for media in passage.media)


def _rules(db: sqlite3.Connection, conversation: Conversation) -> list[str]:
    return [pin.text for pin in pins.holding_in(db, Path(conversation.project) if conversation.project else None)]


def _fenced(text: str) -> str:
    """A fence longer than any inside, so that no text can pose as a part of the hand-off."""
    fence = "`" * (max(map(len, re.findall("```+", text)), default=2) + 1)
    return f"{fence}\n{text}\n{fence}\n\n"
