"""`bili plugin`: start a client as usual, and have it go through its lane."""

import re
import shutil

import click

from bili_launcher import shims
from bili_launcher.clients import CLIENTS
from bili_launcher.process import find_program


@click.group("plugin")
def command() -> None:
    """Make a client's plain command go through its lane. The client's own files are not touched."""


@command.command()
@click.argument("client")
def install(client: str) -> None:
    """Put a small script ahead of CLIENT on PATH, through one marked block in the shell's start-up file."""
    if not re.fullmatch(r"\w[\w.-]*", client) or client in ("bili", "bili-launch"):
        raise click.UsageError("name a client's command, as in `bili plugin install opencode`")
    find_program(client, shims.path_without_shims())
    if startup := shims.install(client):
        click.echo(f"In a new terminal, `{client}` goes through bili. {startup} puts {shims.folder()} on PATH.")
    else:
        click.echo(f"Put {shims.folder()} first on PATH, and `{client}` goes through bili.")


@command.command()
@click.argument("client")
def remove(client: str) -> None:
    """Undo `install`."""
    if client not in shims.installed():
        raise click.ClickException(f"nothing is installed for {client}; see `bili plugin list`")
    shims.remove(client)
    click.echo(f"`{client}` starts by itself again. A terminal that is already open may need `hash -r`.")


@command.command("list")
@click.argument("client", required=False)
def list_(client: str | None) -> None:
    """Say which clients go through bili."""
    installed = shims.installed()
    for name in [client] if client else dict.fromkeys([*installed, *CLIENTS]):
        found = shutil.which(name) or ""
        if name not in installed:
            state = "starts by itself" if found else "not on PATH"
        elif found.startswith(str(shims.folder())):
            state = "goes through bili"
        else:
            state = "installed, but not first on this terminal's PATH"
        click.echo(f"{name:<10} {state}")
