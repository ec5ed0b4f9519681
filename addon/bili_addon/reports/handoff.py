"""A conversation written out, so that a person or another agent can go on from it."""

import json
import re
import sqlite3
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from bili_addon.fold.history import Kind
from bili_addon.reports import opening, passages
from bili_addon.reports.contents import Contents, Summary
from bili_addon.reports.data import as_data
from bili_addon.reports.passages import Passage
from bili_addon.reports.wording import one_line
from bili_addon.store import pins
from bili_addon.store.conversations import Conversation

# Of no use to a reader, or given in sections of their own.
_LEFT_OUT = (Kind.THINKING, Kind.REMINDER, passages.NOTICE, passages.CHECKPOINT, passages.RULES, passages.TASK_LOG)


class Export:
    """With `full`, every original. With `entry`, only the finished task, summary or range that this ref names.

    Raises `NotFound`.
    """

    def __init__(self, db: sqlite3.Connection, conversation: Conversation, full: bool, entry: str | None) -> None:
        self._conversation, self._full = conversation, full
        self._contents = Contents(db, conversation.id)
        self._entry = None if entry is None else opening.resolved(self._contents, entry)
        project = Path(conversation.project) if conversation.project else None
        self._pins = [pin.text for pin in pins.holding_in(db, project)]

    def markdown(self) -> Iterator[str]:
        """The export in pieces of Markdown. All of the conversation's text stands in fences."""
        conversation, short = self._conversation, self._conversation.short_id
        yield (
            f"# Hand-off of conversation {short}\n\n"
            f"- Project: {one_line(conversation.project) or 'unknown'}\n"
            f"- Model: {one_line(conversation.model)}\n"
            f"- Last call: {datetime.fromtimestamp(conversation.seen_at).astimezone():%Y-%m-%d %H:%M %Z}\n"
            f"- Any ref (m00042, b3) can be restored with `bili show --session {short} REF`, "
            f"and found with `bili search --session {short} WORDS`.\n\n"
        )
        if self._pins:
            yield "## Pinned rules\n\n" + "".join(map(_fenced, self._pins))
        if rules := self._contents.rules():
            yield "## Rules stated in the conversation\n\n"
            yield from (f"### {f'{rule.ref} {rule.date}'.strip()}\n\n{_fenced(rule.text)}" for rule in rules)
        if not self._entry:
            yield from self._progress()
        yield f"## Conversation\n\nThis is {self._extent()}.\n\n"
        for passage in self._passages():
            yield f"### {f'{passage.kind} {passage.ref}'.strip()}\n\n{_fenced(_text(passage))}"

    def json_lines(self) -> Iterator[str]:
        """The export as one JSON object a line: a heading, and then each passage."""
        contents, stated = self._contents, self._contents.rules()
        heading = {
            "kind": "conversation",
            "rules": [*self._pins, *(rule.text for rule in stated)],
            "statedRules": as_data(stated),
            "tasks": [{"ref": each.ref, "span": each.span, **as_data(each.task)} for each in contents.tasks()],
            "checkpoint": contents.view.checkpoint,
        }
        yield json.dumps(heading | as_data(self._conversation)) + "\n"
        for passage in self._passages():
            yield json.dumps({"kind": passage.kind, "ref": passage.ref, "text": _text(passage)}) + "\n"

    def _progress(self) -> Iterator[str]:
        """The whole log of finished tasks, and the checkpoint of the one in hand."""
        if log := self._contents.tasks():
            command = f"bili export {self._conversation.short_id} --entry REF"
            yield f"## Finished tasks\n\nOldest first. `{command}` opens one.\n\n"
            yield from (f"### task {each.ref}\n\n{_fenced(each.text)}" for each in log)
        if checkpoint := self._contents.view.checkpoint:
            yield "## Checkpoint\n\nAs of the newest summary. The last steps below may be later.\n\n"
            yield _fenced(checkpoint)

    def _extent(self) -> str:
        if self._entry:
            return "one part of it, and work may have gone on since"
        if self._full:
            return "every original, in order"
        return "the task, summaries of the earlier work, then the newest steps in full"

    def _passages(self) -> Iterator[Passage]:
        if self._entry:
            yield from self._of_entry(*self._entry)
            return
        found = self._contents.everything() if self._full else self._contents.seen()
        wanted = (each for each in found if self._full or each.kind not in _LEFT_OUT)
        yield from (each for each in wanted if _text(each) or each.kind == Kind.RESULT)
        if self._contents.last_answer:
            yield Passage(Kind.PROSE.value, "", self._contents.last_answer)

    def _of_entry(self, block: Summary | None, first: int, last: int) -> Iterator[Passage]:
        """The entry and the summaries that it replaced, with the user's messages; or with every original."""
        sources = opening.sources(self._contents, block)
        for each in filter(None, (block, *sources)):
            yield Passage("summary" if each.tier else "task", each.ref, each.text)
        for _, passage in opening.originals(self._contents, first, last):
            if self._full or passage.kind == Kind.SAID or not (sources or passage.kind in _LEFT_OUT):
                yield passage


def _text(passage: Passage) -> str:
    """The passage's text, with a line that names each image or document."""
    return passage.text + "".join(f"\n({media.mime})" for media in passage.media)


def _fenced(text: str) -> str:
    """The text in a fence longer than any inside, so that no text can pose as a part of the hand-off."""
    fence = "`" * (max(map(len, re.findall("```+", text)), default=2) + 1)
    return f"{fence}\n{text}\n{fence}\n\n"
