"""Scoring passages from the index alone, before any is read.

The score is BM25, in which a passage also counts a share of its neighbours' words: an answer seldom repeats its
question. A second, smaller score is for the stretch of conversation around it, which says what the talk was about.
"""

import heapq
import math
from collections import defaultdict
from dataclasses import dataclass

from bili_addon.fold.search.index import Index
from bili_addon.fold.search.query import Keyword

_SATURATION, _LENGTH_EFFECT = 1.2, 0.3  # BM25's k1 and b
_LOOSE_MATCH = 0.4  # what a longer word, or an identifier's scattered parts, count for
NEIGHBOURS = {0: 1.0, -1: 0.4, -2: 0.2, 1: 0.2, 2: 0.1}  # by distance; those before a passage count for more
_STRETCH, _STRETCH_WEIGHT = 8, 0.3  # passages on either side
_MENTIONED_PERIOD = 1.8  # the factor for a passage from the time that the query speaks of
_MOST_CHECKED = 500  # passages that are read for one phrase
_ENOUGH_CANDIDATES = 5000  # beyond this, commoner keywords only add to the scores of passages already found


@dataclass(frozen=True)
class Matches:
    """The passages that have one keyword."""

    keyword: Keyword
    exact: set[int]
    every: set[int]
    rarity: float

    def strength(self, number: int) -> float:
        return 1.0 if number in self.exact else _LOOSE_MATCH


def matches_of(index: Index, keyword: Keyword, allowed: set[int] | None) -> Matches:
    """Look a keyword up. Its rarity is that in the whole index, though only `allowed` passages are kept."""
    with_parts = set.intersection(*map(index.holding, keyword.parts)) if keyword.parts else set()
    exact = index.holding(keyword.whole) if keyword.whole else _as_written(index, keyword, with_parts, allowed)
    every = exact | with_parts
    if keyword.is_prefix:
        every |= index.holding_prefix(keyword.whole)
    # An identifier is no less telling because its parts are common words, or because many others begin like it.
    frequency = len(exact if exact and (keyword.parts or not keyword.whole.isalpha()) else every)
    rarity = math.log(1 + (index.size - frequency + 0.5) / (frequency + 0.5))
    if allowed is not None:
        exact, every = exact & allowed, every & allowed
    return Matches(keyword, exact or every, every, rarity)


def scores(index: Index, found: list[Matches], shortlist: list[int], favoured: set[int]) -> dict[int, float]:
    """The scores of some passages and their neighbours. Those in `favoured` get more."""
    candidates = {number - distance for number in shortlist for distance in NEIGHBOURS}
    in_reach = {number + distance for number in candidates for distance in NEIGHBOURS}
    totals = {number: 0.0 for number in candidates if index.length(number)}
    for matches in found:
        counts: dict[int, float] = defaultdict(float)
        for number in matches.every & in_reach:
            relative_length = index.length(number) / index.mean_length
            count = matches.strength(number) / (1 - _LENGTH_EFFECT + _LENGTH_EFFECT * relative_length)
            for distance, share in NEIGHBOURS.items():
                counts[number - distance] += share * count
        for number in totals:
            around = len(matches.every.intersection(range(number - _STRETCH, number + _STRETCH + 1)))
            totals[number] += matches.rarity * (_saturated(counts[number]) + _STRETCH_WEIGHT * _saturated(around))
    for number in favoured.intersection(totals):
        totals[number] *= _MENTIONED_PERIOD
    return totals


def best(scored: dict[int, float], count: int, present_from: int) -> list[int]:
    """The best `count` passages of the present conversation, and as many of the others. Among equals, the newest."""
    present = [(score, number) for number, score in scored.items() if number >= present_from]
    others = [(score, number) for number, score in scored.items() if number < present_from]
    return [number for group in (present, others) for _, number in heapq.nlargest(count, group)]


def promises(found: list[Matches], favoured: set[int]) -> dict[int, float]:
    """A rough score for every passage that matches: how rare its own keywords are."""
    promise: dict[int, float] = defaultdict(float)
    for matches in sorted(found, key=lambda matches: len(matches.every)):
        holders = matches.every if len(promise) < _ENOUGH_CANDIDATES else matches.every.intersection(promise)
        for number in holders:
            promise[number] += matches.rarity * matches.strength(number)
    for number in favoured.intersection(promise):
        promise[number] *= _MENTIONED_PERIOD
    return promise


def _as_written(index: Index, keyword: Keyword, with_parts: set[int], allowed: set[int] | None) -> set[int]:
    """Those of the newest passages with all of a path's or a phrase's words that have them in a row."""
    newest = heapq.nlargest(_MOST_CHECKED, with_parts if allowed is None else with_parts & allowed)
    passages = ((number, located.passage) for number in newest if (located := index.read(number)))
    return {number for number, each in passages if keyword.text in f"{each.text}\n{each.document.locator}".lower()}


def _saturated(count: float) -> float:
    return count * (_SATURATION + 1) / (count + _SATURATION)
