"""`bili unpin`: take a rule back."""

import sqlite3
from pathlib import Path

import click

from bili_addon.store import pins, rules
from bili_addon.store.pins import Pin
from bili_addon.store.rules import StatedRule
from bili_launcher.reporting import print_text, store


@click.command("unpin")
@click.argument("words", metavar="NUMBER|TEXT", nargs=-1, required=True)
def command(words: tuple[str, ...]) -> None:
    """Take back a pinned or stated rule, named by its number in `bili pins` or by a part of its text."""
    named = " ".join(words).strip()
    with store() as db:
        found = _matching(db, named)
        # One rule may have been both pinned and stated, or stated in several conversations.
        if len({rule.text for rule in found}) != 1 or sum(isinstance(rule, Pin) for rule in found) > 1:
            cause = f"{len(found)} rules match" if found else "no rule matches"
            raise click.ClickException(f"{cause} {named!r}; `bili pins` gives their numbers")
        places = [_end(db, rule) for rule in found]
    print_text(f"Unpinned {' and '.join(places)}: {found[0].text}")


def _matching(db: sqlite3.Connection, named: str) -> list[Pin | StatedRule]:
    if named.isdecimal():
        return [pin for pin in pins.every(db) if str(pin.id) == named]
    if rules.looks_like_an_id(named):
        return [rule for rule in rules.stated(db, None) if rule.id == named.lower()]
    here: list[Pin | StatedRule] = [*pins.holding_in(db, Path.cwd()), *rules.stated(db, Path.cwd())]
    partly = [rule for rule in here if named and named.casefold() in rule.text.casefold()]
    return [rule for rule in partly if rule.text == named] or partly


def _end(db: sqlite3.Connection, rule: Pin | StatedRule) -> str:
    """End a rule, and say where it held."""
    if isinstance(rule, StatedRule):
        rules.end(db, rule)
        return f"in {rule.place}"
    pins.remove(db, rule)
    return f"in {rule.project}" if rule.project else "everywhere"
