"""What a fold keeps of the turns that it removes. The gate's estimate and the fold itself both ask here."""

from dataclasses import dataclass

from bili_addon.fold import retention, words, working_set
from bili_addon.fold.history import History
from bili_addon.fold.limits import Limits
from bili_addon.fold.retention import Spared
from bili_addon.fold.sections import total_bytes
from bili_addon.fold.units import Bytes, total
from bili_addon.fold.view import Section, View
from bili_addon.fold.working_set import FileSnapshot


@dataclass(frozen=True)
class Depth:
    """How much a fold gives up."""

    stubs_room: int | None = None  # tokens for stubbed turns that no summary covers; unset, they stay whole
    working_set: bool = True
    retention: bool = True
    head_scale: float = 1


@dataclass(frozen=True)
class Selection:
    lasting: Spared  # turns that hold something still in force
    files: list[FileSnapshot]
    stale: set[int]  # refs of file contents that have been replaced
    words: list[Section]

    def spared(self, with_code: bool) -> Spared:
        """The turns that stay, with the refs in them that stay whole. Code moves to the desk if its turn leaves."""
        spared = dict(self.lasting)
        for snapshot in self.files:
            if snapshot.turn and (with_code or not snapshot.written):
                spared[snapshot.turn] = spared.get(snapshot.turn, frozenset()) | {snapshot.ref}
        return spared

    def nbytes(self, history: History, limits: Limits) -> Bytes:
        """The size of all that is kept."""
        turns = total(retention.nbytes(history[turn], refs) for turn, refs in self.spared(with_code=False).items())
        code = total(snapshot.nbytes for snapshot in self.files if snapshot.written)
        return turns + code + total_bytes(words.bounded(tuple(self.words), limits, 1, holds_newest=True))


def select(history: History, view: View, limits: Limits, before: int, depth: Depth) -> Selection:
    """What stays if the turns older than `before` leave."""
    lasting = retention.turns(history, view.shown(len(history)), limits, depth.retention, view.task_ref)
    files = working_set.survey(history, view, before, limits)
    leaving = (history[turn] for turn in range(view.cut, before))
    said = words.sections(leaving, view.folds + 1, view.task_ref, messages_from(history, before))
    return Selection(lasting, files.staying if depth.working_set else [], files.replaced, said)


def messages_from(history: History, start: int) -> int:
    """How many turns from this one on bring a message of the user's."""
    return sum(any(map(words.is_certain, history[turn].utterances)) for turn in range(start, len(history)))
