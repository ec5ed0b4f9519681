"""What the full-text index is given for a text or a query. Deleting needs the same words, so changing this is a
migration.

SQLite splits at punctuation, which takes care of paths and snake_case. It would keep camelCase whole, and a whole
sentence of Chinese or Japanese, so those are split here.
"""

import re

from bili_addon.fold.history import Turn
from bili_addon.fold.search import passages
from bili_addon.fold.view import Block

_IDEOGRAPHS = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0002ffff"
_TOKEN = re.compile(f"[{_IDEOGRAPHS}]+|[^\\W_{_IDEOGRAPHS}]+")
_UNSPACED = re.compile(f"[{_IDEOGRAPHS}]")
_HUMP = re.compile(r"(?<=[a-z0-9])[A-Z]")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_LONGEST_WORD = 64


def indexed(document: Turn | Block) -> str:
    words: set[str] = set()
    for _, _, text in passages(document):
        for token in set(_TOKEN.findall(_COLOUR.sub(" ", text))):
            if _UNSPACED.match(token):
                words.update(_pairs(token), token[-1])
            else:
                words.add(token[:_LONGEST_WORD])
                if len(token) <= _LONGEST_WORD and not token.islower():
                    words.update(token[hump.start() :] for hump in _HUMP.finditer(token))
    return " ".join(words)


def query(term: str) -> str:
    """Only letters and digits reach FTS5, in quotes, so no term can change the query's meaning."""
    tokens = _TOKEN.findall(term)
    words = [word for token in tokens for word in (_pairs(token) if _UNSPACED.match(token) else [token])]
    words = words or tokens
    quoted = " ".join(f'"{word[:_LONGEST_WORD]}"' for word in words)
    # The end of the term may be the start of a longer word.
    return quoted + "*" * bool(words and (len(words[-1]) > 3 or _UNSPACED.match(words[-1])))


def _pairs(run: str) -> list[str]:
    return [run[start : start + 2] for start in range(len(run) - 1)]
