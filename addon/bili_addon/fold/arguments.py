"""Reading the arguments of our tools as models really write them."""

import json
from typing import Any

import json_repair

from bili_addon.fold.history import Json, Part

_LONGEST_REPAIR = 100_000


class Refused(Exception):
    """A call that changes nothing. The message is for the model."""


def loosely(text: str) -> Any:
    """Repairs fences, single quotes, raw newlines and a missing brace, but not a text that was cut short."""
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        ending = text.rstrip().removesuffix("```").rstrip()
    if len(text) > _LONGEST_REPAIR or not ending.endswith(("}", "]", '"', "'")) or ending.endswith('\\"'):
        raise Refused("the arguments are not complete JSON; they may have been cut off")
    try:
        return json_repair.loads(text, skip_json_loads=True)
    except (ValueError, RecursionError):
        raise Refused("the arguments are nested too deeply") from None


def arguments_of(part: Part) -> Json:
    """Those of a call, or those that a model with no tools wrote as its reply."""
    value = loosely(part.text) if part.text.strip() else part.arguments
    if not isinstance(value, dict):
        raise Refused("the arguments must be one JSON object")
    return value
