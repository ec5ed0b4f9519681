"""What a conversation holds: its originals, its summaries and the view that the model has of them."""

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass

from bili_addon.fold.history import label, span
from bili_addon.fold.view import LOG_TIER, Block, Task
from bili_addon.reports import passages
from bili_addon.reports.passages import Passage
from bili_addon.reports.selection import NotFound
from bili_addon.store import answers, rules, states
from bili_addon.store.originals import Originals


@dataclass(frozen=True)
class Summary:
    """A summary, or an entry of the task log."""

    ref: str
    tier: int
    span: str
    text: str
    sources: list[str]
    in_view: bool
    task: Task | None


@dataclass(frozen=True)
class StatedRule:
    text: str
    ref: str  # of the message that holds it
    date: str


class Contents:
    """A conversation as of its newest call. Raises `NotFound`."""

    def __init__(self, db: sqlite3.Connection, conversation: str) -> None:
        if not (state := states.latest(db, conversation)):
            raise NotFound("nothing of this conversation is stored")
        self._db = db
        self.view = state.view
        self.originals = Originals(db, state.tip)
        self.with_answer = Originals(db, state.tip, answered=True)  # the last answer has the ref that it will get
        self.last_answer = answers.load(db, conversation, state.tip)
        self._turns = state.meter.turns

    def summaries(self) -> list[Summary]:
        """All that were ever applied, oldest first."""
        return [self.described(block) for block in self.originals.blocks() if block.tier != LOG_TIER]

    def tasks(self) -> list[Summary]:
        """The log of finished tasks, oldest first, with those that have left the model's view."""
        return [self.described(block) for block in self.originals.blocks() if block.task]

    def rules(self) -> list[StatedRule]:
        """The lasting rules that the user stated in the conversation, and has not ended."""
        ended = rules.ended(self._db, self.view.standing)
        return [StatedRule(rule.text, label(rule.ref), rule.date) for rule in self.view.standing if rule not in ended]

    def described(self, block: Block) -> Summary:
        """A block with its refs spelled out."""
        in_view = any(section.block == block.number for section in self.view.head)
        in_view |= any(entry.number == block.number for entry in self.view.log)
        refs, sources = span(block.first_ref, block.last_ref), [f"b{source}" for source in block.sources]
        return Summary(f"b{block.number}", block.tier, refs, block.summary, sources, in_view, block.task)

    def seen(self) -> list[Passage]:
        """The folded conversation, with what the model recalled for its newest reply."""
        turns = self.originals.at(self.view.shown(self._turns))
        return [*passages.rebuilt(self.view, turns), *passages.hidden_rounds(self.view.patch(self._turns))]

    def everything(self) -> Iterator[Passage]:
        """Every original, in order."""
        return (passages.original(part, turn) for turn in self.originals.turns() for part in turn.parts)
