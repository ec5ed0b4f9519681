"""`bili pins`: the pinned rules."""

from pathlib import Path

import click

from bili_addon.reports.layout import table
from bili_addon.store import pins
from bili_launcher.reporting import json_option, print_json, print_page, store


@click.command("pins")
@click.option("-a", "--all", "every", is_flag=True, help="List other projects' rules too.")
@json_option
def command(every: bool, as_json: bool) -> None:
    """List the rules that hold here, each with the number that `bili unpin` takes."""
    with store() as db:
        listed = pins.every(db) if every else pins.holding_in(db, Path.cwd())
    if as_json:
        print_json(listed)
    elif listed:
        rows = [(str(pin.id), pin.text, pin.project or "everywhere") for pin in listed]
        print_page(table([">Number", "Rule…", "Holds in…"], rows))
    else:
        click.echo(f'No rule is pinned{"" if every else " here"}. `bili pin "RULE"` pins one.')
