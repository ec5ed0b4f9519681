"""`bili pins`: the pinned rules, and the lasting rules that were stated in conversations."""

from pathlib import Path

import click

from bili_addon.fold.history import Json
from bili_addon.reports.layout import table
from bili_addon.store import pins, rules
from bili_launcher.reporting import json_option, print_json, print_page, store


@click.command("pins")
@click.option("-a", "--all", "every", is_flag=True, help="List other projects' rules too.")
@json_option
def command(every: bool, as_json: bool) -> None:
    """List the rules that hold here, each with its origin and the number that `bili unpin` takes.

    A pinned rule holds in every conversation. One that you stated in a conversation holds in that conversation.
    """
    with store() as db:
        pinned = pins.every(db) if every else pins.holding_in(db, Path.cwd())
        stated = rules.stated(db, None if every else Path.cwd())
    if as_json:
        print_json([*({**vars(pin), "origin": None} for pin in pinned), *map(_as_json, stated)])
    elif pinned or stated:
        rows = [(str(pin.id), pin.text, pin.project or "everywhere", "bili pin") for pin in pinned]
        rows += [(rule.id, rule.text, rule.place, _origin(rule)) for rule in stated]
        print_page(table([">Number", "Rule…", "Holds in…", "Origin"], rows))
    else:
        click.echo(f'No rule is pinned{"" if every else " here"}. `bili pin "RULE"` pins one.')


def _as_json(rule: rules.StatedRule) -> Json:
    origin = {"conversation": rule.conversation, "ref": rule.ref, "date": rule.date, "speaker": rule.speaker}
    return {"id": rule.id, "project": rule.project, "text": rule.text, "origin": origin}


def _origin(rule: rules.StatedRule) -> str:
    return f"{rule.ref}, {rule.date}" if rule.date else rule.ref
