"""Turns that stay whatever their age: they hold something that is still in force, or that the provider needs."""

import re
from collections.abc import Hashable, Iterator
from enum import IntEnum, auto
from fnmatch import fnmatchcase
from typing import NamedTuple

from bili_addon.fold.actions import Verb, file_name
from bili_addon.fold.history import Exchange, History, Kind, Part, Turn, byte_size
from bili_addon.fold.limits import Limits
from bili_addon.fold.stubs import BULK_BYTES, lasting_text
from bili_addon.fold.task_list import open_tasks
from bili_addon.fold.units import NO_BYTES, Allowance, Bytes, total

type Spared = dict[int, frozenset[int]]  # turns, each with the refs in it that stay whole

_SHARE = 0.25  # of the room
_FIGURE = re.compile(r"\d[\d,.-]{2,}")  # a countdown or a date is the same instruction each time
_NEWEST_MESSAGE = "the user's newest message"


class _Rank(IntEnum):
    ALWAYS = auto()  # outside the share
    SPOKEN = auto()  # the user's words
    FIRST = auto()
    IF_ROOM = auto()


class _Claim(NamedTuple):
    """A reason for a turn to stay."""

    rank: _Rank
    series: Hashable  # of each, only the newest stays
    refs: frozenset[int] = frozenset()
    ends_with_its_task: bool = False


def turns(history: History, shown: list[int], limits: Limits, optional: bool = True, task_ref: int = 0) -> Spared:
    """Those of the turns in view that stay. Unless `optional`, only those that the provider needs.

    `task_ref` is where the task in hand began. Plans, skills and answers from before it stay no longer.
    """
    found: Spared = dict.fromkeys(_needed_by_provider(history, shown[1:]), frozenset())
    allowance = Allowance(limits.share(_SHARE))
    for index, claim in _in_force(history, shown[1:], limits, task_ref) if optional else ():
        refs = found.get(index, frozenset()) | claim.refs
        paid = nbytes(history[index], found[index]) if index in found else NO_BYTES
        if claim.rank is _Rank.ALWAYS or allowance.take(nbytes(history[index], refs) - paid):
            found[index] = refs
    return found


def nbytes(turn: Turn, refs: frozenset[int]) -> Bytes:
    """Roughly what is left of a turn once all but these refs have become stubs."""
    return total(part.nbytes if part.ref in refs else _least_bytes(turn, part) for part in turn.parts)


def callers(history: History, shown: list[int], staying: list[int]) -> set[int]:
    """Those of the turns in view that must stay with these, because a result came later than its call."""
    needed = set(staying)
    for index, caller in reversed(_late(history, shown)):
        if index in needed:
            needed.add(caller)
    return needed.difference(staying)


def loads_a_skill(exchange: Exchange) -> bool:
    """Whether the call asks for a skill, by its name or by reading its file."""
    action = exchange.action
    return action.verb is Verb.SKILL or (action.verb is Verb.READ and file_name(action.path) == "SKILL.md")


def _in_force(history: History, indexes: list[int], limits: Limits, task_ref: int) -> list[tuple[int, _Claim]]:
    """The newest claim of each series with its turn, the most important first."""
    newest: dict[Hashable, tuple[int, _Claim]] = {}
    for index in reversed(indexes):
        is_finished = history.ref_at(index + 1) <= task_ref
        for claim in _remembered_claims(history[index], limits):
            if not (is_finished and claim.ends_with_its_task):
                newest.setdefault(claim.series, (index, claim))
    # A list that the task in hand has touched is kept whole, since an update names its task only by an id.
    if (tasks := open_tasks(history, indexes)) and tasks[-1][1].call.ref >= task_ref:
        for index, exchange in reversed(tasks):
            newest[Verb.TASK, exchange.call.ref] = index, _Claim(_Rank.FIRST, Verb.TASK, _both(exchange))
    claims = [pair for pair in newest.values() if pair[1].series != _NEWEST_MESSAGE or pair[1].refs]
    return sorted(claims, key=lambda pair: pair[1].rank)


