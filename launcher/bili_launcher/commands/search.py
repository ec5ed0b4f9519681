"""`bili search`: find lines in the originals and summaries of one conversation, or of many."""

import sqlite3
from dataclasses import replace

import click

from bili_addon.fold.search import find, listed
from bili_addon.fold.search.periods import EXAMPLES
from bili_addon.store.library import Library
from bili_launcher.options import say
from bili_launcher.reporting import chosen, json_option, print_json, print_text, project, session_option, store


@click.command("search")
@click.argument("words", metavar="WORDS...", nargs=-1, required=True)
@session_option
@click.option("-p", "--project", "whole_project", is_flag=True, help="Search all of this project's conversations.")
@click.option("-a", "--all", "everything", is_flag=True, help="Search every project's conversations.")
@click.option("--when", default="", metavar="PERIOD", help=f"Only in this period, such as {EXAMPLES}.")
@click.option("--since", default="", metavar="PERIOD", help="Only from the start of this period on.")
@click.option("--until", default="", metavar="PERIOD", help="Only up to the end of this period.")
@click.option("-n", "--limit", type=click.IntRange(1), default=20, metavar="N", help="At most N lines. Default: 20.")
@click.option(
    "-C", "--context", type=click.IntRange(0, 2), default=1, metavar="N", help="Lines around each. Default: 1."
)
@json_option
def command(
    words: tuple[str, ...],
    session: str | None,
    whole_project: bool,
    everything: bool,
    when: str,
    since: str,
    until: str,
    limit: int,
    context: int,
    as_json: bool,
) -> None:
    """Search all that a conversation ever held, folded or not. `bili show REF` prints what a line came from.

    Give keywords, an identifier, a path or a whole question. Double quotes inside the query make a phrase. With no
    match, the status is 1.
    """
    if when and (since or until):
        raise click.UsageError("give either --when, or --since and --until")
    period = f"{since}..{until}" if since or until else when
    with store() as db:
        found = find(_library(db, session, whole_project, everything), " ".join(words), limit, period)
    hits = [
        replace(hit, context=tuple(line for line in hit.context if abs(line[0] - hit.line) <= context))
        for hit in found.hits
    ]
    if as_json:
        print_json(hits)
    elif hits:
        print_text(listed(hits))
    if found.more:
        say("more lines match; add words, or raise --limit")
    if found.incomplete:
        say("the store takes no writes, so some conversations could not be indexed, and were not searched")
    if not hits:
        wider = "" if whole_project or everything else ", or add --project"
        raise click.ClickException(
            f"no line {'of that period ' if period else ''}matches; try fewer or other words{wider}"
        )


def _library(db: sqlite3.Connection, session: str | None, whole_project: bool, everything: bool) -> Library:
    if (session is not None) + whole_project + everything > 1:
        raise click.UsageError("give only one of --session, --project and --all")
    if everything:
        return Library.of_everything(db)
    if whole_project:
        return Library.of_project(db, project())
    return Library.of_conversation(db, chosen(db, session).id)
