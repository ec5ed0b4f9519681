"""`compress`: the model hands in a summary. This answers a call that nobody asked for; see `summary` for the rest."""

from bili_addon.fold import summary
from bili_addon.fold.arguments import Refused
from bili_addon.fold.history import Json
from bili_addon.fold.tools.base import TEXT, ToolInput, ToolOutput, ToolSpec, object_schema


def on_offer(given: ToolInput) -> summary.SummaryRequest:
    """What the model may summarise now: nothing, unless there is enough to be worth a fold."""
    turns, limits = len(given.history), given.limits
    request = summary.offer(given.history, given.view, turns, limits, requested=True)
    if limits.to_tokens(request.nbytes) >= limits.worthwhile:
        return request
    return summary.checkpoint_only(given.view, turns, limits)


def _run(arguments: Json, given: ToolInput) -> ToolOutput:
    request = on_offer(given)
    if given.summary or not request.refs:
        raise Refused("Nothing is worth compressing now. Go on with the task.")
    accepted = summary.accept(request, arguments)
    return ToolOutput("Stored. It takes effect from your next step. Go on with the task.", summary=accepted)


_ENTRY = object_schema([], startId=TEXT, endId=TEXT, summary=TEXT)
_TEXTS = {"type": "array", "items": TEXT}
_ABOUT_TASKS: dict[str, Json] = {"taskBegan": TEXT, "finished": TEXT, "rules": _TEXTS, "lifted": _TEXTS}
_PARAMETERS = object_schema(["content"], content={"type": "array", "items": _ENTRY}, checkpoint=TEXT, **_ABOUT_TASKS)
TOOL = ToolSpec("compress", _PARAMETERS, priority=3, run=_run, description="Summarise old steps, when asked to.")
