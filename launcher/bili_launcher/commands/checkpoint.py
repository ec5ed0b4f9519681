"""`bili checkpoint`: where the task stood at the newest summary."""

import click

from bili_addon.reports.contents import Contents
from bili_launcher.reporting import chosen, json_option, print_json, print_text, session_option, store


@click.command("checkpoint")
@session_option
@json_option
def command(session: str | None, as_json: bool) -> None:
    """Print the newest checkpoint: the task, what is done, what remains and what has failed."""
    with store() as db:
        conversation = chosen(db, session)
        checkpoint = Contents(db, conversation.id).view.checkpoint
    if as_json:
        print_json({"id": conversation.id, "checkpoint": checkpoint or None})
    elif checkpoint:
        print_text(checkpoint)
    else:
        raise click.ClickException(
            "there is no checkpoint yet; the first comes with a summary, which `bili fold` orders"
        )
