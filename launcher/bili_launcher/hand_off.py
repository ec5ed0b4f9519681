"""`--from`: which earlier conversation a launch starts from."""

import click

from bili_addon.reports import selection
from bili_addon.reports.wording import one_line
from bili_addon.store import conversations
from bili_launcher.options import say
from bili_launcher.reporting import project, store

LAST = "last"


def earlier_conversation(wanted: str) -> str:
    """The full id of this project's newest main conversation for `last`, or else of the one whose id begins so."""
    wanted = wanted.strip().lower()
    with store() as db:
        if wanted == LAST:
            found = next((each for each in selection.in_project(db, project()) if not each.parent), None)
        else:
            found = selection.by_prefix(conversations.recent(db), wanted)
    if found is None:
        raise click.ClickException(
            f"--from last: no conversation is stored for {project()}; "
            "`bili import` reads those held without bili, and `bili sessions` lists other projects' ids"
        )
    say(f"starting from conversation {found.short_id}: {one_line(found.title)}")
    return found.id
