"""Making a request fit with no model call, giving up the protected zones one at a time."""

import json
from collections.abc import Callable
from dataclasses import replace

from bili_addon.fold.history import History, Kind, Part
from bili_addon.fold.limits import Limits
from bili_addon.fold.rewrite import Depth, rewrite
from bili_addon.fold.stubs import BULK_BYTES, excerpt, stub, stubbed
from bili_addon.fold.summary import PendingSummary
from bili_addon.fold.view import View

_DEEP = 0.75  # a view that only just fits would bring the next emergency at once
_SMALLEST_EXCERPT = 400


def squeeze(
    history: History,
    view: View,
    limits: Limits,
    size_of: Callable[[View], int],
    limit: int,
    draft: PendingSummary | None = None,
) -> View:
    """The gentlest view within `limit`; failing that the smallest, or `view` itself if none is smaller."""
    room = max(limit - limits.static, 0)
    last_turn = replace(limits, recent_turns=1, recent_tokens=0)
    ladder = (
        (limits, Depth(room // 4, working_set=False)),
        (
            replace(limits, recent_turns=min(2, limits.recent_turns), recent_tokens=0),
            Depth(room // 4, working_set=False),
        ),
        (last_turn, Depth(room // 8, working_set=False)),
    )
    for narrowed, depth in ladder:
        smaller = rewrite(history, view, narrowed, depth, draft)
        if size_of(smaller) <= min(limit, limits.static + room * _DEEP):
            return smaller
    smaller = _excerpted(history, smaller, limits, size_of, limit, [len(history) - 1])
    if size_of(smaller) > limit:
        smaller = rewrite(
            history, view, last_turn, Depth(0, working_set=False, retention=False, head_scale=0.25), draft
        )
        smaller = _excerpted(history, smaller, limits, size_of, limit, smaller.shown(len(history)))
    return smaller if size_of(smaller) < size_of(view) else view


def without_media(history: History, view: View, limits: Limits) -> View:
    """For a provider that refuses the body's size in bytes: all media but the newest turn's go in one batch."""
    snapshot = [turn for turn in view.shown(len(history)) if _media(history, view, turn) or _recalled_media(view, turn)]
    if not snapshot:
        return view
    for turn in [turn for turn in snapshot if turn < len(history) - 1] or snapshot:
        stubs = {part.key: stub(part, part.tool or "from the user") for part in _media(history, view, turn)}
        view = _editing(_answering(view, turn, _without_recalled_media), turn, stubs)
    return replace(view, folds=view.folds + 1, bare=len(history) if limits.binds_thinking else view.bare)


def _recalled_media(view: View, turn: int) -> bool:
    return any(answer.media for round_ in view.patch(turn).rounds for answer in round_.answers)


def _without_recalled_media(answer: Part) -> Part:
    note = "\n[Its media was removed for room.]" if answer.media else ""
    return replace(answer, text=answer.text + note, media=())


def _media(history: History, view: View, turn: int) -> list[Part]:
    return [part for part in history[turn].parts if part.media and part.key not in view.patch(turn).edits]


def _excerpted(
    history: History, view: View, limits: Limits, size_of: Callable[[View], int], limit: int, turns: list[int]
) -> View:
    """Lower a ceiling on the size of single parts until the request fits. Instructions are never cut."""
    ceiling, smaller = limits.to_bytes(max(limit - limits.static, limit // 4)), view
    while ceiling >= _SMALLEST_EXCERPT and size_of(smaller) > limit:
        ceiling //= 2
        smaller = view
        for turn in turns:
            smaller = _capped(history, smaller, turn, max(ceiling, _SMALLEST_EXCERPT))
    return smaller


def _capped(history: History, view: View, turn: int, ceiling: int) -> View:
    patch, stubs = view.patch(turn), stubbed(history[turn])
    edits: dict[str, str] = {}
    for part in history[turn].parts:
        present = patch.edits.get(part.key)
        if not part.numbered or part.stateful or (part.nbytes if present is None else len(present)) <= ceiling:
            continue
        if part.kind is Kind.CALL:
            edits[part.key] = stubs.get(part.key, json.dumps({}))
        else:
            edits[part.key] = stub(part, part.tool or "from the user") if part.media else excerpt(part, ceiling)
    return _editing(_answering(view, turn, lambda answer: _short(answer, ceiling)), turn, edits)


def _short(answer: Part, ceiling: int) -> Part:
    if answer.nbytes <= max(ceiling, BULK_BYTES):
        return answer
    return replace(answer, text=answer.text[:ceiling] + "\n[Cut for room. Call again for a smaller part.]", media=())


def _answering(view: View, turn: int, changed: Callable[[Part], Part]) -> View:
    patch = view.patch(turn)
    rounds = tuple(replace(round_, answers=tuple(map(changed, round_.answers))) for round_ in patch.rounds)
    return view.with_patch(turn, replace(patch, rounds=rounds))


def _editing(view: View, turn: int, edits: dict[str, str]) -> View:
    patch = view.patch(turn)
    return view.with_patch(turn, replace(patch, edits={**patch.edits, **edits}))
