"""Reshaping tools' definitions: the short form of a dormant tool, and the strict form of ours.

A dormant tool keeps the names and types of its parameters. Many servers decode a call by its declared schema, and
with no types they would turn numbers and lists into text, or allow no arguments at all.

The wording here is part of running conversations' prefixes, so a change needs a new `fold.view.LAYOUT`.
"""

import json
import re
from typing import Any

from bili_addon.fold.history import Json, byte_size
from bili_addon.wire.parts import without

_SCHEMA_KEYS = ("input_schema", "parameters", "parametersJsonSchema", "parameters_json_schema")
_ABOUT_USE = ("input_examples", "output_schema", "response", "responseJsonSchema", "response_json_schema")
_NOT_FOR_THE_MODEL = ("name", "description", "type", "strict", "cache_control", "eager_input_streaming")
_DORMANT = "(Dormant: call it with no arguments to load its full definition.)"
_SENTENCE_END = re.compile(r"(?<!e\.g\.)(?<!i\.e\.)(?<=[.!?])\s|(?<=[。！？])|\n\s*\n|\n(?=\s*[-*#])")  # noqa: RUF001
_HEADINGS = re.compile(r"\A(?:\s*#+ [^\n]*\n)+")
_LONGEST_SENTENCE = 240

# JSON Schema's keywords, by what they hold.
_NAMED_SCHEMAS = ("properties", "$defs", "definitions")
_INNER_SCHEMAS = ("items", "prefixItems", "anyOf", "any_of", "oneOf", "allOf", "additionalProperties")
_SHAPE = ("type", "$ref", "nullable")
_VALUES = ("enum", "const")


def make_dormant(function: Json) -> None:
    """Reduce a function's definition to its name, its first sentence and the bare shape of its parameters."""
    strict = function.get("strict") is True
    function["description"] = f"{_first_sentence(str(function.get('description') or ''))} {_DORMANT}".lstrip()
    for key in _SCHEMA_KEYS:
        if key in function:
            function[key] = _shape(function[key], strict)
    for key in _ABOUT_USE:
        function.pop(key, None)


def dormant_saving(function: Json) -> int:
    """By how many bytes the dormant form is smaller."""
    short = dict(function)
    make_dormant(short)
    return byte_size(json.dumps(function, ensure_ascii=False)) - byte_size(json.dumps(short, ensure_ascii=False))


def in_full(function: Json) -> str:
    """A definition as text for the model: its description, then its parameters."""
    rest = json.dumps(without(function, *_NOT_FOR_THE_MODEL), ensure_ascii=False)
    return f"{function.get('description') or ''}\n\n{rest}".lstrip()


def strict_form(schema: Json) -> Json:
    """One of our schemas as strict mode wants it: closed, with every property required and the optional nullable."""
    if "items" in schema:
        return schema | {"items": strict_form(schema["items"])}
    if "properties" not in schema:
        return schema
    properties = {name: strict_form(inner) for name, inner in schema["properties"].items()}
    for name in properties.keys() - schema.get("required", ()):
        properties[name] = {"anyOf": [properties[name], {"type": "null"}]}
    return schema | {"properties": properties, "required": list(properties), "additionalProperties": False}


def encrypted_parameters(function: Json) -> set[str]:
    """The parameters whose values the provider encrypts."""
    schema = function.get("parameters")
    properties = schema.get("properties") if isinstance(schema, dict) else None
    if not isinstance(properties, dict):
        return set()
    return {name for name, inner in properties.items() if isinstance(inner, dict) and inner.get("encrypted")}


def _first_sentence(description: str) -> str:
    """The first sentence after any headings, on one line."""
    prose = (_HEADINGS.sub("", description) or description).strip()
    sentence = " ".join(_SENTENCE_END.split(prose[: 4 * _LONGEST_SENTENCE], maxsplit=1)[0].split())
    return sentence if len(sentence) <= _LONGEST_SENTENCE else sentence[:_LONGEST_SENTENCE] + "…"


def _shape(schema: Any, strict: bool) -> Any:
    """A schema without its prose and its limits. A strict one stays closed, since it would be refused otherwise."""
    if isinstance(schema, list):
        return [_shape(inner, strict) for inner in schema]
    if not isinstance(schema, dict):
        return schema
    shape: Json = {}
    for key, value in schema.items():
        closes = key == "required" or (key == "additionalProperties" and value is False)
        if closes and not strict:
            continue
        if key in _NAMED_SCHEMAS and isinstance(value, dict):
            shape[key] = {name: _shape(inner, strict) for name, inner in value.items()}
        elif key in _INNER_SCHEMAS:
            shape[key] = _shape(value, strict)
        elif closes or key in _SHAPE or (key in _VALUES and "type" not in schema):
            shape[key] = value
    return shape
