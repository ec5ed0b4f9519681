"""The terms under which a text is indexed, and looked up.

A word gives its stem, in lower case. An identifier gives each of its parts, and itself with the parts run together, so
`retry_limit` finds `retryLimit`. Scripts that have no spaces give each character and each pair of them.

Stored segments of the index hold these terms. After a change here, raise `store.segments.VERSION`.
"""

import re
from collections.abc import Callable
from functools import cache

from bili_addon.fold.history import encode

UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0002ffff"
UNSPACED_RUN = re.compile(f"[{UNSPACED}]+")
WORD = re.compile(f"[^\\W{UNSPACED}]+")

_LONGEST_TERM = 48  # characters; a longer one is cut, and still found by its start
_LONGEST_IDENTIFIER = 100  # anything longer is encoded data, whose capitals mean nothing
_SHORTEST_ENCODED, _PART_LENGTH = 20, 4.5  # so is a word of this length with digits, if its parts average less
_PART_BOUNDARY = re.compile(r"_+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_AFTER_ESCAPE = re.compile(r"\\[nt](\w+)")
_PUNCTUATION = bytes(byte for byte in range(128) if not chr(byte).isalnum() and chr(byte) != "_")
_PUNCTUATION_TO_SPACE = bytes.maketrans(_PUNCTUATION, b" " * len(_PUNCTUATION))


def tokens(text: str) -> set[bytes]:
    """The distinct runs of a text between ASCII spaces and punctuation. All stored text passes here, so it is lean."""
    if "\x1b" in text:
        text = _COLOUR.sub(" ", text)
    if "\\" in text:  # in `\nname`, the n may or may not be part of the word
        text = " ".join([text, *_AFTER_ESCAPE.findall(text)])
    return set(encode(text).translate(_PUNCTUATION_TO_SPACE).split())


def of_token(token: str) -> list[str]:
    """All the terms that one of `tokens` is indexed under."""
    if token.isascii():
        return _of_word(token)
    terms = [term for word in WORD.findall(token) for term in _of_word(word)]
    for run in UNSPACED_RUN.findall(token):
        terms += [*pairs(run), *run]
    return terms


def stem(word: str) -> str:
    """The term for a word, or for an identifier as a whole."""
    term = word.lower().replace("_", "")
    if term.isascii() and term.isalpha():
        term = _stemmer()(term)
    return term[:_LONGEST_TERM]


def parts(word: str) -> list[str]:
    """The words that make up an identifier in snake case or camel case."""
    is_plain = "_" not in word and (word.islower() or word.isdigit())
    if is_plain or len(word) > _LONGEST_IDENTIFIER:
        return [word]
    pieces = [piece for piece in _PART_BOUNDARY.split(word) if piece]
    is_encoded = word.isalnum() and not word.isalpha() and _SHORTEST_ENCODED <= len(word) < _PART_LENGTH * len(pieces)
    return [word] if is_encoded else pieces


def pairs(run: str) -> list[str]:
    """Every two neighbouring characters."""
    return [run[start : start + 2] for start in range(len(run) - 1)]


@cache
def _stemmer() -> Callable[[str], str]:
    import Stemmer  # most commands never search

    stem_word: Callable[[str], str] = Stemmer.Stemmer("english", 0).stemWord  # with no cache for threads to share
    return stem_word


def _of_word(word: str) -> list[str]:
    pieces = parts(word)
    if len(pieces) > 1:
        pieces.append(word)
    return [stem(piece) for piece in pieces]
