"""The state of things now: each running proxy, and the conversation at hand."""

import click

from bili_addon.reports import selection, sessions
from bili_addon.reports.health import Condition, Health, judge
from bili_addon.reports.sessions import Overview
from bili_addon.store import database
from bili_launcher import lanes
from bili_launcher.reporting import project

_PATIENCE_SECONDS = 3


def proxies() -> list[Health]:
    """This project's come first."""
    here = str(project())
    return [
        judge(stats)
        if (stats := each.stats(_PATIENCE_SECONDS))
        else Health(each.lane, Condition.SILENT, f"port {each.port} gave no answer; see `bili doctor`", [])
        for each in sorted(lanes.instances(), key=lambda each: not (each.project or "").startswith(here))
    ]


def gather(prefix: str | None) -> Overview:
    """A failing store must not hide whether calls are flowing."""
    running = proxies()
    try:
        with database.opened() as db:
            conversation, why = selection.choose(db, project(), prefix)
            return Overview(running, sessions.one(db, conversation), why)
    except selection.NotFound as error:
        if prefix is not None:
            raise click.ClickException(str(error)) from None
        return Overview(running, None)
    except database.StoreError as error:
        return Overview(running, None, store_error=f"{error}; see `bili doctor`")
