"""When a tool of the client's is worth making dormant."""

from fnmatch import fnmatchcase

from bili_addon.config.schema import Compress
from bili_addon.store.tool_uses import ToolRecord

LEAST_SAVING = 1000  # bytes
# Waking a tool reads the context once more, which costs about as much as a tool of 1K tokens does in this many calls.
IDLE_CALLS = 40
_IDLE_CALLS_AFTER_USE, _IDLE_SECONDS_AFTER_USE = 1000, 30 * 86_400
_ALWAYS_AWAKE = ("*skill*",)  # its description lists the skills, so the model could not tell when to wake it


def long_unused(tool: ToolRecord, imported_calls: int, now: float) -> bool:
    """Whether a tool has gone unused for long. `imported_calls` are the client's that are known from its logs."""
    if not tool.used_at:
        return tool.idle_calls + imported_calls >= IDLE_CALLS
    return tool.idle_calls >= _IDLE_CALLS_AFTER_USE and now - tool.used_at >= _IDLE_SECONDS_AFTER_USE


def kept_awake(name: str, settings: Compress) -> bool:
    """Whether a tool is never dormant, by the user's settings or by its kind."""
    globs = (*_ALWAYS_AWAKE, *settings.awake_tools)
    return not settings.dormant_tools or any(fnmatchcase(name.lower(), glob.lower()) for glob in globs)