def _least_bytes(turn: Turn, part: Part) -> Bytes:
    lasting = part.kind is Kind.REMINDER and turn.dialect.topic_of(part.text)
    if lasting or part.stateful or part.kind in (Kind.PROSE, Kind.RULE, Kind.OPAQUE):
        return part.nbytes
    return min(part.nbytes, BULK_BYTES + byte_size(lasting_text(turn, part)))


def _needed_by_provider(history: History, shown: list[int]) -> list[int]:
    """Turns that carry the provider's state, and the late results of calls that got none in their own turn."""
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
        by_calls = filter(None, (_claim_of(exchange, limits) for exchange in turn.exchanges))
        turn.memo[key] = [*_claims_of_instructions(turn), *_claims_of_speech(turn), *by_calls]
    claims: list[_Claim] = turn.memo[key]
    return claims


def _claims_of_instructions(turn: Turn) -> Iterator[_Claim]:
    """Skills, modes and a folder's rules, which the client adds on the way."""
    dialect = turn.dialect
    for part in turn.parts:
        if part.kind is Kind.SAID and (skill := dialect.skill_in(part.text)):
            yield _Claim(_Rank.FIRST, skill, frozenset({part.ref}), ends_with_its_task=True)
        elif part.kind in (Kind.RULE, Kind.REMINDER) and not dialect.is_passing(part.text):
            if topic := dialect.topic_of(part.text):
                yield _Claim(_Rank.FIRST, topic)
            elif part.kind is Kind.RULE:
                yield _Claim(_Rank.IF_ROOM, _FIGURE.sub("", part.text) or part.tool)
        elif part.kind is Kind.RESULT and (appended := dialect.appendix(part.text)):
            topic = dialect.topic_of(appended)
            is_speech = not topic and bool(dialect.words_in_result(part.text))
            yield _Claim(_Rank.FIRST, topic or appended, ends_with_its_task=is_speech)


def _claims_of_speech(turn: Turn) -> Iterator[_Claim]:
    """What the user said that cannot be quoted in the head: words in a result, sound, and the newest pictures."""
    for each in turn.utterances:
        part = each.part
        if part.kind is Kind.RESULT:
            yield _Claim(_Rank.SPOKEN, part.ref, ends_with_its_task=True)
        elif each.is_audio:
            yield _Claim(_Rank.SPOKEN, part.ref, frozenset({part.ref}), ends_with_its_task=True)
    # Beside a result, a picture in the user's role is probably the tool's.
    if turn.typed and not turn.exchanges:
        pictures = frozenset(part.ref for part in turn.typed if part.media)
        yield _Claim(_Rank.IF_ROOM, _NEWEST_MESSAGE, pictures, ends_with_its_task=True)


def _claim_of(exchange: Exchange, limits: Limits) -> _Claim | None:
    call, result, action = exchange.call, exchange.result, exchange.action
    if _matches(exchange, limits.protected_tools):
        return _Claim(_Rank.ALWAYS, call.ref, _both(exchange))
    if _matches(exchange, limits.protected_latest_tools):
        return _Claim(_Rank.ALWAYS, (call.tool, "protected"), _both(exchange))
    if result.failed:
        return None
    if action.verb is Verb.PLAN:  # often in both the call and its result; one copy is enough
        copy = call.ref if 2 * call.nbytes > result.nbytes else result.ref
        return _Claim(_Rank.ALWAYS, call.tool, frozenset({copy}), ends_with_its_task=True)
    if action.verb is Verb.ASK:
        return _Claim(_Rank.SPOKEN, call.ref, _both(exchange), ends_with_its_task=True)
    if loads_a_skill(exchange) and not exchange.is_placeholder:
        return _Claim(_Rank.FIRST, (Verb.SKILL, action.locator), _both(exchange), ends_with_its_task=True)
    return None


def _both(exchange: Exchange) -> frozenset[int]:
    return frozenset({exchange.call.ref, exchange.result.ref})


def _matches(exchange: Exchange, patterns: tuple[str, ...]) -> bool:
    tool = exchange.call.tool.lower()
    names = (tool, f"{tool}/{exchange.action.subject.lower()}") if exchange.action.verb is Verb.SKILL else (tool,)
    return any(fnmatchcase(name, pattern.lower()) for pattern in patterns for name in names)
