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
from bili_addon.reports.wording import printable
from bili_addon.store import database
from bili_addon.store.conversations import Conversation
from bili_launcher.options import say

if TYPE_CHECKING:
    from rich.console import RenderableType

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
session_option = click.option(
    "-s", "--session", metavar="ID", help="The start of a conversation's id. Default: this project's newest."
)


def project() -> Path:
    return paths.project_of(Path.cwd())


@contextmanager
def store() -> Iterator[sqlite3.Connection]:
    try:
        with database.opened() as db:
            yield db
    except database.StoreError as error:
        raise click.ClickException(f"{error}; see `bili doctor`") from None
    except (selection.NotFound, Refused) as error:
        raise click.ClickException(printable(str(error)).replace("search_context", "`bili search`")) from None


def chosen(db: sqlite3.Connection, prefix: str | None) -> Conversation:
    """Says which on stderr, unless the user named it."""
    conversation, why = selection.choose(db, project(), prefix)
    if why:
        say(f"conversation {conversation.short_id}, {why}")
    return conversation


def print_json(report: Any) -> None:
    click.echo(json.dumps(as_data(report), indent=2))


def print_text(text: str) -> None:
    click.echo(printable(text))


def print_page(page: "RenderableType") -> None:
    from rich.console import Console

    from bili_addon.reports.layout import as_text

    console = Console()
    if console.is_terminal:
        console.print(page)
    else:
        click.echo(as_text(page))


def write_out(content: bytes, file: Path | None) -> None:
    """Exactly, to a file or a pipe. A terminal would obey the escapes in it, so there they are spelled out."""
    if file and str(file) != "-":
        with open(file, "wb", opener=partial(os.open, mode=0o600)) as target:
            target.write(content)
        say(f"wrote {file}")
    elif sys.stdout and sys.stdout.isatty():
        print_text(content.decode().removesuffix("\n"))
    else:
        click.echo(content, nl=False)
