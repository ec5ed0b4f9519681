"""The arguments of our tools, as models spell them."""

import json

import pytest

from bili_addon.fold.arguments import Refused, loosely

VALUE = {"content": [{"summary": 'It\'s "done": f() {}\n[x], \\d é'}], "whole": True}
CLEAN = json.dumps(VALUE)


@pytest.mark.parametrize(
    "text",
    [
        f"Here it is:\n```json\n{CLEAN}\n```\nAnything else?",
        repr(VALUE),
        CLEAN.replace("\\n", "\n"),
        CLEAN.replace("\\\\d", "\\d"),
        CLEAN.replace("}]", "},\n]").replace("true", "true,"),
        CLEAN.replace('"summary"', "summary"),
        json.dumps(dict(reversed(VALUE.items())))[:-2],
    ],
    ids=["fenced", "python", "raw newline", "stray backslash", "trailing commas", "bare key", "missing brackets"],
)
def test_a_slip_with_one_meaning_is_repaired(text):
    assert loosely(text) == VALUE


def test_a_summary_cut_at_any_character_is_refused():
    for end in range(CLEAN.index("It's"), CLEAN.index('"}]') + 1):
        with pytest.raises(Refused, match="cut off"):
            loosely(CLEAN[:end])


@pytest.mark.parametrize(
    "text", ['{"summary": "He set "a", "b": 1 and went on"}', '{"summary": "Use "} and more"}', '{"a": "x"}{"a": "y"}']
)
def test_no_guess_is_made_that_would_lose_part_of_a_summary(text):
    with pytest.raises(Refused):
        loosely(text)


@pytest.mark.parametrize("depth", [257, 100_000])
def test_arguments_nested_too_deeply_are_refused_by_name(depth):
    with pytest.raises(Refused, match="more than 256 levels"):
        loosely("[" * depth + "]" * depth)
