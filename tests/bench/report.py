"""Figures, each printed beside its target as soon as it is known, and kept for --json."""

import operator
import sys
from statistics import fmean

from rich import box
from rich.console import Console
from rich.markup import escape
from rich.table import Table

COMPARISONS = {"<=": operator.le, "<": operator.lt, ">=": operator.ge, "=": operator.eq}
LEVEL = 1.15  # the growth that still counts as level


def shown(value):
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.{1 if abs(value) >= 100 else 2}f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


class Report:
    def __init__(self):
        self.sections = {}
        self._console = Console(highlight=False, width=120)

    def begin(self, name):
        self._section = self.sections[name] = {"figures": {}, "tables": {}}
        self._console.print(f"\n[bold]{name}")

    def figure(self, name, value, comparison=None, target=None):
        entry, verdict = {"value": value}, ""
        if comparison:
            met = COMPARISONS[comparison](value, target)
            entry |= {"target": f"{comparison} {shown(target)}", "met": met}
            verdict = f"target {entry['target']:12} " + ("[green]met" if met else "[red]MISSED")
        self._section["figures"][name] = entry
        self._console.print(f"  {escape(name):72} {escape(shown(value)):>10}   {verdict}".rstrip())

    def progress(self, text):
        print(f"  {text}", file=sys.stderr)

    def level(self, name, series):
        """The first stretch is left out: it starts from an empty context."""
        settled = series[1:] or series
        half = max(1, len(settled) // 2)
        growth = fmean(settled[-half:]) / max(fmean(settled[:half]), 1)
        self.figure(f"{name}, later half over earlier half", growth, "<=", LEVEL)

    def table(self, title, rows):
        self._section["tables"][title] = rows
        columns = list(dict.fromkeys(column for row in rows for column in row))
        table = Table(title=f"  {title}", title_justify="left", box=box.SIMPLE_HEAD)
        for column in columns:
            table.add_column(escape(column), justify="left" if isinstance(rows[0].get(column), str) else "right")
        for row in rows:
            table.add_row(*(escape(shown(row.get(column, ""))) for column in columns))
        self._console.print(table)
