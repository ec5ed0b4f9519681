"""How deep JSON may be. Whatever is within the limit can be walked by recursion."""

from typing import Any

MAX_DEPTH = 256


def depth_of(value: Any) -> int:
    """The number of objects and arrays around the innermost value."""
    depth, level = 0, [value]
    while containers := [item for item in level if isinstance(item, (dict, list))]:
        depth += 1
        level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    return depth
