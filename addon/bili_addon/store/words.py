"""What the full-text index is given for a text or a query. Deleting needs the same words, so changing this is a
migration.

SQLite splits at punctuation, which takes care of paths and snake_case. It would keep camelCase whole, and a whole
sentence of Chinese or Japanese, so those are split here.
"""

import re

from bili_addon.fold.history import Turn
from bili_addon.fold.search import passages
from bili_addon.fold.view import Block
from bili_addon.store.codec import storable

_IDEOGRAPHS = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0002ffff"
_TOKEN = re.compile(f"[{_IDEOGRAPHS}]+|[^\\W_{_IDEOGRAPHS}]+")
_UNSPACED = re.compile(f"[{_IDEOGRAPHS}]+")
_FROM_HUMP = re.compile(r"([A-Z])(?<=[a-z0-9].)(?=([A-Za-z0-9]{2,40}+)(?![A-Za-z0-9+=]))")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


def indexed(document: Turn | Block) -> str:
    text = _COLOUR.sub(" ", "\n".join(text for _, _, text in passages(document)))
    if not text.isascii():
        text = _UNSPACED.sub(lambda run: f" {' '.join(_pairs(run[0]))} {run[0][-1]} ", storable(text))
    return " ".join([text, *{first + rest for first, rest in _FROM_HUMP.findall(text)}])


def query(term: str) -> str:
    """Only letters and digits reach FTS5, in quotes, so no term can change the query's meaning."""
    tokens = _TOKEN.findall(term)
    words = [word for token in tokens for word in (_pairs(token) if _UNSPACED.match(token) else [token])] or tokens
    quoted = " ".join(f'"{word}"' for word in words)
    # The end of the term may be the start of a longer word.
    return quoted + "*" * bool(words and (len(words[-1]) > 3 or _UNSPACED.match(words[-1])))


def _pairs(run: str) -> list[str]:
    return [run[start : start + 2] for start in range(len(run) - 1)]
