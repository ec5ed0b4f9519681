"""What each fold did, found by comparing the view before its call with the view after it."""

import sqlite3
from collections import Counter
from dataclasses import dataclass

from bili_addon.fold.history import Turn
from bili_addon.fold.policy import Step
from bili_addon.fold.view import View
from bili_addon.reports import passages
from bili_addon.reports.cache import Fold
from bili_addon.reports.passages import Passage
from bili_addon.reports.selection import NotFound
from bili_addon.store.originals import Originals
from bili_addon.store.past import Past


@dataclass(frozen=True)
class Change:
    removed: list[Passage]
    added: list[Passage]


def change(db: sqlite3.Connection, conversation: str, fold: Fold) -> Change:
    """What the fold took out of the request, and what it put in."""
    before, after = Past(db, conversation).around(fold.at)
    if not after:
        raise NotFound(f"the store failed during call {fold.call}, so what its fold removed is not known")
    earlier = before.view if before else View(after.view.pack, after.view.tools)
    count = after.meter.turns
    turns = Originals(db, after.tip).at(sorted({*earlier.shown(count), *after.view.shown(count)}))
    old, new = _request(earlier, turns, count), _request(after.view, turns, count)
    return Change(_beyond(old, new), _beyond(new, old))


def by_summary(db: sqlite3.Connection, conversation: str, folds: list[Fold]) -> dict[str, Fold]:
    """For each summary's ref, the fold that applied it. After a rewind, a ref belongs to its newest use."""
    past, first = Past(db, conversation), 1
    found: dict[str, Fold] = {}
    for fold in folds:
        following = past.next_block(fold.at)
        follows_a_rewind = following <= first and fold.step == Step.SUMMARY
        if follows_a_rewind or fold is folds[0]:  # the first may follow a hand-off, which brings summaries
            before, _ = past.around(fold.at)
            first = before.view.next_block if before else following
        found |= {f"b{number}": fold for number in range(first, following)}
        first = following
    return found


def _request(view: View, turns: dict[int, Turn], count: int) -> list[Passage]:
    return list(
        passages.rebuilt(view, {position: turns[position] for position in view.shown(count) if position in turns})
    )


def _beyond(these: list[Passage], those: list[Passage]) -> list[Passage]:
    """The passages of one list that the other lacks, in order."""
    unmatched, found = Counter(those), []
    for passage in these:
        unmatched[passage] -= 1
        if unmatched[passage] < 0:
            found.append(passage)
    return found
