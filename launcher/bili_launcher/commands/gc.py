"""`bili gc`: delete old conversations that were never folded."""

from typing import Any

import click

from bili_addon.reports import pages, sessions
from bili_addon.reports.wording import counted, tokens
from bili_addon.store import expiry, removal
from bili_launcher.options import config_option, configuration
from bili_launcher.reporting import json_option, print_json, print_page, store


@click.command("gc")
@click.option("-n", "--dry-run", is_flag=True, help="Only list what would be deleted.")
@click.option("--days", type=click.FloatRange(0), metavar="N", help="Default: sessions.gc.maxAgeDays, which is 7.")
@config_option
@json_option
def command(dry_run: bool, days: float | None, as_json: bool, **options: Any) -> None:
    """Delete conversations that are old, small and were never folded.

    A folded conversation is always spared; `bili sessions rm` deletes one.
    """
    rule = configuration(options).sessions.gc
    days = rule.max_age_days if days is None else days
    with store() as db:
        expired = sessions.listing(db, expiry.expired(db, days, rule.max_tokens))
        if expired and not dry_run:
            removal.remove(db, [each.conversation.id for each in expired])
    if as_json:
        print_json({"dryRun": dry_run, "sessions": expired})
        return
    if expired:
        print_page(pages.sessions(expired))
    click.echo(
        f"{'Would delete' if dry_run else 'Deleted'} {counted(len(expired), 'conversation')} (never folded, "
        f"idle for over {days:g} days, at most {tokens(rule.max_tokens)} tokens)."
    )
