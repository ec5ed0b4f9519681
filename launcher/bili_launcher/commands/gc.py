"""`bili gc`: delete old conversations."""

from typing import Any

import click

from bili_addon.reports import pages, sessions
from bili_addon.reports.wording import counted, tokens
from bili_addon.store import expiry
from bili_launcher.deleting import delete
from bili_launcher.options import config_option, configuration
from bili_launcher.reporting import json_option, print_json, print_page, store


@click.command("gc")
@click.option("-n", "--dry-run", is_flag=True, help="Only list what would be deleted.")
@click.option("--days", type=click.FloatRange(0), metavar="N", help="Default: sessions.gc.maxAgeDays, which is 7.")
@click.option("--folded", is_flag=True, help="Delete folded, large and imported conversations too.")
@click.option(
    "--rewrite", is_flag=True, help="Then build the file anew, so that no scrap of deleted text is left in it."
)
@config_option
@json_option
def command(dry_run: bool, days: float | None, folded: bool, rewrite: bool, as_json: bool, **options: Any) -> None:
    """Delete conversations that are old, small and were never folded, and give the space back.

    They can then no longer be searched. One that is folded may be too long for its client to resume once it is deleted,
    so it is spared unless you add --folded.
    """
    rule = configuration(options).sessions.gc
    days = rule.max_age_days if days is None else days
    folded = folded or rule.folded
    with store() as db:
        expired = sessions.listing(db, expiry.expired(db, days, rule.max_tokens, folded))
        freed = 0 if dry_run else delete(db, [each.conversation.id for each in expired], rewrite)
    if as_json:
        print_json({"dryRun": dry_run, "sessions": expired, "freedBytes": freed})
        return
    if expired:
        print_page(pages.sessions(expired))
    which = f"idle for over {days:g} days"
    if not folded:
        which = f"never folded, {which}, at most {tokens(rule.max_tokens)} tokens"
    click.echo(f"{'Would delete' if dry_run else 'Deleted'} {counted(len(expired), 'conversation')} ({which}).")
    if freed:
        click.echo(f"The store is {freed / 1e6:.1f} MB smaller.")
