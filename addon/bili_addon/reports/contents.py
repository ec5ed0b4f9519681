"""What a conversation holds: its originals, its summaries and the view that the model has of them."""

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass

from bili_addon.fold.history import label, span
from bili_addon.reports.selection import NotFound
from bili_addon.store import answers, states
from bili_addon.store.originals import Originals


@dataclass(frozen=True)
class Passage:
    kind: str
    ref: str  # empty for what bili added
    text: str


@dataclass(frozen=True)
class Summary:
    ref: str
    tier: int
    span: str
    text: str
    sources: list[str]
    in_view: bool


class Contents:
    """A conversation as of its newest call."""

    def __init__(self, db: sqlite3.Connection, conversation: str) -> None:
        if not (state := states.latest(db, conversation)):
            raise NotFound("nothing of this conversation is stored")
        self.view = state.view
        self.originals = Originals(db, state.tip)
        self.last_answer = answers.load(db, conversation, state.tip)
        self._turns = state.meter.turns

    def summaries(self) -> list[Summary]:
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
        """The newest request as the model read it, but for the system prompt and tools, which are never stored."""
        turns = self.originals.at(self.view.shown(self._turns))
        passages = self.view.passages(turns)
        return [Passage(str(kind), label(ref) if ref else "", text) for kind, ref, text in passages if text]

    def everything(self) -> Iterator[Passage]:
        for turn in self.originals.turns():
            for part in turn.parts:
                if text := part.content + "".join(f"\n({media.mime})" for media in part.media):
                    yield Passage(part.kind.value, label(part.ref), text)
