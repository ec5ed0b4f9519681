"""Reading the arguments of our tools as models really write them.

Only slips with one possible meaning are repaired: a guess could store half a summary as if it were whole.
"""

import json
import re
from typing import Any

from bili_addon.fold.history import Json, Part
from bili_addon.fold.nesting import MAX_DEPTH, depth_of

_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|\w+|,\s*+[}\]]|.""", re.DOTALL)
_ESCAPE_OR_QUOTE = re.compile(r'\\u[0-9a-fA-F]{4}|\\["\\/bfnrt\']|[\\"]')
_RESPELLED = {"\\'": "'", "\\": "\\\\", '"': '\\"'}
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}
_CLOSERS = {"{": "}", "[": "]"}
_TOO_DEEP = f"the arguments are nested more than {MAX_DEPTH} levels deep"
_CUT_SHORT = "the arguments are not complete JSON; they may have been cut off"


class Refused(Exception):
    """A call that changes nothing. The message is for the model."""


def loosely(text: str) -> Any:
    """The JSON value in a text. Raises `Refused`.

    It repairs fences, single quotes, raw newlines, stray backslashes and commas, bare keys and a missing brace.
    """
    try:
        value = json.loads(_repaired(text), strict=False)
    except RecursionError:
        raise Refused(_TOO_DEEP) from None
    except ValueError as defect:
        raise Refused(f"the arguments are not valid JSON: {defect}") from None
    if depth_of(value) > MAX_DEPTH:
        raise Refused(_TOO_DEEP)
    return value


def arguments_of(part: Part) -> Json:
    """The arguments of a call, or those that a model with no tools wrote as its reply."""
    value = loosely(part.text) if part.text.strip() else part.arguments
    if not isinstance(value, dict):
        raise Refused("the arguments must be one JSON object")
    return value


def _repaired(text: str) -> str:
    """The first object or array in the text, spelled as JSON."""
    if not (opening := re.search(r"[{\[]", text)):
        raise Refused("the arguments must be one JSON object")
    pieces, unclosed = [], []
    for found in _TOKEN.finditer(text.rstrip().removesuffix("```").rstrip(), opening.start()):
        token = found[0]
        if token in ('"', "'"):
            raise Refused(f"{_CUT_SHORT}, or hold a quote that is not escaped")
        pieces.append(_respelled(token, is_key=text.startswith(":", found.end())))
        if token in _CLOSERS:
            unclosed.append(_CLOSERS[token])
        elif token[-1] in "}]":
            unclosed.pop()
        if not unclosed:
            if '"' in text[found.end() :]:
                raise Refused("the arguments must be one JSON object, with nothing after it")
            return "".join(pieces)
    if pieces[-1][-1] not in '}]"':
        raise Refused(_CUT_SHORT)
    return "".join(pieces + unclosed[::-1])


def _respelled(token: str, is_key: bool) -> str:
    if token[0] in "\"'":
        return '"' + _ESCAPE_OR_QUOTE.sub(lambda found: _RESPELLED.get(found[0], found[0]), token[1:-1]) + '"'
    if token[0] == ",":
        return token[-1]
    return f'"{token}"' if is_key and token.isidentifier() else _PYTHON_WORDS.get(token, token)
