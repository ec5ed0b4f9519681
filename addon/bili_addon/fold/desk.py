"""The desk: the checkpoint, the model's recent code and the index, which every fold writes anew.

It stands at its place in time, after the last turn in view that is older than it. Mostly that is a kept turn, or else
the opening. A summary of a turn that is still in view waits on the desk too, so that it never precedes what it covers.
"""

from dataclasses import replace
from itertools import groupby

from bili_addon.fold import index
from bili_addon.fold.actions import Verb
from bili_addon.fold.history import History, label
from bili_addon.fold.prompts import FROM_US
from bili_addon.fold.text import well_formed
from bili_addon.fold.view import Code, Holds, Section, View
from bili_addon.fold.working_set import GAP

_NOTICE = f"{FROM_US} The folded history goes on here.]"
_CHECKPOINT = "[Checkpoint{when}. Steps after it may have done what it lists as remaining.]"
_CODE = f"[Text that you gave in writes and edits, under what each call was answered. {GAP} marks lines changed since.]"


def texts(view: View) -> tuple[str, ...]:
    """What a view's desk says."""
    found = [section.text for section in view.head if section.on_desk]
    if view.code:
        found += [_CODE, *_code_texts(view.code)]
    if view.index:
        found.append(index.text(view.index))
    if view.checkpoint:
        when = f", as of {label(view.checkpoint_ref)}" if view.checkpoint_ref else ""
        found.append(f"{_CHECKPOINT.format(when=when)}\n{view.checkpoint}")
    return (well_formed("\n\n".join(found)),) if found else ()


def laid_out(history: History, view: View) -> View:
    """The view with its desk written and put in place."""
    older = view.shown(min(view.covered, len(history)))[1:]
    place = next((turn for turn in reversed(older) if history[turn].accepts_text), 0)
    if place:
        waiting = _covering(view, [history.ref_at(turn) for turn in older], history.ref_at(view.cut))
        view = replace(view, head=tuple(replace(s, on_desk=True) if s in waiting else s for s in view.head))
    view = replace(view, desk=texts(view))
    return put(replace(view, desk_turn=place)) if view.desk else view


def put(view: View) -> View:
    """The view with its desk added to the turn that it follows, unless that is the opening."""
    return view.with_notice(view.desk_turn, _notice(view)) if view.desk_turn else view


def lifted(view: View) -> View:
    """The view with its desk taken off the turn that it followed."""
    if not view.desk_turn:
        return view
    patch, desk = view.patch(view.desk_turn), _notice(view)
    patch = replace(patch, notices=tuple(notice for notice in patch.notices if notice != desk))
    return replace(view.with_patch(view.desk_turn, patch), desk_turn=0)


def _notice(view: View) -> str:
    return "\n".join([_NOTICE, *view.desk])


def _covering(view: View, refs_in_view: list[int], first_live_ref: int) -> list[Section]:
    """The summaries of turns after the cut, and the newest one if it covers a kept turn."""
    blocks = [section for section in view.head if section.holds is Holds.BLOCK]
    newest = [section for section in blocks[-1:] if any(section.first_ref <= ref for ref in refs_in_view)]
    return [section for section in blocks if section in newest or section.last_ref >= first_live_ref]


def _code_texts(code: tuple[Code, ...]) -> list[str]:
    """The pieces of each file, oldest first. Those whose calls were answered alike stand under one title."""
    in_order = sorted(code, key=lambda piece: (piece.path, piece.ref))
    found = []
    for (path, verb, result), group in groupby(in_order, key=lambda piece: (piece.path, piece.verb, piece.result)):
        first, *others = group
        call = "Edit" if verb == Verb.EDIT else "Write"
        lines = [f'[{call} {label(first.ref)} of {path}, answered "{result}"]\n{first.text}']
        found.append("\n".join(lines + [f"[{label(piece.ref)}, likewise]\n{piece.text}" for piece in others]))
    return found
