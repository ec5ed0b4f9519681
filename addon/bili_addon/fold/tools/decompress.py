"""`decompress`: gives the model an original back, a page at a time."""

from bili_addon.fold.history import Json
from bili_addon.fold.restore import LONGEST_PAGE, restore
from bili_addon.fold.tools.base import NUMBER, TEXT, ToolInput, ToolOutput, ToolSpec, object_schema, whole_number

_SHORTEST_PAGE = 500  # characters


def _run(arguments: Json, given: ToolInput) -> ToolOutput:
    ends = [str(arguments[key]) for key in ("startId", "endId") if arguments.get(key)]
    target = "-".join(ends) or str(arguments.get("blockId") or arguments.get("ref") or "")
    page = restore(
        given.archive,
        target,
        length=min(LONGEST_PAGE, max(given.limits.room // 2, _SHORTEST_PAGE)),
        page=whole_number(arguments, "page", 1),
        lines=str(arguments.get("lines") or "").strip("[]"),
        pattern=str(arguments.get("pattern") or ""),
    )
    text = page.text or target
    if page.more:
        text += f'\n[Page {page.number}. For the rest, call again with "page": {page.number + 1}]'
    return ToolOutput(text, page.media)


_PARAMETERS = object_schema(["blockId"], blockId=TEXT, lines=TEXT, pattern=TEXT, page=NUMBER)
TOOL = ToolSpec("decompress", _PARAMETERS, priority=2, run=_run)
