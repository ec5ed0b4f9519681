"""Tool results that come wrapped in JSON, as the text that they hold.

A wrapped result is one long line in which `\\n` and `\\u6570` stand for characters. Search, line numbers and stubs all
use the decoded text instead. The stored original, and what `decompress` gives for a whole ref, stay as they came.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from bili_addon.fold.actions import leaves
from bili_addon.fold.history import Kind, Part

_OPENING = re.compile(r'\s*(?=[{\["])')
_ESCAPE = re.compile(r'\\[ntru"]')
_ESCAPED_NON_ASCII = re.compile(r"(?<!\\)\\u(?!00[0-7])[0-9a-fA-F]{4}")
_DECODER = json.JSONDecoder(strict=False, parse_float=str, parse_int=str, parse_constant=str)
_MOST_WRAPPERS = 3  # a client's, around an MCP server's, around an API's


def readable(part: Part) -> str:
    """The text by which a part is searched, and its lines are numbered."""
    return unwrapped(part.text) if part.kind is Kind.RESULT else part.content


def unwrapped(text: str, wrappers: int = _MOST_WRAPPERS) -> str:
    """The text inside a JSON wrapper, then its other fields as `key: value` lines. Any other text is returned as it is.

    The main string comes first and bare, so that its lines keep their own numbers.
    """
    if not (wrappers and _OPENING.match(text) and _hides_text(text)):
        return text
    try:
        values, rest = _leading_values(text)
        fields = [(key, unwrapped(_spelled(value), wrappers - 1)) for key, value in leaves(values)]
    except RecursionError:
        return text
    if not fields or not _hides_text(text[: len(text) - len(rest)]):
        return text
    return "\n".join([*_lines(fields), rest] if rest.strip() else _lines(fields))


def _hides_text(text: str) -> bool:
    """False for JSON with no escapes, and for a JSON file laid out in lines, whose line numbers must hold."""
    lines = text.strip().count("\n")
    if not lines:
        return bool(_ESCAPE.search(text))
    return text.count("\\n") >= lines or bool(_ESCAPED_NON_ASCII.search(text))


def _leading_values(text: str) -> tuple[list[Any], str]:
    """The JSON values that the text begins with, and what follows them, such as a client's hint."""
    values, end = [], 0
    while opening := _OPENING.match(text, end):
        try:
            value, end = _DECODER.raw_decode(text, opening.end())
        except ValueError:
            break
        values.append(value)
        if text[end : end + 1] == " ":  # prose may begin with a bracket or a quotation
            break
    return values, text[end:].lstrip("\n")


def _spelled(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _lines(fields: list[tuple[str, str]]) -> Iterator[str]:
    main = _main_field(fields)
    if main is not None:
        yield fields[main][1].removesuffix("\n")
    for position, (key, value) in enumerate(fields):
        if position != main:
            yield f"{key}: {value}" if key else value


def _main_field(fields: list[tuple[str, str]]) -> int | None:
    """The position of the string that the wrapper is there to carry. A list of records has none."""
    keys = [key for key, _ in fields]
    several_lines = [position for position, (_, value) in enumerate(fields) if "\n" in value]
    longest = max(several_lines, key=lambda position: len(fields[position][1]), default=None)
    return longest if longest is not None and keys.count(keys[longest]) == 1 else None
