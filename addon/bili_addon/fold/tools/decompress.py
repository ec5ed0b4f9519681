"""`decompress`: gives the model an original back, a page at a time."""

from bili_addon.fold import earlier
from bili_addon.fold.history import Json
from bili_addon.fold.restore import LONGEST_PAGE, restore, split_target
from bili_addon.fold.tools.base import NUMBER, TEXT, ToolInput, ToolOutput, ToolSpec, object_schema, whole_number

_SHORTEST_PAGE = 500  # characters


def _run(arguments: Json, given: ToolInput) -> ToolOutput:
    """One page of the target. Models name it under several keys, and write `lines` as a list too."""
    ends = [str(arguments[key]) for key in ("startId", "endId") if arguments.get(key)]
    target = "-".join(ends) or str(arguments.get("blockId") or arguments.get("ref") or "")
    conversation, target = split_target(target)
    line, description = given.archive.line(conversation)
    page = restore(
        line,
        target,
        length=min(LONGEST_PAGE, max(given.limits.room // 2, _SHORTEST_PAGE)),
        page=whole_number(arguments, "page", 1),
        lines=str(arguments.get("lines") or "").strip("[]"),
        pattern=str(arguments.get("pattern") or ""),
    )
    text = page.text or target
    if description:
        text = f"{earlier.heading(given.archive.provider, description)}\n{text}"
    if page.more:
        text += f'\n[Page {page.number}. For the rest, call again with "page": {page.number + 1}]'
    return ToolOutput(text, page.media)


_DESCRIPTION = "Restore folded history by ref (m00042) or summary (b3). lines: 10-40."
_PARAMETERS = object_schema(["blockId"], blockId=TEXT, lines=TEXT, pattern=TEXT, page=NUMBER)
TOOL = ToolSpec("decompress", _PARAMETERS, priority=2, run=_run, description=_DESCRIPTION)
