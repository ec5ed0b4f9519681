"""Laying reports out with rich. No string is ever read as markup, and none can carry a terminal escape."""

import io
from collections.abc import Iterable

from rich.console import Console, RenderableType
from rich.table import Column, Table
from rich.text import Text

from bili_addon.reports.wording import one_line

_BARS = " ▁▂▃▄▅▆▇█"
_PLAIN_WIDTH = 120

type Cell = str | Text


def line(text: str, style: str = "") -> Text:
    """Any text as one safe line."""
    return Text(one_line(text), style)


def table(titles: Iterable[str], rows: Iterable[Iterable[Cell]]) -> Table:
    """A table with no frame.

    A title that begins with `>` heads figures. One that ends with `…` gives way where the terminal is narrow.
    """
    columns = [
        Column(title.strip(">…"), justify="right" if title[:1] == ">" else "left", no_wrap=not title.endswith("…"))
        for title in titles
    ]
    headed = any(column.header for column in columns)
    grid = Table(*columns, box=None, pad_edge=False, header_style="dim", show_header=headed)
    for row in rows:
        grid.add_row(*(line(cell) if isinstance(cell, str) else cell for cell in row))
    return grid


def chart(values: list[int], width: int, height: int, top: int) -> list[str]:
    """Rows of bars. Where values share a column, the largest shows."""
    width = min(width, len(values))
    columns = [max(values[len(values) * x // width : len(values) * (x + 1) // width]) for x in range(width)]
    eighths = [round(8 * height * value / max(top, 1)) for value in columns]

    def cell(filled: int, row: int) -> str:
        return _BARS[min(max(filled - 8 * row, 0), 8)]

    return ["".join(cell(filled, row) for filled in eighths) for row in reversed(range(height))]


def as_text(renderable: RenderableType) -> str:
    """A page as plain text, for a pipe."""
    buffer = io.StringIO()
    Console(file=buffer, width=_PLAIN_WIDTH, color_system=None).print(renderable)
    return "\n".join(row.rstrip() for row in buffer.getvalue().splitlines())
