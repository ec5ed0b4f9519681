"""`acp_status`: tells the model where the tokens of its context go."""

from bili_addon.fold.history import Json
from bili_addon.fold.tools.base import ToolInput, ToolOutput, ToolSpec, object_schema
from bili_addon.fold.tools.compress import on_offer


def _run(_arguments: Json, given: ToolInput) -> ToolOutput:
    return ToolOutput(f"{given.ledgers().table()}\nFolds so far: {given.view.folds}\n{on_offer(given).ranges}")


TOOL = ToolSpec("acp_status", object_schema([]), priority=4, run=_run, description="Show the context budget.")
