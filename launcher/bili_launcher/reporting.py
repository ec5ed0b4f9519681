"""What the commands that read the store have in common."""

import json
import os
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bili_addon import paths
from bili_addon.fold.arguments import Refused
from bili_addon.reports import selection
from bili_addon.reports.data import as_data
from bili_addon.reports.wording import printable, store_trouble
from bili_addon.store import database
from bili_addon.store.conversations import Conversation
from bili_launcher import enclosing
from bili_launcher.options import say
from bili_launcher.report_options import json_option as json_option
from bili_launcher.report_options import session_option as session_option

if TYPE_CHECKING:
    from rich.console import RenderableType


def project() -> Path:
    """The project of the working folder."""
    return paths.project_of(Path.cwd())


@contextmanager
def store() -> Iterator[sqlite3.Connection]:
    """The store, for one command. Whatever the user can mend is raised as one line."""
    try:
        with database.opened() as db:
            yield db
    except database.StoreError as error:
        raise click.ClickException(store_trouble(error)) from None
    except (selection.NotFound, Refused) as error:
        raise click.ClickException(printable(str(error)).replace("search_context", "`bili search`")) from None


def choose(db: sqlite3.Connection, prefix: str | None) -> tuple[Conversation, str]:
    """The conversation that the command means, and why: the one named, this launch's, or this project's newest."""
    return selection.choose(db, project(), prefix, enclosing.run())


def chosen(db: sqlite3.Connection, prefix: str | None) -> Conversation:
    """The conversation that the command means. Unless the user named it, stderr is told which."""
    conversation, why = choose(db, prefix)
    if why:
        say(f"conversation {conversation.short_id}, {why}")
    return conversation


def print_json(report: Any) -> None:
    """Print a report, or a list of them, as JSON."""
    click.echo(json.dumps(as_data(report), indent=2))


def print_text(text: str) -> None:
    """Print text that may be a conversation's, with its control characters spelled out."""
    click.echo(printable(text))


def print_page(page: "RenderableType") -> None:
    """Print a laid-out report: in colour to a terminal, and as plain text to anything else."""
    from rich.console import Console

    from bili_addon.reports.layout import as_text

    console = Console()
    if console.is_terminal:
        console.print(page)
    else:
        click.echo(as_text(page))


def write_out(content: bytes, file: Path | None) -> None:
    """Write exact bytes to a file or a pipe. A terminal would obey their escapes, so there those are spelled out."""
    if file and str(file) != "-":
        with open(file, "wb", opener=partial(os.open, mode=0o600)) as target:
            target.write(content)
        say(f"wrote {file}")
    elif sys.stdout and sys.stdout.isatty():
        print_text(content.decode().removesuffix("\n"))
    else:
        click.echo(content, nl=False)
