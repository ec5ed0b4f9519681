"""Reading a passage for a query: where its keywords stand, and which lines are worth showing.

The index knows only which terms a passage has. Reading tells whether a phrase or a path is really there, and whether
the keywords stand together.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise

from bili_addon.fold.search.passages import Passage
from bili_addon.fold.search.query import Keyword, Query
from bili_addon.fold.search.ranking import Matches

type Span = tuple[int, int]

_MOST_SPANS = 40  # of one keyword in one passage
_ADJACENT = 12  # characters between two keywords that follow each other
# What each sign of a close match adds to a passage's score, as a share of it.
_AS_WRITTEN, _IN_ORDER, _ALL_ON_A_LINE, _WHOLE_QUERY = 1.0, 0.1, 0.5, 1.0


@dataclass(frozen=True)
class MarkedLine:
    weight: float  # of the keywords that it has
    spans: list[Span]  # in the document's text, the rarest keyword's first


@dataclass(frozen=True)
class Reading:
    factor: float  # for the passage's score
    lines: list[MarkedLine]  # the best first
    has_phrase: bool  # one of those that the query has in quotes
    in_locator: bool  # the path or command has a keyword


def read(passage: Passage, query: Query, found: list[Matches]) -> Reading:
    """Find the keywords in a passage. `found` are those of the query that the index has anywhere."""
    text, locator = passage.text, _lowered(passage.document.locator)
    lowered = _lowered(text)
    line_ends = list(accumulate(len(line) + 1 for line in text.split("\n")))
    weights: dict[int, dict[Keyword, float]] = defaultdict(dict)
    spans_by_line: dict[int, list[Span]] = defaultdict(list)
    spans_of: dict[Keyword, list[Span]] = {}
    as_written = 0.0
    for matches in sorted(found, key=lambda matches: -matches.rarity):
        keyword = matches.keyword
        spans, weight = _spans(keyword, text, lowered)
        spans_of[keyword] = spans
        if _is_literal(keyword) and (keyword.text in lowered or keyword.text in locator):
            as_written += matches.rarity
        for start, end in spans:
            line = bisect_right(line_ends, start)
            weights[line][keyword] = weight * matches.rarity
            spans_by_line[line].append((passage.start + start, passage.start + end))
    in_locator = {matches.keyword for matches in found if _root(matches.keyword) in locator}
    in_order = sum(_follow(spans_of.get(one, []), spans_of.get(next_, [])) for one, next_ in pairwise(query.keywords))
    factor = 1 + _AS_WRITTEN * as_written / sum(matches.rarity for matches in found) + _IN_ORDER * in_order
    if len(query.keywords) > 1:
        factor += _ALL_ON_A_LINE * any(len(in_locator.union(line)) == len(query.keywords) for line in weights.values())
        factor += _WHOLE_QUERY * (query.text in lowered)
    lines = [MarkedLine(sum(weights[line].values()), spans_by_line[line]) for line in sorted(weights)]
    has_phrase = any(keyword.quoted and (spans or keyword in in_locator) for keyword, spans in spans_of.items())
    return Reading(factor, sorted(lines, key=lambda line: -line.weight), has_phrase, bool(in_locator))


def _lowered(text: str) -> str:
    """In lower case, with every character still at its place."""
    return text.replace("İ", "I").lower()


def _is_literal(keyword: Keyword) -> bool:
    """Whether the keyword's exact spelling matters: a phrase, a path or an identifier."""
    return keyword.quoted or bool(keyword.parts)


def _root(keyword: Keyword) -> str:
    """What all forms of a keyword begin with."""
    return keyword.text if _is_literal(keyword) else _written_stem(keyword.whole)


def _written_stem(term: str) -> str:
    """The stem of "study" is "studi", and that of "hoping" is "hope"."""
    return term[:-1] if len(term) > 3 and term[-1] in "ie" else term


def _spans(keyword: Keyword, text: str, lowered: str) -> tuple[list[Span], float]:
    """Where a keyword stands, and how much that counts: less where only its parts do."""
    if keyword.is_unspaced or _is_literal(keyword):
        if spans := list(_occurrences(keyword.text, lowered)):
            return spans, 1
        if keyword.quoted:
            return [], 0
    if keyword.whole and (spans := _words_from(_written_stem(keyword.whole), text, lowered)):
        return spans, 0.9 if keyword.parts else 1
    parts = [_words_from(_written_stem(part), text, lowered) for part in keyword.parts]
    return (min(parts, key=len), 0.5) if parts else ([], 0)


def _occurrences(needle: str, lowered: str) -> Iterator[Span]:
    start = -1
    for _ in range(_MOST_SPANS):
        if (start := lowered.find(needle, start + 1)) < 0:
            return
        yield start, start + len(needle)


def _words_from(root: str, text: str, lowered: str) -> list[Span]:
    """The words, and parts of identifiers, that begin with `root`."""
    spans = []
    for start, end in _occurrences(root, lowered):
        before = text[start - 1 : start] if start else ""
        after_escape = text[max(start - 2, 0) : start] in ("\\n", "\\t") or "\x1b" in text[max(start - 12, 0) : start]
        if before.isascii() and before.isalpha() and not text[start].isupper() and not after_escape:
            continue
        while text[end : end + 1].islower():
            end += 1
        spans.append((start, end))
    return spans


def _follow(first: list[Span], second: list[Span]) -> bool:
    """Whether the second keyword comes right after the first somewhere. Pairs of Chinese characters overlap."""
    return any(-1 <= start - end <= _ADJACENT for _, end in first for start, _ in second)
