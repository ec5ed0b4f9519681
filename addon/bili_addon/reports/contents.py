"""What a conversation holds: its originals, its summaries and the view that the model has of them."""

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass

from bili_addon.fold.history import span
from bili_addon.reports import passages
from bili_addon.reports.passages import Passage
from bili_addon.reports.selection import NotFound
from bili_addon.store import answers, states
from bili_addon.store.originals import Originals


@dataclass(frozen=True)
class Summary:
    ref: str
    tier: int
    span: str
    text: str
    sources: list[str]
    in_view: bool


class Contents:
    """A conversation as of its newest call. Raises `NotFound`."""

    def __init__(self, db: sqlite3.Connection, conversation: str) -> None:
        if not (state := states.latest(db, conversation)):
            raise NotFound("nothing of this conversation is stored")
        self.view = state.view
        self.originals = Originals(db, state.tip)
        self.last_answer = answers.load(db, conversation, state.tip)
        self._turns = state.meter.turns

    def summaries(self) -> list[Summary]:
        """All that were ever applied, oldest first."""
        shown = {section.block for section in self.view.head}
        return [
            Summary(
                f"b{block.number}",
                block.tier,
                span(block.first_ref, block.last_ref),
                block.summary,
                [f"b{source}" for source in block.sources],
                block.number in shown,
            )
            for block in self.originals.blocks()
        ]

    def seen(self) -> list[Passage]:
        """The folded conversation, with what the model recalled for its newest reply."""
        turns = self.originals.at(self.view.shown(self._turns))
        return [*passages.rebuilt(self.view, turns), *passages.hidden_rounds(self.view.patch(self._turns))]

    def everything(self) -> Iterator[Passage]:
        """Every original, in order."""
        return (passages.original(part, turn) for turn in self.originals.turns() for part in turn.parts)
