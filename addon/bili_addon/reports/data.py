"""Reports as JSON values."""

from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any

_PLAIN = (str, int, float)


def as_data(value: Any) -> Any:
    """The value as JSON's own types. A dataclass gives its fields and its properties, named in camel case."""
    if value is None or isinstance(value, _PLAIN):
        return value
    if is_dataclass(value):
        return {key: as_data(getattr(value, name)) for name, key in _keys(value.__class__).items()}
    if isinstance(value, dict):
        return {key: as_data(item) for key, item in value.items()}
    return [as_data(item) for item in value] if isinstance(value, list | tuple) else value


@cache
def _keys(kind: type) -> dict[str, str]:
    """A dataclass's fields and properties, each with its name in JSON."""
    names = [field.name for field in fields(kind)]
    names += [name for name, member in vars(kind).items() if isinstance(member, property)]
    return {name: name[0] + name.title().replace("_", "")[1:] for name in names}
