"""Telling what a person typed from what they pasted beside it.

Lines are judged by their shape alone, so this works in any language: logs, code and tables are indented, fenced, full
of digits and symbols, or repeat one pattern. A wrong guess is never a loss, since a marker says what was left out.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby

from bili_addon.fold.history import byte_size, encode, label
from bili_addon.fold.units import Allowance, Bytes, total

LONG_MESSAGE = Bytes(4000)  # a shorter one is never taken apart
_LEAST_TYPED_SHARE = 1 / 3  # of a brief, which may hold examples
_SHORT_PASTE = 400  # bytes; a marker would save too little
_LONG_LINE = 600  # characters
_REPEATS = 4
_MOST_SYMBOLS_TYPED, _MOST_SYMBOLS_IN_PROSE = 0.4, 0.2

_SENTENCE = re.compile(r".{1,400}?(?:[.!?]\s+|[。！？]|(?=[{\[]\")|[}\]]\s+|$)|.{1,400}", re.DOTALL)  # noqa: RUF001
_SYMBOL = re.compile(r"[\d#$%&*+/<=>@\[\\\]^_{|}~:;()-]")
_NUMBERED_WORD = re.compile(r"[!-~]*\d[!-~]*")
_ENDS_A_SENTENCE = re.compile(r"[.!?。！？؟।]\W{0,3}$")  # noqa: RUF001
_MACHINE_LINE = re.compile(
    r"\W{0,2}\d{1,4}[-/:]\d\d[-/:]\d\d"  # a date or a time
    r"|\W?(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR)\b"
    r"|(?:\t|  )(?!\s*(?:[-*•]|\d+[.)]) )"  # indented, and not an item of a list
    r"|//|/\*|@@|\+|.*(?:[{}(]|\);|\):)\s*$"
)


@dataclass(frozen=True)
class _Piece:
    """A line, or a sentence of a very long line."""

    text: str
    line: int
    typed: bool
    doubt: int  # among typed pieces, those with the most are left out first

    @property
    def nbytes(self) -> Bytes:
        return Bytes(len(encode(self.text)))


def is_mostly_pasted(message: str) -> bool:
    """Whether this is a long message that is mostly a log, code or data, as opposed to a brief."""
    nbytes = byte_size(message)
    if nbytes <= LONG_MESSAGE:
        return False
    return total(piece.nbytes for piece in _pieces(message) if piece.typed) < nbytes * _LEAST_TYPED_SHARE


def typed_only(message: str) -> str:
    """The message without its pastes."""
    if not is_mostly_pasted(message):
        return message
    return "".join(piece.text for piece in _pieces(message) if piece.typed)


def shortened(message: str, ref: int, nbytes: Bytes) -> str:
    """As much of the typed text as fits in about `nbytes`, with a marker for each stretch that is left out."""
    pieces = _pieces(message)
    typed = [place for place, piece in enumerate(pieces) if piece.typed]
    from_an_end = {place: min(rank, len(typed) - 1 - rank) for rank, place in enumerate(typed)}
    kept, allowance = {0, len(pieces) - 1}, Allowance(nbytes)
    for place in sorted(typed, key=lambda place: (pieces[place].doubt, from_an_end[place])):
        if allowance.take(byte_size(pieces[place].text)):
            kept.add(place)
    texts: list[str] = []
    for is_kept, places in groupby(range(len(pieces)), key=kept.__contains__):
        run = [pieces[place] for place in places]
        text = "".join(piece.text for piece in run)
        if is_kept or not text.strip() or (byte_size(text) < _SHORT_PASTE and allowance.take(byte_size(text))):
            texts.append(text)
        else:
            texts.append(f"[Folded: {len(text):,} characters, lines {run[0].line}-{run[-1].line} of {label(ref)}]\n")
    return "".join(texts)


@lru_cache(maxsize=16)
def _pieces(message: str) -> list[_Piece]:
    found = list(_split(message))
    patterns = [_NUMBERED_WORD.sub("0", text) for _, text, _ in found]
    counts = Counter(patterns)
    pieces = []
    for (line, text, fenced), pattern in zip(found, patterns, strict=True):
        words, repeated = text.strip(), counts[pattern] >= _REPEATS
        symbols = len(_SYMBOL.findall(words)) / max(len(encode(words)), 1)
        is_prose = symbols <= _MOST_SYMBOLS_IN_PROSE and bool(_ENDS_A_SENTENCE.search(words[-4:]))
        could_be_typed = bool(words) and not fenced and not _MACHINE_LINE.match(text)
        typed = could_be_typed and (is_prose or (symbols <= _MOST_SYMBOLS_TYPED and not repeated))
        pieces.append(_Piece(text, line, typed, doubt=2 * repeated + (not is_prose)))
    return [piece for _, line in groupby(pieces, key=lambda piece: piece.line) for piece in _settled(list(line))]


def _settled(line: list[_Piece]) -> list[_Piece]:
    """The pieces of one line. In a long line of data, only those at its ends can have been typed."""
    pasted = [place for place, piece in enumerate(line) if not piece.typed]
    if 2 * len(pasted) < len(line) or len(pasted) < _REPEATS:
        return line
    return [
        replace(piece, typed=False) if pasted[0] < place < pasted[-1] else piece for place, piece in enumerate(line)
    ]


def _split(message: str) -> Iterator[tuple[int, str, bool]]:
    """Each piece with its line's number, and whether it stands between code fences."""
    lines = message.split("\n")
    fences = [number for number, line in enumerate(lines, 1) if line.lstrip().startswith("```")]
    fenced = {
        number for first, last in zip(fences[::2], fences[1::2], strict=False) for number in range(first, last + 1)
    }
    for number, line in enumerate(lines, 1):
        whole = line + "\n" if number < len(lines) else line
        for text in _SENTENCE.findall(whole) if len(whole) > _LONG_LINE else [whole]:
            yield number, text, number in fenced
