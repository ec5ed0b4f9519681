"""Reads a JSON file against a schema, and says precisely what is wrong with it."""

import difflib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel
from pydantic.fields import FieldInfo

from bili_addon.redaction import redact

type Key = tuple[str, ...]
type Tree = dict[str, Any]


class ConfigError(Exception):
    """A setting that cannot be used. The message is one line, fit to show as it is."""


class Section(BaseModel):
    """An object in a file: camelCase there, snake_case here."""

    model_config = ConfigDict(frozen=True, alias_generator=to_camel, populate_by_name=True, defer_build=True)

    @classmethod
    def settings(cls) -> dict[str, FieldInfo]:
        return {to_camel(name): field for name, field in cls.model_fields.items()}


def section_in(field: FieldInfo) -> type[Section] | None:
    """The section that a field holds, alone or as the values of a table."""
    kinds = (field.annotation, *get_args(field.annotation))
    return next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Section)), None)


def is_table(field: FieldInfo) -> bool:
    """Whether the field's keys are the user's own: URLs or names of models."""
    return get_origin(field.annotation) is dict


def fields(section: type[Section], at: Key = ()) -> Iterator[tuple[Key, FieldInfo]]:
    """Every setting of a section and of the sections in it, leaving out tables."""
    for name, field in section.settings().items():
        if not (inner := section_in(field)):
            yield (*at, name), field
        elif not is_table(field):
            yield from fields(inner, (*at, name))


def spell(key: Key) -> str:
    parts = (f".{part}" if part.isidentifier() else f"[{json.dumps(redact(part))}]" for part in key)
    return "".join(parts).removeprefix(".")


def read(file: Path) -> Tree:
    """Parse a file that may have comments and trailing commas."""
    import json5  # Most launches have no file to read.

    try:
        text = file.read_text("utf-8-sig")
        is_blank = not re.sub(r"(?s)//[^\n]*|/\*.*?\*/", "", text).strip()
        tree = {} if is_blank else json5.loads(text, allow_duplicate_keys=False)
    except OSError as error:
        raise ConfigError(f"{file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{file}: not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        cause = str(error).replace("<string>:", "line ", 1).replace("\n", "\\n")
        raise ConfigError(f"{file}: not valid JSON: {cause}") from None
    if not isinstance(tree, dict):
        raise ConfigError(f"{file}: must hold one object, in braces")
    return tree


def prune(tree: Any, section: type[Section], unknown: Callable[[Key, type[Section]], None], at: Key = ()) -> Any:
    """The tree without its nulls, which mean "unset", and without the keys that it hands to `unknown`."""
    if not isinstance(tree, dict):
        return tree
    kept: Tree = {}
    known = section.settings()
    for name, value in tree.items():
        key = (*at, name)
        if value is None or name.startswith(("$", "//", "_", "#")):  # "$schema", and comments written as keys
            continue
        if name not in known:
            unknown(key, section)
        elif not (inner := section_in(known[name])):
            kept[name] = value
        elif is_table(known[name]) and isinstance(value, dict):
            rows = {row: entry for row, entry in value.items() if entry is not None}
            kept[name] = {row: prune(entry, inner, unknown, (*key, row)) for row, entry in rows.items()}
        else:
            kept[name] = prune(value, inner, unknown, key)
    return kept


def suggest(name: str, choices: Mapping[str, str]) -> str:
    """A question that offers the choice nearest to `name`, or nothing."""
    lowered = {spelling.lower(): choice for spelling, choice in choices.items()}
    near = difflib.get_close_matches(name.lower(), lowered, n=1, cutoff=0.75)
    return f"; did you mean {lowered[near[0]]}?" if near else ""


def validate[S: Section](section: type[S], tree: Tree, source: str) -> S:
    try:
        return section.model_validate(tree)
    except ValidationError as failure:
        error = failure.errors()[0]
    key = tuple(map(str, error["loc"]))
    where = f"{source}: {spell(key)}"
    if error["type"] == "value_error":
        raise ConfigError(f"{where}: {error['ctx']['error']}")
    form = error["msg"] if error["type"] == "form" else "an object, in braces"
    given = json.dumps(error["input"], default=str)
    # A proxy URL that does not parse may have its password anywhere.
    shown = "" if "@" in given or len(given) > 60 else f", not {redact(given)}"
    raise ConfigError(f"{where} must be {form}{shown}")
