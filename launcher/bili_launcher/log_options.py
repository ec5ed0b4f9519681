"""What `bili import` and `bili estimate` share: choosing the logs, and showing progress through them."""

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import click

from bili_addon.client_logs import finding
from bili_addon.dialects.logs import CLIENTS
from bili_addon.dialects.logs.records import Log
from bili_addon.reports.wording import counted, one_line
from bili_launcher.options import say
from bili_launcher.reporting import project

_LOGS_A_LINE = 100  # between reports of progress, where there is no terminal for a bar


def log_options[F: Callable[..., Any]](command: F) -> F:
    everywhere = click.option(
        "--all", "everywhere", is_flag=True, help="Read every project's logs, not only this one's."
    )
    clients = click.option(
        "--client", "clients", multiple=True, type=click.Choice(CLIENTS), help="Only this client's. Can be repeated."
    )
    return everywhere(clients(command))


def chosen_logs(everywhere: bool, clients: tuple[str, ...]) -> tuple[list[Log], list[str]]:
    """The logs, and what is wrong with each file that is none."""
    return finding.find(None if everywhere else project(), dict.fromkeys(clients or CLIENTS))


def no_logs(everywhere: bool, clients: tuple[str, ...]) -> str:
    """What to say when none were found."""
    whose = f"No logs of {', '.join(clients or CLIENTS)} were found"
    return f"{whose}." if everywhere else one_line(f"{whose} for {project()}. `--all` reads every project's.")


def with_progress[T](items: Iterable[T], total: int) -> Iterator[T]:
    """The items, one for each log, while stderr shows how many have been taken."""
    if sys.stderr.isatty():
        with click.progressbar(items, total, label="Reading logs", show_pos=True, file=sys.stderr) as bar:
            yield from bar
        return
    say(f"reading {counted(total, 'log')}")
    for done, item in enumerate(items, 1):
        yield item
        if done % _LOGS_A_LINE == 0:
            say(f"read {done:,} of {total:,}")


def name_problems(skipped: list[str], damaged: list[str]) -> None:
    for problem in skipped:
        say(one_line(f"skipped {problem}"))
    for name in damaged:
        say(one_line(f"left out damaged lines of {name}"))
