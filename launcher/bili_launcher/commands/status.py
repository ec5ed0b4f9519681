"""`bili status`: whether it is working, and what it has saved."""

import click

from bili_addon.reports.health import Condition
from bili_addon.reports.sessions import Overview
from bili_addon.reports.wording import counted, tokens
from bili_launcher.overview import gather
from bili_launcher.reporting import json_option, print_json, print_page, session_option


@click.command("status")
@session_option
@click.option("--line", is_flag=True, help="Print one short line, for a status bar.")
@json_option
def command(session: str | None, line: bool, as_json: bool) -> None:
    """Show whether each proxy is working, then a conversation's window, budget and saving."""
    overview = gather(session)
    if as_json:
        print_json(overview)
    elif line:
        click.echo(_line(overview))
    else:
        from bili_addon.reports import pages  # A status bar asks often, and should not wait for rich to load.

        print_page(pages.status(overview))


def _line(overview: Overview) -> str:
    proxy, session = next(iter(overview.proxies), None), overview.session
    words = ["not running" if not proxy else proxy.state.value * (proxy.state is not Condition.MANAGED)]
    if session and (status := session.conversation.status):
        words += [f"{tokens(status.context)}/{tokens(status.ledgers.budget)}", counted(session.totals.folds, "fold")]
        words += [session.totals.saving, "looping" * bool(status.loop)]
    warnings = len(proxy.warnings if proxy else []) + bool(overview.store_error)
    words += [counted(warnings, "warning")] * bool(warnings)
    return f"bili {' · '.join(filter(None, words)) or Condition.MANAGED}"
