"""`bili sessions`: the stored conversations."""

import sys

import click

from bili_addon.reports import families, pages, selection, sessions
from bili_addon.reports.wording import counted
from bili_addon.store import conversations
from bili_launcher import deleting, lanes
from bili_launcher.options import say
from bili_launcher.reporting import json_option, print_json, print_page, project, store

_NEWEST, _NEWEST_SUB_AGENTS = 20, 5


@click.group("sessions", invoke_without_command=True)
@click.option("-a", "--all", "every", is_flag=True, help=f"List all, not just the newest {_NEWEST}.")
@click.option("-p", "--project", "here", is_flag=True, help="Only those of this project.")
@click.option("-f", "--find", metavar="WORDS", default="", help="Only those with these words in a title or folder.")
@json_option
@click.pass_context
def command(context: click.Context, every: bool, here: bool, find: str, as_json: bool) -> None:
    """List the stored conversations, newest first, each with its sub-agents. Savings are net, and estimated."""
    if context.invoked_subcommand:
        return
    with store() as db:
        found = families.every(db, project() if here else None, find)
        whole = every or as_json
        most_sub_agents = None if whole or find else _NEWEST_SUB_AGENTS
        shown = found if whole else found[:_NEWEST]
        ids = [name for family in shown for name in (family.main, *family.sub_agents[:most_sub_agents])]
        listed = sessions.with_ids(db, ids)
    if as_json:
        print_json(listed)
    elif listed:
        print_page(pages.sessions(listed))
        if left_out := sum(1 + len(family.sub_agents) for family in found) - len(listed):
            click.echo(f"and {left_out:,} more; --all lists them")
    elif here or find:
        click.echo("No such conversation is stored. `bili sessions` lists all.")
    else:
        click.echo("No conversation is stored yet. `bili-launch CLIENT` starts one.")


@command.command("rm")
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@click.option("-y", "--yes", is_flag=True, help="Do not ask first. Needed where there is no terminal.")
def remove(ids: tuple[str, ...], yes: bool) -> None:
    """Delete conversations, with their originals, summaries and ledger. This cannot be undone."""
    with store() as db:
        doomed = list(dict.fromkeys(selection.named(db, prefix).id for prefix in ids))
        listed = sessions.with_ids(db, doomed)
        orphans = [name for each in doomed for name in families.sub_agents_of(db, each) if name not in doomed]
    if not yes:
        if not (sys.stdin and sys.stdin.isatty()):
            raise click.UsageError("add --yes to delete without being asked")
        print_page(pages.sessions(listed))
        if not click.confirm(f"Delete {counted(len(doomed), 'conversation')} for good?"):
            return
    with store() as db:
        deleting.delete(db, doomed)
        kept = [found.short_id for name in dict.fromkeys(orphans) if (found := conversations.get(db, name))]
    click.echo(f"Deleted {counted(len(doomed), 'conversation')}.")
    if kept:
        say(f"sub-agents are kept unless named; to delete them too: bili sessions rm {' '.join(kept)}")
    if lanes.instances():
        say("a client that goes on with a deleted conversation sends all of it again, and it is then stored again")
