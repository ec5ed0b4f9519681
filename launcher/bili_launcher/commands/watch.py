"""`bili watch`: the status, live."""

import json
import time
from contextlib import suppress

import click
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from bili_addon.reports import cache, layout, pages
from bili_addon.reports.data import as_data
from bili_addon.reports.sessions import Overview
from bili_addon.reports.wording import counted, tokens
from bili_launcher.overview import gather
from bili_launcher.reporting import session_option, store

_SECONDS = 1
_TALLEST_CHART = 8


@click.command("watch")
@session_option
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON at each change.")
def command(session: str | None, as_json: bool) -> None:
    """Follow the status and the context's size until Ctrl-C."""
    console, shown = Console(), gather(session)
    with suppress(KeyboardInterrupt):
        if console.is_terminal and not as_json:
            with Live(console=console, screen=True, auto_refresh=False) as live:
                while True:
                    live.update(_screen(gather(session), console), refresh=True)
                    time.sleep(_SECONDS)
        while True:
            click.echo(json.dumps(as_data(shown)) if as_json else f"{layout.as_text(pages.status(shown))}\n")
            while (now := gather(session)) == shown:
                time.sleep(_SECONDS)
            shown = now


def _screen(overview: Overview, console: Console) -> Group:
    """The status page, with a chart of the context below it if there is room."""
    page = pages.status(overview)
    height = min(console.height - len(console.render_lines(page)) - 2, _TALLEST_CHART)
    if not overview.session or height < 1:
        return page
    with store() as db:
        sizes = cache.timeline(db, overview.session.conversation.id).context[-console.width :]
    top = max(sizes, default=0)
    bars = Text("\n".join(layout.chart(sizes, console.width, height, top)), "cyan")
    return Group(
        page, "", Text(f"Context over the last {counted(len(sizes), 'call')}, up to {tokens(top)}", "dim"), bars
    )
