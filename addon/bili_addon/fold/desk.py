"""The desk: the checkpoint, the model's recent code and the index, which every fold writes anew.

It stands at its place in time, after the last turn in view that is older than it. So does whatever a fold adds to the
head, if a turn that it is newer than stays in view: until the next fold, it waits behind that turn. Only a turn that is
kept for longer, such as a plan or a skill, comes after newer text, and it then says how old it is.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from bili_addon.fold import index
from bili_addon.fold.actions import Verb, file_name
from bili_addon.fold.history import History, label, span
from bili_addon.fold.prompts import FOLDED_HISTORY
from bili_addon.fold.text import well_formed
from bili_addon.fold.view import Section, View
from bili_addon.fold.working_set import GAP

_OLD_STEP = "[The step above is an old one, {refs}. It is kept because it is still in force or of use.]"
_CHECKPOINT = "[Checkpoint{when}. Steps after it may have done what it lists as remaining.]"
_CODE = (
    f"[Text of your writes and edits, under what each was answered. {GAP} stands for lines that may have changed. "
    "It is as old as its ref: changes by the user, and any that a summary tells of, do not show here.]"
)


def texts(view: View, waiting: Sequence[Section] = ()) -> tuple[str, ...]:
    """What a view's desk says, after these sections of the head."""
    found = [section.text for section in waiting]
    if view.code:
        found += [_CODE, *_code_texts(view)]
    if view.index:
        found.append(index.text(view.index))
    if view.checkpoint:
        when = f", as of {label(view.checkpoint_ref)}" if view.checkpoint_ref else ""
        found.append(f"{_CHECKPOINT.format(when=when)}\n{view.checkpoint}")
    return (well_formed("\n\n".join(found)),) if found else ()


def laid_out(history: History, view: View, earlier_cut: int) -> View:
    """The view with its desk written and put in place. The turns from `earlier_cut` on were live until now."""
    older = [turn for turn in view.shown(min(view.covered, len(history)))[1:] if history[turn].accepts_text]
    lately_live = [turn for turn in older if turn >= earlier_cut]
    starts = [history.ref_at(turn) for turn in lately_live]
    waiting: dict[int, list[Section]] = {}
    for section in view.head:
        if newer_than := bisect_right(starts, section.last_ref):
            waiting.setdefault(lately_live[newer_than - 1], []).append(section)
    head = tuple(replace(s, on_desk=bisect_right(starts, s.last_ref) > 0) for s in view.head)
    place = older[-1] if older else 0
    view = replace(view, head=head, desk=texts(view, waiting.pop(place, [])))
    for turn in older:
        if turn < earlier_cut and turn in view.kept:
            refs = span(history.ref_at(turn), history.ref_at(turn + 1) - 1)
            view = view.with_notice(turn, _OLD_STEP.format(refs=refs))
        elif turn in waiting:
            view = view.with_notice(turn, "\n\n".join([FOLDED_HISTORY, *(section.text for section in waiting[turn])]))
    if not (place and view.desk):
        return view
    return replace(view.with_notice(place, "\n".join([FOLDED_HISTORY, *view.desk])), desk_turn=place)


def lifted(view: View) -> View:
    """The view without the parts of the folded history that follow its turns."""
    patches = {
        turn: replace(patch, notices=tuple(notice for notice in patch.notices if not notice.startswith(FOLDED_HISTORY)))
        for turn, patch in view.patches.items()
    }
    return replace(view, patches=patches, desk_turn=0)


def _code_texts(view: View) -> list[str]:
    """The pieces of each file, oldest first. Those whose calls were answered alike stand under one title."""
    in_order = sorted(view.code, key=lambda piece: (piece.path, piece.ref))
    found = []
    for (path, verb, result), group in groupby(in_order, key=lambda piece: (piece.path, piece.verb, piece.result)):
        first, *others = group
        call = "Edit" if verb == Verb.EDIT else "Write"
        lines = [f'[{call} {label(first.ref)} of {_short_path(path, view)}, answered "{result}"]\n{first.text}']
        found.append("\n".join(lines + [f"[{label(piece.ref)}, likewise]\n{piece.text}" for piece in others]))
    return found


def _short_path(path: str, view: View) -> str:
    """The file's name alone, if the index below gives its path and no other file has that name."""
    name, listed = file_name(path), {entry.subject for entry in view.index}
    namesakes = {each for each in listed.union(piece.path for piece in view.code) if file_name(each) == name}
    return name if path in listed and namesakes == {path} else path
