"""Which old file contents stay in view: those whose chance of being quoted by an edit is worth their rent."""

from dataclasses import dataclass

from bili_addon.fold.actions import Verb, same_file
from bili_addon.fold.history import Exchange, History, Part
from bili_addon.fold.terms import Terms
from bili_addon.fold.view import View

# The chance that an edit quotes it before the next fold, for a file that was touched just now.
_CHANCE = {Verb.READ: 0.3, Verb.WRITE: 0.5, Verb.EDIT: 0.3}
_CHANCE_WHILE_EDITED = 0.6
_HALF_LIFE = 20  # calls since the file was last touched
_WORTH = 6000  # tokens that we would keep to avoid one certain re-read
_TURN_OVERHEAD = 120
_SHARE = 0.25  # of the room
_LONGEST_LOOK_BACK = 200


@dataclass
class _Holding:
    """File contents in view."""

    turn: int
    part: Part
    text: str
    exchange: Exchange
    path: str
    edited: bool = False
    dead: bool = False


def choose(history: History, view: View, before: int, terms: Terms) -> dict[int, frozenset[int]]:
    """The refs to keep whole, by turn, among the turns older than `before`."""
    holdings, touched = _survey(history, view)
    ranked = []
    for holding in holdings:
        if holding.turn < before and holding.path and not holding.dead:
            verb = holding.exchange.action.verb
            chance = _CHANCE_WHILE_EDITED if holding.edited and verb is not Verb.EDIT else _CHANCE.get(verb, 0)
            idle = len(history) - touched[_name(holding.path)]
            size = terms.tokens(len(holding.text)) + _TURN_OVERHEAD
            ranked.append((chance * _WORTH / (1 + idle / _HALF_LIFE) / size, size, holding))
    chosen: dict[int, frozenset[int]] = {}
    left = terms.room * _SHARE
    for worth, size, holding in sorted(ranked, key=lambda row: -row[0]):
        if worth >= 1 and size <= left:
            left -= size
            chosen[holding.turn] = chosen.get(holding.turn, frozenset()) | {holding.part.ref}
    return chosen


def replaced(history: History, view: View) -> set[int]:
    """Refs of file contents that a later read or write has made stale."""
    return {holding.part.ref for holding in _survey(history, view)[0] if holding.dead}


def _survey(history: History, view: View) -> tuple[list[_Holding], dict[str, int]]:
    holdings: list[_Holding] = []
    touched: dict[str, int] = {}
    for index in view.shown(len(history))[1:][-_LONGEST_LOOK_BACK:]:
        edits = view.treatment(index).edits
        for exchange in history[index].exchanges:
            action = exchange.action
            if action.path:
                touched[_name(action.path)] = index
                _update(holdings, exchange)
            if exchange.result.failed:
                continue
            if action.written and (
                exchange.call.key not in edits or len(edits[exchange.call.key]) > len(action.written)
            ):
                holdings.append(_Holding(index, exchange.call, action.written, exchange, action.path))
            elif action.verb in (Verb.READ, Verb.RUN) and exchange.result.key not in edits:
                holdings.append(_Holding(index, exchange.result, exchange.result.text, exchange, action.path))
    return holdings, touched


def _update(holdings: list[_Holding], later: Exchange) -> None:
    action = later.action
    if later.result.failed:
        return
    quote = max(map(str.strip, action.quoted.split("\n")), key=len)
    for holding in holdings:
        earlier = holding.exchange.action
        if not holding.path and len(quote) >= 20 and quote in holding.text:
            holding.path = action.path  # a command's output turns out to be a view of this file
        if not same_file(holding.path, action.path):
            continue
        if action.verb is Verb.EDIT:
            holding.edited = True
            holding.dead |= earlier.verb is Verb.EDIT and holding.text.strip() in action.quoted
        elif action.verb is Verb.WRITE or action.lines in ("", earlier.lines):
            # A client may answer a repeated read with a line saying that nothing has changed.
            holding.dead |= action.verb is Verb.WRITE or 2 * len(later.result.text) >= len(holding.text)


def _name(path: str) -> str:
    return path.rpartition("/")[2]
