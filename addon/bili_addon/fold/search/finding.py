"""One search, from the query to its hits: look the keywords up, score passages, read the best, and choose lines."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

from bili_addon.fold.search import hits, periods, ranking, reading
from bili_addon.fold.search.hits import Hit
from bili_addon.fold.search.index import Index, Located, Searchable
from bili_addon.fold.search.periods import Period
from bili_addon.fold.search.query import Query, parse
from bili_addon.fold.search.reading import MarkedLine

_SHORTLIST = 120  # the passages with the rarest keywords, which are scored with their neighbours
_PROMISING = 0.7  # of the best promise; such a passage is read even if its score is not among the best
_BEST_READ, _CHECKED_FIRST = 30, 4  # passages
_CLOSE_ENOUGH = 0.3  # of the best score; weaker hits only take up room
_LINES_A_DOCUMENT, _FURTHER_LINE = 4, 0.8  # beyond so many of one document, a line's score counts for less


@dataclass(frozen=True)
class Found:
    hits: list[Hit]  # the present conversation's first, and then the best first
    total: int = 0  # the passages that have any of the keywords
    more: bool = False  # whether the limit left out lines that match about as well
    incomplete: bool = False  # whether some conversations were left out, because they are still being indexed


@dataclass(frozen=True)
class _Choice:
    """A line that may become a hit."""

    score: float
    number: int
    located: Located
    line: MarkedLine


def find(
    archive: Searchable,
    text: str,
    limit: int,
    when: str = "",
    wanted: Callable[[Located], bool] = lambda _: True,
) -> Found:
    """The best distinct lines for a query, within the period `when`. Raises `Refused` if that is not a period."""
    with archive.index() as index:
        period = periods.parse(when, index.now) if when.strip() else None
        found = _find(index, parse(text, index.now), limit, period, wanted)
        return replace(found, incomplete=index.incomplete)


def _find(index: Index, query: Query, limit: int, period: Period | None, wanted: Callable[[Located], bool]) -> Found:
    def read(number: int) -> Located | None:
        located = index.read(number)
        return located if located and wanted(located) else None

    allowed = index.during(period) if period else None
    favoured = index.during(query.period) if query.period else set()
    found = [ranking.matches_of(index, keyword, allowed) for keyword in query.keywords]
    # The very message that asks may be the best match, and must not lend its words to its neighbours.
    promises = ranking.promises(found, favoured)
    unwanted = {number for number in ranking.best(promises, _CHECKED_FIRST, index.present_from) if not read(number)}
    found = [replace(matches, every=every) for matches in found if (every := matches.every - unwanted)]
    promises = {number: promise for number, promise in promises.items() if number not in unwanted}
    if not promises:
        return Found([])

    shortlist = ranking.best(promises, max(_SHORTLIST, limit), index.present_from)
    scores = {
        number: score
        for number, score in ranking.scores(index, found, shortlist, favoured).items()
        if number in promises or (query.is_question and (allowed is None or number in allowed))
    }
    enough = _PROMISING * max(promises.values())
    promising = [number for number in shortlist if promises[number] >= enough]
    choices = [
        _Choice(scores[number] * line.factor, number, located, line)
        for number in {*promising, *ranking.best(scores, max(_BEST_READ, limit), index.present_from)}
        if (located := read(number))
        for line in reading.lines_of(located.passage, query, found)
    ]
    ranked = _in_order(_distinct(_with_grounds(choices)))
    total = len(set().union(*(matches.every for matches in found))) if ranked else 0
    return Found(_as_hits(index, _shared_out(ranked, limit)), total, len(ranked) > limit)


def _with_grounds(choices: list[_Choice]) -> list[_Choice]:
    """Without the messages that are there only for a neighbour's keywords, if reading did not confirm those."""
    near = {each.number + step for each in choices if each.line.has_keyword for step in ranking.NEIGHBOURS}
    return [each for each in choices if each.number in near or each.located.passage.document.locator]


def _distinct(choices: list[_Choice]) -> list[_Choice]:
    """One for each text. Of a line that stands in several places, the newest is kept, with the best score."""
    by_text: dict[str, _Choice] = {}
    for choice in sorted(choices, key=lambda choice: -choice.number):
        kept = by_text.setdefault(text := hits.line_at(choice.located, choice.line.spans)[0], choice)
        if choice.score > kept.score:
            by_text[text] = replace(kept, score=choice.score)
    return list(by_text.values())


def _in_order(choices: list[_Choice]) -> list[_Choice]:
    """Lines with every keyword first and then the best, without the weak.

    One long document does not push all the others down.
    """
    floor = _CLOSE_ENOUGH * max((choice.score for choice in choices), default=0)
    seen: Counter[tuple[str, str]] = Counter()
    kept = []
    for choice in sorted(choices, key=lambda choice: -choice.score):
        document = (choice.located.source.conversation, choice.located.passage.document.ref)
        seen[document] += 1
        if choice.score >= floor or choice.line.closeness:
            is_further = seen[document] > _LINES_A_DOCUMENT
            kept.append(replace(choice, score=_FURTHER_LINE * choice.score) if is_further else choice)
    return sorted(kept, key=lambda choice: (-choice.line.closeness, -choice.score))


def _shared_out(ranked: list[_Choice], limit: int) -> list[_Choice]:
    """Up to `limit` lines, the present conversation's first. It and the others can each count on half.

    Present lines that have every keyword may take more, and leave the others as little as a tenth.
    """
    present = [choice for choice in ranked if choice.located.source.present]
    others = [choice for choice in ranked if not choice.located.source.present]
    with_every_keyword = sum(choice.line.closeness > 0 for choice in present)
    half, tenth = limit // 2, limit // 10
    for_others = max(min(half, limit - with_every_keyword), tenth)
    present = present[: limit - min(len(others), for_others)]
    return present + others[: limit - len(present)]


def _as_hits(index: Index, choices: list[_Choice]) -> list[Hit]:
    @cache
    def renewals(topic: str) -> list[int]:
        return sorted(index.holding(topic)) if topic else []

    def note(located: Located) -> str:
        return hits.superseded_by(index, located, renewals(located.passage.document.topic))

    return [hits.hit_at(each.located, each.line, each.score, note(each.located)) for each in choices]
