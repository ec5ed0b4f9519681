"""`bili unpin`: take a rule back."""

from pathlib import Path

import click

from bili_addon.store import pins
from bili_launcher.reporting import print_text, store


@click.command("unpin")
@click.argument("words", metavar="NUMBER|TEXT", nargs=-1, required=True)
def command(words: tuple[str, ...]) -> None:
    """Take back a rule, named by its number in `bili pins` or by a part of its text."""
    named = " ".join(words).strip()
    with store() as db:
        here = pins.holding_in(db, Path.cwd())
        if named.isdecimal():
            found = [pin for pin in pins.every(db) if str(pin.id) == named]
        else:
            partly = [pin for pin in here if named and named.casefold() in pin.text.casefold()]
            found = [pin for pin in partly if pin.text == named] or partly
        if len(found) != 1:
            cause = f"{len(found)} rules match" if found else "no rule matches"
            raise click.ClickException(f"{cause} {named!r}; `bili pins` gives their numbers")
        pins.remove(db, found[0])
    print_text(f"Unpinned {f'in {found[0].project}' if found[0].project else 'everywhere'}: {found[0].text}")
