"""Making a request fit with no model call, giving up the protected zones one at a time."""

from collections.abc import Callable
from dataclasses import replace

from bili_addon.fold import pastes, stubs
from bili_addon.fold.history import History, Kind, Part, byte_size
from bili_addon.fold.limits import Limits
from bili_addon.fold.rewrite import rewrite
from bili_addon.fold.selection import Depth
from bili_addon.fold.text import characters_in, well_formed
from bili_addon.fold.units import NO_TOKENS, Bytes, Tokens
from bili_addon.fold.view import View

_DEEP = 0.75  # a view that only just fits would bring the next emergency at once
_SMALLEST_EXCERPT = Bytes(400)


def squeeze(history: History, view: View, limits: Limits, size_of: Callable[[View], Tokens], limit: Tokens) -> View:
    """The gentlest fold that brings the request within `limit`, or failing that the deepest."""
    room = max(limit - Tokens(limits.static), NO_TOKENS)
    last_two = replace(limits, recent_turns=min(2, limits.recent_turns), recent_tokens=0)
    last_turn = replace(limits, recent_turns=1, recent_tokens=0)
    for narrowed, stubs_room in ((limits, room // 4), (last_two, room // 4), (last_turn, room // 8)):
        smaller = rewrite(history, view, narrowed, Depth(stubs_room, working_set=False))
        if size_of(smaller) <= min(limit, limits.static + room * _DEEP):
            return smaller
    smaller = _excerpted(history, smaller, limits, size_of, limit, [len(history) - 1])
    if size_of(smaller) > limit:
        smaller = rewrite(history, view, last_turn, Depth(0, working_set=False, retention=False, head_scale=0.25))
        smaller = _excerpted(history, smaller, limits, size_of, limit, smaller.shown(len(history)))
    return smaller


def without_media(history: History, view: View, limits: Limits) -> View:
    """The view without pictures and sounds, for a provider that refuses the body's size in bytes.

    All go in one batch, but for the newest turn's if there are others.
    """
    holders = [turn for turn in view.shown(len(history)) if _media(history, view, turn) or _recalled_media(view, turn)]
    if not holders:
        return view
    for turn in [turn for turn in holders if turn < len(history) - 1] or holders:
        edits = {part.key: _without_its_media(part) for part in _media(history, view, turn)}
        view = _editing(_answering(view, turn, _without_recalled_media), turn, edits)
    return replace(view, folds=view.folds + 1, bare=len(history) if limits.binds_thinking else view.bare)


def _without_its_media(part: Part) -> str:
    return stubs.stub(part, part.tool) if part.kind is Kind.RESULT else stubs.without_media(part)


def _recalled_media(view: View, turn: int) -> bool:
    return any(answer.media for round_ in view.patch(turn).rounds for answer in round_.answers)


def _without_recalled_media(answer: Part) -> Part:
    note = "\n[Its media was removed for room.]" if answer.media else ""
    return replace(answer, text=answer.text + note, media=())


def _media(history: History, view: View, turn: int) -> list[Part]:
    return [part for part in history[turn].parts if part.media and part.key not in view.patch(turn).edits]


def _excerpted(
    history: History, view: View, limits: Limits, size_of: Callable[[View], Tokens], limit: Tokens, turns: list[int]
) -> View:
    """Lower a ceiling on the size of single parts until the request fits. Instructions are never cut."""
    ceiling, smaller = limits.to_bytes(max(limit - Tokens(limits.static), limit // 4)), view
    while ceiling >= _SMALLEST_EXCERPT and size_of(smaller) > limit:
        ceiling //= 2
        smaller = view
        for turn in turns:
            smaller = _capped(history, smaller, turn, max(ceiling, _SMALLEST_EXCERPT))
    return smaller


def _capped(history: History, view: View, index: int, ceiling: Bytes) -> View:
    turn, edits = history[index], dict(view.patch(index).edits)

    def is_too_large(part: Part) -> bool:
        nbytes = byte_size(edits[part.key]) if part.key in edits else part.nbytes
        return part.numbered and not part.stateful and nbytes > ceiling

    for part in turn.parts:
        if part.kind is not Kind.CALL and is_too_large(part):
            edits[part.key] = _excerpt(part, part in turn.typed, ceiling, view.tool_name("decompress"))
    for exchange in turn.exchanges:
        if is_too_large(exchange.call) and not exchange.result.stateful:
            edits |= stubs.without_long_arguments(exchange, edits.get(exchange.result.key, exchange.result.text))
    return _editing(_answering(view, index, lambda answer: _short(answer, ceiling)), index, edits)


def _excerpt(part: Part, is_typed: bool, ceiling: Bytes, restore_tool: str) -> str:
    if part.media and (part.kind is Kind.RESULT or byte_size(part.text) <= ceiling):
        return _without_its_media(part)
    if is_typed and pastes.is_mostly_pasted(part.text):
        typed_words = well_formed(pastes.shortened(part.text, part.ref, ceiling // 2))
        if byte_size(typed_words) <= ceiling:
            return typed_words
    return stubs.excerpt(part, ceiling, restore_tool)


def _short(answer: Part, ceiling: Bytes) -> Part:
    if answer.nbytes <= max(ceiling, stubs.BULK_BYTES):
        return answer
    opening = answer.text[: characters_in(answer.text, ceiling)]
    return replace(answer, text=f"{opening}\n[Cut for room. Call again for a smaller part.]", media=())


def _answering(view: View, turn: int, changed: Callable[[Part], Part]) -> View:
    patch = view.patch(turn)
    rounds = tuple(replace(round_, answers=tuple(map(changed, round_.answers))) for round_ in patch.rounds)
    return view.with_patch(turn, replace(patch, rounds=rounds))


def _editing(view: View, turn: int, edits: dict[str, str]) -> View:
    patch = view.patch(turn)
    return view.with_patch(turn, replace(patch, edits={**patch.edits, **edits}))
