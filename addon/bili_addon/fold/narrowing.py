"""Choosing part of an original: a range of lines, or the text around a pattern."""

import re
from collections.abc import Iterator

from bili_addon.fold.arguments import Refused

_LINES = re.compile(r"\s*(?P<first>\d{1,9})\s*(?:(?P<dash>[–:,-])\s*(?:(?P<last>\d{1,9})|end)?)?\s*")
_LINES_AROUND_MATCH = 2
_LONGEST_PATTERN = 200
_LONG_LINE, _CHARACTERS_AROUND_MATCH = 1000, 160


def selected(text: str, lines: str, pattern: str) -> str:
    """The lines in the range `lines`. With a pattern, those of them that match (`12:`) and their neighbours (`11-`).

    Of a very long line, such as minified code, only the text around each match is given.
    """
    rows = text.split("\n")
    wanted = _range_of(lines, len(rows)) if lines else range(len(rows))
    if not pattern:
        return "\n".join(rows[wanted.start : wanted.stop])
    alternatives = _alternatives(pattern)
    matches = {row: spans for row in wanted if (spans := _spans(rows[row], alternatives))}
    near = {row + step for row in matches for step in range(-_LINES_AROUND_MATCH, _LINES_AROUND_MATCH + 1)}
    numbers = {row: f"{row + 1}{':' if row in matches else '-'}" for row in sorted(near) if row in wanted}
    return "\n".join(f"{numbers[row]} {piece}" for row in numbers for piece in _excerpts(rows[row], matches.get(row)))


def _range_of(lines: str, count: int) -> range:
    """The indexes that "10-40", "10-" or "10" stands for."""
    if not (bounds := _LINES.fullmatch(lines)):
        raise Refused('`lines` must look like "10-40"')
    first = last = int(bounds["first"])
    if bounds["last"]:
        first, last = sorted((first, int(bounds["last"])))
    elif bounds["dash"]:
        last = count
    return range(count)[max(first - 1, 0) : last]


def _alternatives(pattern: str) -> list[list[re.Pattern[str]]]:
    """The ways to match, each a list of texts that must follow each other: the pattern itself, or it as globs.

    It is never taken as a regular expression, since one from a model could run for ever.
    """
    globs = (each.replace("\\", "").replace(".*", "*").strip("^$") for each in pattern[:_LONGEST_PATTERN].split("|"))
    ways: list[tuple[str, ...]] = [(re.escape(pattern),)]
    for glob in globs:
        ways.append(tuple(re.escape(text).replace(r"\?", ".") for text in glob.split("*") if text))
    return [[re.compile(text, re.IGNORECASE) for text in way] for way in dict.fromkeys(ways) if way]


def _spans(row: str, alternatives: list[list[re.Pattern[str]]]) -> list[tuple[int, int]]:
    """Where the pattern's texts stand in a line, in order."""
    return sorted({span for texts in alternatives for span in _in_sequence(row, texts)})


def _in_sequence(row: str, texts: list[re.Pattern[str]]) -> Iterator[tuple[int, int]]:
    position = 0
    while True:
        spans = []
        for text in texts:
            if not (match := text.search(row, position)):
                return
            spans.append(match.span())
            position = match.end()
        yield from spans
        position += _CHARACTERS_AROUND_MATCH // 2  # a match as near as that is shown with this one


def _excerpts(row: str, spans: list[tuple[int, int]] | None) -> Iterator[str]:
    """A line whole; or of a long one, the text around each span, or else its start."""
    if len(row) <= _LONG_LINE:
        yield row
        return
    windows: list[list[int]] = []
    for first, last in spans or [(0, 0)]:
        start, end = max(first - _CHARACTERS_AROUND_MATCH, 0), last + _CHARACTERS_AROUND_MATCH
        if windows and start <= windows[-1][1]:
            windows[-1][1] = max(windows[-1][1], end)
        else:
            windows.append([start, end])
    for start, end in windows:
        yield "…" * (start > 0) + row[start:end] + "…" * (end < len(row))
