"""`bili fold`: order a fold."""

import click

from bili_addon.store import conversations
from bili_launcher.reporting import chosen, session_option, store


@click.command("fold")
@session_option
def command(session: str | None) -> None:
    """Fold a conversation at its next call, whether or not that pays."""
    with store() as db:
        conversations.order_fold(db, chosen(db, session).id)
    click.echo("A fold is ordered, and begins at the conversation's next call.")
