"""`bili search`: find lines in a conversation's originals and summaries."""

import click

from bili_addon.fold.search import listed, search
from bili_addon.reports.contents import Contents
from bili_launcher.reporting import chosen, json_option, print_json, print_text, session_option, store


@click.command("search")
@click.argument("words", metavar="WORDS...", nargs=-1, required=True)
@session_option
@click.option("-n", "--limit", type=click.IntRange(1), default=20, metavar="N", help="At most N lines. Default: 20.")
@json_option
def command(words: tuple[str, ...], session: str | None, limit: int, as_json: bool) -> None:
    """Search all that a conversation ever held, folded or not. `bili show REF` prints what a line came from.

    Rare words count for more. Double quotes inside the query make a phrase. With no match, the status is 1.
    """
    with store() as db:
        hits = search(Contents(db, chosen(db, session).id).originals, " ".join(words), limit)
    if as_json:
        print_json(hits)
    elif hits:
        print_text(listed(hits))
    if not hits:
        raise click.ClickException("no line matches; try fewer or other words")
