"""`bili status`: whether it is working, and what it has saved.

A status bar runs `--line` every few seconds, so nothing is imported here until it is known to be needed.
"""

import click

from bili_launcher import enclosing
from bili_launcher.report_options import json_option, session_option


@click.command("status")
@session_option
@click.option("--line", is_flag=True, help="Print one short line, for a status bar.")
@json_option
def command(session: str | None, line: bool, as_json: bool) -> None:
    """Show whether each proxy is working, then a conversation's size, why it has or has not folded, and its saving."""
    if line and not as_json and session is None and (own_line := enclosing.status_line()):
        click.echo(own_line)
        return
    from bili_addon.reports.line import status_line
    from bili_launcher.overview import gather
    from bili_launcher.reporting import print_json, print_page

    overview = gather(session)
    if as_json:
        print_json(overview)
    elif line:
        click.echo(status_line(overview))
    else:
        from bili_addon.reports import pages

        print_page(pages.status(overview))
