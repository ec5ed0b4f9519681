"""`bili cache`: why the prompt cache missed, and whether folds paid back."""

import click
from rich.console import Group

from bili_addon.reports import cache, pages
from bili_addon.reports.data import as_data
from bili_launcher.reporting import choose, json_option, print_json, print_page, session_option, store


@click.command("cache")
@session_option
@click.option("--full", is_flag=True, help="List every fold and every miss.")
@json_option
def command(session: str | None, full: bool, as_json: bool) -> None:
    """Show why the prompt cache missed, what each fold cost, and whether it has paid back."""
    with store() as db:
        conversation, why = choose(db, session)
        report = cache.report(db, conversation.id)
    if as_json:
        print_json({"id": conversation.id, **as_data(report)})
    else:
        print_page(Group(pages.heading(conversation, why), "", pages.cache_report(report, full)))
