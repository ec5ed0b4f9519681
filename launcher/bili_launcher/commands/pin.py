"""`bili pin`: a rule that the model is told word for word."""

import click

from bili_addon.store import codec, pins
from bili_launcher.reporting import print_text, project, store

_LONGEST = 4000  # characters; a rule is repeated every few calls


@click.command("pin")
@click.argument("words", metavar="RULE", nargs=-1, required=True)
@click.option("-g", "--global", "everywhere", is_flag=True, help="Pin it for every project.")
def command(words: tuple[str, ...], everywhere: bool) -> None:
    """Pin a rule for this project. From its next call, the model is told it word for word, and reminded of it.

    \b
    bili pin "never edit src/types/index.ts"
    """
    rule = codec.storable(" ".join(words).strip())
    if not rule:
        raise click.UsageError("the rule is blank")
    if len(rule) > _LONGEST:
        raise click.UsageError(f"a rule can have {_LONGEST:,} characters at most, and this has {len(rule):,}")
    with store() as db:
        pins.add(db, None if everywhere else project(), rule)
    print_text(f"Pinned {'everywhere' if everywhere else f'in {project()}'}: {rule}")
