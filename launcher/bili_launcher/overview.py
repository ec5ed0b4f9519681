"""The state of things now: each running proxy, and the conversation at hand."""

from concurrent.futures import ThreadPoolExecutor

import click

from bili_addon.reports import selection, sessions
from bili_addon.reports.health import Condition, Health, judge
from bili_addon.reports.sessions import Overview
from bili_addon.reports.wording import store_trouble
from bili_addon.store import database
from bili_launcher import enclosing, lanes
from bili_launcher.reporting import choose, project

_PATIENCE_SECONDS = 3


def proxies(run: str = "") -> list[Health]:
    """The state of every running proxy, this project's first; or only that of the launch `run`."""
    here = str(project())
    running = [each for each in lanes.instances() if run in ("", each.run)]
    running.sort(key=lambda each: not (each.project or "").startswith(here))
    with ThreadPoolExecutor() as threads:  # so that silent ones do not add up their delays
        return list(threads.map(_health, running))


def gather(prefix: str | None) -> Overview:
    """The overview of the conversation that is meant. A failing store does not hide whether calls are flowing."""
    running = proxies(enclosing.run())
    try:
        with database.opened() as db:
            return sessions.overview(db, running, *choose(db, prefix))
    except selection.NotFound as error:
        if prefix is not None:
            raise click.ClickException(str(error)) from None
        return Overview(running, None, selection.THIS_LAUNCH if enclosing.run() else "")
    except database.StoreError as error:
        return Overview(running, None, store_error=store_trouble(error))


def _health(instance: lanes.Instance) -> Health:
    if stats := instance.stats(_PATIENCE_SECONDS):
        return judge(stats)
    return Health(instance.lane, Condition.SILENT, f"port {instance.port} gave no answer; see `bili doctor`", [])
