"""Figures and other people's text, in words that are safe to print."""

import re
import time

NEEDS_COMPACTION = (
    "The client's own history is now too long for the model. To go on without bili, first run /compact through bili."
)

# Controls, marks that reorder a line, and halves of surrogate pairs. Tabs and line ends stay.
_UNPRINTABLE = re.compile(r"\r(?!\n)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def tokens(count: float) -> str:
    for size, unit in ((1e9, "B"), (1e6, "M"), (1e3, "K")):
        if abs(count) >= size * 0.9995:
            return f"{count / size:.{1 if abs(count) < 100 * size else 0}f}".removesuffix(".0") + unit
    return f"{count:.0f}"


def dollars(amount: float) -> str:
    return f"{'-' * (amount < 0)}${abs(amount):,.{3 if 0.0005 <= abs(amount) < 0.1 else 2}f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def ago(moment: float) -> str:
    seconds = time.time() - moment
    for size, unit in ((86_400, "d"), (3600, "h"), (60, "min")):
        if seconds >= size:
            return f"{seconds // size:.0f} {unit} ago"
    return "just now"
