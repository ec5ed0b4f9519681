"""What a fold must leave alone, short of an emergency."""

import re
from fnmatch import fnmatchcase

from bili_addon.fold.actions import Verb
from bili_addon.fold.history import Exchange, History, Turn
from bili_addon.fold.stubs import BULK_WEIGHT
from bili_addon.fold.terms import Terms
from bili_addon.fold.view import View
from bili_addon.fold.wrappers import interjection

_STANDING_SHARE = 0.25  # of the room, for skills and for instructions that came on the way
_FIGURE = re.compile(r"\d[\d,.-]{2,}")  # a countdown or a date is the same instruction each time


def recent_start(history: History, view: View, terms: Terms, ahead: int = 0) -> int:
    """The oldest of the newest turns, which stay verbatim. `ahead` looks that many calls into the future."""
    start, left = len(history), terms.weight(min(terms.recent_tokens, terms.room // 3))
    left -= ahead * left // (2 * max(terms.recent_turns, 1))
    while start > view.cut:
        left -= view.turn_weight(history, start - 1)
        if left < 0 and len(history) - start + ahead >= max(terms.recent_turns, 1):
            break
        start -= 1
    return start


def standing(history: History, shown: list[int], terms: Terms, optional: bool = True) -> dict[int, frozenset[int]]:
    """Turns that stay whatever their age, each with the refs in it that stay whole."""
    found: dict[int, frozenset[int]] = {}
    seen: set[object] = set()
    left = terms.weight(terms.room * _STANDING_SHARE)
    for index in reversed(shown[1:]):
        turn = history[index]
        refs: set[int] = set()
        for series, members, weight in _series(turn, terms) if optional else ():
            if series not in seen and weight <= left:
                left -= weight
                refs |= members
            seen.add(series)
        if refs or turn.stateful:
            found[index] = frozenset(refs)
    return found


def _series(turn: Turn, terms: Terms) -> list[tuple[object, set[int], int]]:
    """Things of which the newest stays: what names the series, the refs, and the weight that counts to the share."""
    found: list[tuple[object, set[int], int]] = [
        (_FIGURE.sub("", part.text) or part.tool, {0}, part.weight + _stubbed_weight(turn)) for part in turn.rules
    ]
    for exchange in turn.exchanges:
        call, result, verb = exchange.call, exchange.result, exchange.action.verb
        if said := interjection(result.text):
            found.append((result.ref, {0}, len(said) + _stubbed_weight(turn)))
        if terms.protected_tools and _matches(exchange, terms.protected_tools):
            found.append((call.ref, {call.ref, result.ref}, 0))
        elif terms.protected_latest_tools and _matches(exchange, terms.protected_latest_tools):
            found.append((call.tool, {call.ref, result.ref}, 0))
        elif verb is Verb.PLAN:  # often in both the call and its result; one copy is enough
            found.append((call.tool, {call.ref if 2 * call.weight > result.weight else result.ref}, 0))
        elif verb is Verb.SKILL:  # some clients put the skill's text beside the result
            found.append(((verb, exchange.action.subject), {part.ref for part in turn.parts}, turn.weight))
    return found


def _stubbed_weight(turn: Turn) -> int:
    """Roughly what it costs to keep a turn for the sake of one part."""
    return sum(min(part.weight, BULK_WEIGHT) for part in turn.parts if part.numbered)


def _matches(exchange: Exchange, patterns: tuple[str, ...]) -> bool:
    tool = exchange.call.tool.lower()
    names = (tool, f"{tool}/{exchange.action.subject.lower()}") if exchange.action.verb is Verb.SKILL else (tool,)
    return any(fnmatchcase(name, pattern.lower()) for pattern in patterns for name in names)
