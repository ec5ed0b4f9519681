"""`bili demo`: see it work, with no key and no network."""

import math

import click
from rich.console import Console, Group
from rich.progress import BarColumn, MofNCompleteColumn, Progress
from rich.text import Text

from bili_addon.reports import cache, layout, pages, selection, totals
from bili_addon.reports.contents import Contents
from bili_addon.reports.wording import tokens
from bili_launcher import browsing
from bili_launcher.demo import stage, story
from bili_launcher.demo.model import Storyteller
from bili_launcher.reporting import print_page, store

_WIDEST, _AXIS, _ROWS = 100, 7, 9
_ROUND = 10_000  # tokens; each row stands for a multiple of this
_INTRODUCTION = (
    "The agent and the model are scripted, so this needs no key and no network. The launcher, the certificate "
    f"authority and the proxy between them are real. Tokens are priced as {story.MODEL}'s."
)


@click.command("demo")
@click.option("--web", is_flag=True, help="Then open the dashboard on it, until Ctrl-C.")
def command(web: bool) -> None:
    """Run a long scripted conversation through a real lane, and show the folds, the saving and a recall.

    It needs no key and no network, and leaves nothing behind.
    """
    console = Console()
    print_page(Group(Text("bili demo", "bold"), Text(_INTRODUCTION), ""))
    with stage.throwaway_home() as home:
        with Progress(
            "Model calls", BarColumn(), MofNCompleteColumn(), transient=True, disable=not console.is_terminal
        ) as progress:
            model = Storyteller(lambda: progress.advance(bar))
            bar = progress.add_task("", total=len(model.steps) + 2)
            answer = stage.converse(home, model, story.TASK, story.QUESTION)
        with store() as db:
            conversation, _ = selection.choose(db, home, None)
            timeline, sums = cache.timeline(db, conversation.id), totals.overall(db)
            remembered = _remembered(Contents(db, conversation.id))
        chart = _sawtooth(timeline, min(console.width, _WIDEST) - _AXIS)
        print_page(Group(chart, "", layout.table(["", "…"], pages.money(sums)), ""))
        print_page(Group(remembered, "", _recall(model, answer), ""))
        if web:
            browsing.serve(0, open_browser=True)
        else:
            click.echo("Next: `bili-launch CLIENT` for your agent; `bili demo --web` for the dashboard.")


def _sawtooth(timeline: cache.Timeline, width: int) -> Group:
    """A chart of the context at each call, with bili in front and the client alone behind."""
    top = _ROWS * _ROUND * math.ceil(max(*timeline.alone, *timeline.context) / _ROWS / _ROUND)
    ours, alone = (layout.chart(sizes, width, _ROWS, top) for sizes in (timeline.context, timeline.alone))
    legend = Text.assemble(("Context at each call", "bold"), "   ", ("█", "cyan"), " with bili   ", ("░", "dim"))
    rows = [legend + " the client alone, which compacts once"]
    for height, (front, back) in enumerate(zip(ours, alone, strict=True)):
        row = Text(f"{tokens(top * (_ROWS - height) / _ROWS) if height % 3 == 0 else '':>{_AXIS - 2}} │", "dim")
        cells = (
            (a, "not dim cyan") if a != " " else "░" if b != " " else " " for a, b in zip(front, back, strict=True)
        )
        rows.append(row + Text.assemble(*cells))
    return Group(*rows)


def _remembered(contents: Contents) -> Group:
    """What the model still sees of the first task."""
    rows = [("Rule", rule.text) for rule in contents.view.standing]
    rows += [("Finished", entry.task.outcome) for entry in contents.view.log if entry.task]
    return Group(Text("All that is left in view of the first task:", "bold"), layout.table(["", "…"], rows))


def _recall(model: Storyteller, answer: str) -> Group:
    """The last question, and how the model found its answer."""
    where = "had been folded out of the model's view" if model.had_lost_the_detail else "was still in view"
    found = [row for number, row in enumerate(model.found.splitlines()) if not number or story.DETAIL in row]
    rows: list[tuple[layout.Cell, layout.Cell]] = [
        ("User", story.QUESTION),
        ("Model", layout.line(f'search_context("{story.QUERY}"), which the client never sees', "dim")),
        *(("bili" * (not number), layout.line(row, "cyan")) for number, row in enumerate(found)),
        ("Model", answer),
    ]
    return Group(Text(f"A line from the first tool result {where}:", "bold"), layout.table(["", "…"], rows))
