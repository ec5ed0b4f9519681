"""Writes the tables of docs/configuration.md. Run `python -m bili_addon.config.reference docs/configuration.md`."""

import json
import re
import sys
from pathlib import Path
from typing import get_args

from pydantic.fields import FieldInfo

from bili_addon.config.document import Section, fields, spell
from bili_addon.config.packs import PackFile
from bili_addon.config.schema import Compress, Model, Provider, Settings, variable_of
from bili_addon.config.values import Form

_TABLES: dict[str, type[Section]] = {
    "settings": Settings,
    "compress": Compress,
    "provider": Provider,
    "model": Model,
    "pack": PackFile,
}


def refreshed(page: str) -> str:
    """The page with a current table between each pair of markers."""
    marked = r"(?s)(<!-- table: (\w+) -->\n).*?(<!-- end -->)"
    return re.sub(marked, lambda match: match[1] + _table(_TABLES[match[2]]) + match[3], page)


def _table(section: type[Section]) -> str:
    rows = ["| Key | Default | Meaning | Accepts |", "|---|---|---|---|"]
    for key, field in fields(section):
        if key[0] == "compress":  # It has a table of its own.
            continue
        variable = f"<br>`{name}`" if (name := variable_of(field)) else ""
        default = "unset" if field.default is None else f"`{json.dumps(field.default)}`"
        rows.append(f"| `{spell(key)}`{variable} | {default} | {field.description} | {_form(field).words} |")
    return "\n".join(rows) + "\n"


def _form(field: FieldInfo) -> Form:
    # An optional setting keeps its annotations inside the union.
    nested = (note for member in get_args(field.annotation) for note in get_args(member))
    return next(note for note in (*field.metadata, *nested) if isinstance(note, Form))


if __name__ == "__main__":
    file = Path(sys.argv[1])
    file.write_text(refreshed(file.read_text("utf-8")), "utf-8")
