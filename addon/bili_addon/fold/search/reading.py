"""Reading a passage for a query: where its keywords stand, and which lines are worth showing.

The index knows only which terms a passage has. Reading tells whether a phrase or a path is really there, and whether
the keywords stand together.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise

from bili_addon.fold.search.passages import Passage
from bili_addon.fold.search.query import Keyword, Query
from bili_addon.fold.search.ranking import Matches

type Span = tuple[int, int]
type _Counts = dict[Keyword, float]

_MOST_SPANS = 40  # of one keyword in one passage
_ADJACENT = 12  # characters between two keywords that follow each other
# How much a keyword counts on a line, by the form in which it stands there.
_AS_WRITTEN, _OTHER_ENDING, _OTHER_STYLE, _IN_LOCATOR, _ONE_PART = 1.0, 0.9, 0.75, 0.75, 0.4
_INSIDE_A_NAME = 0.95  # times that, for a word that is a part of an identifier
# What each sign of a close match adds to a line's score, as a share of it.
_LITERALS_BONUS, _IN_ORDER_BONUS, _WHOLE_QUERY_BONUS = 1.0, 0.1, 1.0
# For a line with every keyword. In output and code, unlike speech, a line stands for itself.
_COMPLETE_SPEECH_BONUS, _COMPLETE_LINE_BONUS = 0.5, 2.0
_CLOSE_TO_BEST_LINE = 0.8  # of its weight; a passage's other lines are no hits


@dataclass(frozen=True)
class MarkedLine:
    factor: float  # for the passage's score
    spans: list[Span]  # in the document's text, the rarest keyword's first; one empty span if it has no keyword
    complete: bool  # it has every one of several keywords, on the line or in its result's path or command
    closeness: float = 0  # 0 unless the line itself has them all, and 1 if each stands alone and as written

    @property
    def has_keyword(self) -> bool:
        return self.spans[0][0] < self.spans[0][1]


def lines_of(passage: Passage, query: Query, found: list[Matches]) -> list[MarkedLine]:
    """The lines of a passage that are worth showing. `found` are the keywords that the index has anywhere."""
    document, lowered = passage.document, _lowered(passage.text)
    rarity = {matches.keyword: matches.rarity for matches in sorted(found, key=lambda matches: -matches.rarity)}
    in_locator = {keyword: _IN_LOCATOR for keyword in rarity if _root(keyword) in _lowered(document.locator)}
    spans_of = {keyword: _spans(keyword, passage.text, lowered, keyword not in in_locator) for keyword in rarity}
    by_line = _by_line(passage, spans_of)
    # The start of a file that was named is a hit, and so is a reply to the words of a question.
    if not by_line and passage.start == 0 and (in_locator or (query.is_question and document.is_speech)):
        by_line = [({}, [(opening.start(), opening.start())])] if (opening := re.search(r"\S", passage.text)) else []

    in_order = sum(_follow(spans_of.get(one, {}), spans_of.get(next_, {})) for one, next_ in pairwise(query.keywords))
    bonus = _IN_ORDER_BONUS * in_order + _WHOLE_QUERY_BONUS * (len(query.keywords) > 1 and query.text in lowered)
    shares = [_share(in_locator | counts, rarity) for counts, _ in by_line]
    best, lines = max(shares, default=0), []
    for (counts, spans), share in zip(by_line, shares, strict=True):
        if share < _CLOSE_TO_BEST_LINE * best:
            continue
        whole = {keyword: count for keyword, count in (in_locator | counts).items() if count > _ONE_PART}
        literals = _share({keyword: count for keyword, count in whole.items() if _is_literal(keyword)}, rarity)
        complete = len(whole) == len(query.keywords) > 1
        complete_bonus = _COMPLETE_SPEECH_BONUS if document.is_speech else _COMPLETE_LINE_BONUS
        factor = 1 + bonus + _LITERALS_BONUS * literals + complete_bonus * complete
        if not query.is_question:  # to one who wants a name, half a match is worth little
            factor *= share**2
        elif best:
            factor *= share / best
        has_all = complete and all(counts.get(each, 0) > _ONE_PART for each in rarity)
        lines.append(MarkedLine(factor, spans, complete, _share(counts, rarity) if has_all else 0))
    return lines


def _by_line(passage: Passage, spans_of: dict[Keyword, dict[Span, float]]) -> list[tuple[_Counts, list[Span]]]:
    """For each line that has a keyword: how much each counts there, and their spans in the document."""
    line_ends = list(accumulate(len(line) + 1 for line in passage.text.split("\n")))
    lines: dict[int, tuple[_Counts, list[Span]]] = defaultdict(lambda: ({}, []))
    for keyword, spans in spans_of.items():
        for (start, end), count in spans.items():
            counts, marks = lines[bisect_right(line_ends, start)]
            counts[keyword] = max(count, counts.get(keyword, 0))
            marks.append((passage.start + start, passage.start + end))
    return [lines[number] for number in sorted(lines)]


def _share(counts: _Counts, rarity: dict[Keyword, float]) -> float:
    """How much of the query a line has, from 0 to 1."""
    return sum(count * rarity[keyword] for keyword, count in counts.items()) / sum(rarity.values())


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


def _spans(keyword: Keyword, text: str, lowered: str, parts_too: bool) -> dict[Span, float]:
    """Where a keyword stands, and how much it counts at each place. Failing that, and with `parts_too`, its parts."""
    if keyword.is_unspaced or _is_literal(keyword):
        spans = list(_occurrences(keyword.text, lowered))
        if spans or keyword.quoted:
            return dict.fromkeys(spans, _AS_WRITTEN)
    if keyword.whole and (spans := _words_from(_written_stem(keyword.whole), text, lowered)):
        other = _OTHER_STYLE if keyword.parts else _OTHER_ENDING
        forms = {span: _AS_WRITTEN if lowered.startswith(keyword.text, span[0]) else other for span in spans}
        return {span: form * (1 if _stands_alone(span, text) else _INSIDE_A_NAME) for span, form in forms.items()}
    parts = [_words_from(_written_stem(part), text, lowered) for part in keyword.parts if parts_too]
    if not parts or not all(parts):
        return {}
    # The same identifier in another style has all its parts in a row.
    runs = parts[0]
    for following in parts[1:]:
        runs = [(start, last) for start, end in runs for first, last in following if 0 <= first - end <= 1]
    rarest_part = min(parts, key=len)
    return dict.fromkeys(runs, _OTHER_STYLE) or dict.fromkeys(rarest_part, _ONE_PART)


def _stands_alone(span: Span, text: str) -> bool:
    """Whether the span is a whole word, and no part of an identifier."""
    neighbours = text[max(span[0] - 1, 0) : span[0]] + text[span[1] : span[1] + 1]
    return not any(each.isalnum() or each == "_" for each in neighbours)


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


def _follow(first: Iterable[Span], second: Collection[Span]) -> bool:
    """Whether the second keyword comes right after the first somewhere. Pairs of Chinese characters overlap."""
    return any(-1 <= start - end <= _ADJACENT for _, end in first for start, _ in second)
