"""Turns that stay whatever their age: they hold something that is still in force, or that the provider needs."""

import re
from collections.abc import Hashable, Iterator
from enum import IntEnum, auto
from fnmatch import fnmatchcase
from typing import NamedTuple

from bili_addon.fold.actions import Verb, file_name
from bili_addon.fold.history import Exchange, History, Kind, Part, Turn
from bili_addon.fold.limits import Limits
from bili_addon.fold.stubs import BULK_BYTES

type Spared = dict[int, frozenset[int]]  # turns, each with the refs in it that stay whole

_SHARE = 0.25  # of the room
_FIGURE = re.compile(r"\d[\d,.-]{2,}")  # a countdown or a date is the same instruction each time


class _Rank(IntEnum):
    ALWAYS = auto()  # outside the share
    FIRST = auto()
    IF_ROOM = auto()


class _Claim(NamedTuple):
    rank: _Rank
    series: Hashable  # of each, only the newest stays
    refs: frozenset[int] = frozenset()


def turns(history: History, shown: list[int], limits: Limits, optional: bool = True) -> Spared:
    newest: dict[Hashable, tuple[int, _Claim]] = {}
    for index in reversed(shown[1:]) if optional else ():
        for claim in _remembered_claims(history[index], limits):
            newest.setdefault(claim.series, (index, claim))
    found: Spared = dict.fromkeys(_needed_by_provider(history, shown[1:]), frozenset())
    left = limits.to_bytes(limits.room * _SHARE)
    for index, claim in sorted(newest.values(), key=lambda pair: pair[1].rank):
        refs = found.get(index, frozenset()) | claim.refs
        paid = nbytes(history[index], found[index]) if index in found else 0
        cost = 0 if claim.rank is _Rank.ALWAYS else nbytes(history[index], refs) - paid
        if cost <= left:
            left, found[index] = left - cost, refs
    return found


def nbytes(turn: Turn, refs: frozenset[int]) -> int:
    """Roughly what is left of a turn once all but these refs have become stubs."""
    return sum(part.nbytes if part.ref in refs else _least_bytes(turn, part) for part in turn.parts)


def _least_bytes(turn: Turn, part: Part) -> int:
    lasting = part.kind is Kind.REMINDER and turn.dialect.topic_of(part.text)
    if lasting or part.stateful or part.kind in (Kind.PROSE, Kind.RULE, Kind.OPAQUE):
        return part.nbytes
    return min(part.nbytes, BULK_BYTES) + len(turn.dialect.appendix(part.text) if part.kind is Kind.RESULT else "")


def callers(history: History, shown: list[int], staying: list[int]) -> set[int]:
    """Those of the turns in view that must stay with these, because a result came later than its call."""
    needed = set(staying)
    for index, caller in reversed(_late(history, shown)):
        if index in needed:
            needed.add(caller)
    return needed.difference(staying)


def _needed_by_provider(history: History, shown: list[int]) -> list[int]:
    """A call that got no result in its own turn needs the one that came later."""
    late = [index for index, caller in _late(history, shown) if history[caller].stateful]
    return [index for index in shown if history[index].stateful] + late


def _late(history: History, shown: list[int]) -> list[tuple[int, int]]:
    """Each turn with a late result, and the turn that made the call."""
    if not any(history[index].late_results for index in shown):
        return []
    made: dict[str, int] = {}
    pairs = []
    for index in shown:
        pairs += [(index, made[part.call_id]) for part in history[index].late_results if part.call_id in made]
        made |= {call.call_id: index for call in history[index].of(Kind.CALL)}
    return pairs


def _remembered_claims(turn: Turn, limits: Limits) -> list[_Claim]:
    key = (_Claim, limits.protected_tools, limits.protected_latest_tools)
    if key not in turn.memo:
        turn.memo[key] = list(_claims(turn, limits))
    claims: list[_Claim] = turn.memo[key]
    return claims


def _claims(turn: Turn, limits: Limits) -> Iterator[_Claim]:
    for part in turn.parts:
        if part.kind is Kind.SAID and (skill := turn.dialect.skill_in(part.text)):
            yield _Claim(_Rank.FIRST, skill, frozenset({part.ref}))
        elif part.kind in (Kind.RULE, Kind.REMINDER) and not turn.dialect.is_passing(part.text):
            if topic := turn.dialect.topic_of(part.text):
                yield _Claim(_Rank.FIRST, topic)
            elif part.kind is Kind.RULE:
                yield _Claim(_Rank.IF_ROOM, _FIGURE.sub("", part.text) or part.tool)
    for exchange in turn.exchanges:
        if appended := turn.dialect.appendix(exchange.result.text):
            spoken = turn.dialect.quotes_the_user(appended)
            yield _Claim(_Rank.FIRST, appended if spoken else turn.dialect.topic_of(appended) or appended)
        if claim := _claim_of(exchange, limits):
            yield claim


def _claim_of(exchange: Exchange, limits: Limits) -> _Claim | None:
    call, result, action = exchange.call, exchange.result, exchange.action
    both = frozenset({call.ref, result.ref})
    if limits.protected_tools and _matches(exchange, limits.protected_tools):
        return _Claim(_Rank.ALWAYS, call.ref, both)
    if limits.protected_latest_tools and _matches(exchange, limits.protected_latest_tools):
        return _Claim(_Rank.ALWAYS, call.tool, both)
    if result.failed:
        return None
    if action.verb is Verb.PLAN:  # often in both the call and its result; one copy is enough
        return _Claim(_Rank.ALWAYS, call.tool, frozenset({call.ref if 2 * call.nbytes > result.nbytes else result.ref}))
    if action.verb is Verb.ASK:
        return _Claim(_Rank.FIRST, call.ref, both)
    loads_skill = action.verb is Verb.SKILL or (action.verb is Verb.READ and file_name(action.path) == "SKILL.md")
    if loads_skill and not exchange.is_placeholder:
        return _Claim(_Rank.FIRST, (Verb.SKILL, action.locator), both)
    return None


def _matches(exchange: Exchange, patterns: tuple[str, ...]) -> bool:
    tool = exchange.call.tool.lower()
    names = (tool, f"{tool}/{exchange.action.subject.lower()}") if exchange.action.verb is Verb.SKILL else (tool,)
    return any(fnmatchcase(name, pattern.lower()) for pattern in patterns for name in names)
