"""`bili tools`: the clients' tools, with their sizes, uses and costs."""

import click

from bili_addon.reports import tools
from bili_addon.reports.wording import one_line
from bili_addon.store import tool_uses
from bili_launcher.options import configuration
from bili_launcher.reporting import json_option, print_json, print_page, store


@click.command("tools")
@click.argument("client", required=False)
@json_option
def command(client: str | None, as_json: bool) -> None:
    """List each tool that a client declares, with its size, its last use and what it has cost.

    Without CLIENT, every client is listed. A large tool that has long been unused is dormant: it is declared in short
    until the model calls it. The settings compress.dormantTools and compress.awakeTools govern that.
    """
    settings = configuration({}).compress
    with store() as db:
        known = tool_uses.clients(db)
        if client and client.lower() not in known:
            others = f"; there is one for {', '.join(known)}" if known else ""
            raise click.ClickException(one_line(f"there is no record of the tools of {client}{others}"))
        reports = [tools.report(db, name, settings) for name in ([client.lower()] if client else known)]
    if as_json:
        print_json(reports)
        return
    if not reports:
        click.echo("No tool has been seen yet. `bili-launch CLIENT` starts a client, and `bili import` reads its logs.")
    for place, report in enumerate(reports):
        click.echo(nl=place > 0)
        print_page(tools.page(report))
