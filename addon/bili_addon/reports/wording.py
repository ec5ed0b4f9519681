"""Figures and other people's text, in words that are safe to print."""

import re
import time

NEEDS_COMPACTION = (
    "The client's own history is now too long for the model. To go on without bili, first run /compact through bili. "
    "`bili plugin install CLIENT` makes the client's plain command go through bili."
)

# Controls, marks that reorder a line, and halves of surrogate pairs. Tabs and line ends stay.
_UNPRINTABLE = re.compile(r"\r(?!\n)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text with whatever could steer a terminal spelled out as an escape."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    """The text, printable, with each run of white space as one space."""
    return printable(" ".join(text.split()))


def tokens(count: float) -> str:
    """A count in about three figures: 426, 8.9K, 214K, 3.8M."""
    for size, unit in ((1e9, "B"), (1e6, "M"), (1e3, "K")):
        if abs(count) >= size * 0.9995:
            decimals = 1 if abs(count) < 100 * size else 0
            return f"{count / size:.{decimals}f}".removesuffix(".0") + unit
    return f"{count:.0f}"


def dollars(amount: float) -> str:
    """An amount in cents, or in tenths of a cent when it is under ten."""
    sign, size = "-" if amount < 0 else "", abs(amount)
    decimals = 3 if 0.0005 <= size < 0.1 else 2
    return f"{sign}${size:,.{decimals}f}"


def cost(usd: float | None, pct: float) -> str:
    """Dollars, or where prices are unknown a share of the conversation's spend."""
    return f"{pct:.2f}%" if usd is None else dollars(usd)


def paid_back(calls: int | None) -> str:
    """When a fold had paid for itself."""
    return "not yet" if calls is None else f"after {counted(calls, 'call')}"


def store_trouble(error: Exception) -> str:
    """A `StoreError`, with what to do about it."""
    return f"{error}; see `bili doctor`"


def counted(count: int, noun: str) -> str:
    """`1 call`, or `1,200 calls`."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def ago(moment: float) -> str:
    """How long ago a time was, in its largest whole unit."""
    seconds = time.time() - moment
    for size, unit in ((86_400, "d"), (3600, "h"), (60, "min")):
        if seconds >= size:
            return f"{seconds // size:.0f} {unit} ago"
    return "just now"
