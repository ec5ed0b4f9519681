"""Choosing which of the clients' logs to read."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from bili_addon import paths
from bili_addon.dialects import logs
from bili_addon.dialects.logs.records import Log, UnreadableLog


def find(project: Path | None, clients: Iterable[str]) -> tuple[list[Log], list[str]]:
    """The logs of one project or of all, and what is wrong with each file whose project cannot even be told.

    The oldest comes first, which as a rule puts a session before its forks.
    """
    found, problems = [], []
    for client in clients:
        for log in logs.find(client):
            if isinstance(log, UnreadableLog):
                problems.append(str(log))
            elif project is None or project_of(log.folder) == project:
                found.append(log)
    return sorted(found, key=lambda log: (bool(log.parent), log.changed_at)), problems


@cache
def project_of(folder: Path) -> Path:
    """The project of a logged folder, which may since have been deleted or closed to us."""
    try:
        return paths.project_of(folder.resolve())
    except (OSError, ValueError):
        return folder
