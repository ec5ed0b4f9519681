"""`bili sessions`: the stored conversations."""

import sys

import click

from bili_addon.reports import pages, selection, sessions
from bili_addon.reports.wording import counted
from bili_addon.store import conversations, removal
from bili_launcher import lanes
from bili_launcher.options import say
from bili_launcher.reporting import json_option, print_json, print_page, store

_NEWEST = 20


@click.group("sessions", invoke_without_command=True)
@click.option("-a", "--all", "every", is_flag=True, help=f"List all, not just the newest {_NEWEST}.")
@json_option
@click.pass_context
def command(context: click.Context, every: bool, as_json: bool) -> None:
    """List the stored conversations, newest first. Savings are net, and estimated."""
    if context.invoked_subcommand:
        return
    with store() as db:
        stored = conversations.recent(db)
        listed = sessions.listing(db, stored if every or as_json else stored[:_NEWEST])
    if as_json:
        print_json(listed)
    elif not listed:
        click.echo("No conversation is stored yet. `bili-launch CLIENT` starts one.")
    else:
        print_page(pages.sessions(listed))
        if older := len(stored) - len(listed):
            click.echo(f"and {older:,} more; --all lists them")


@command.command("rm")
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@click.option("-y", "--yes", is_flag=True, help="Do not ask first. Needed where there is no terminal.")
def remove(ids: tuple[str, ...], yes: bool) -> None:
    """Delete conversations, with their originals, summaries and ledger. This cannot be undone."""
    with store() as db:
        stored = conversations.recent(db)
        doomed = sessions.listing(db, list(dict.fromkeys(selection.by_prefix(stored, prefix) for prefix in ids)))
    if not yes:
        if not (sys.stdin and sys.stdin.isatty()):
            raise click.UsageError("add --yes to delete without being asked")
        print_page(pages.sessions(doomed))
        if not click.confirm(f"Delete {counted(len(doomed), 'conversation')} for good?"):
            return
    with store() as db:
        removal.remove(db, [each.conversation.id for each in doomed])
    click.echo(f"Deleted {counted(len(doomed), 'conversation')}.")
    if lanes.instances():
        say("a client that goes on with a deleted conversation sends all of it again, and it is then stored again")
