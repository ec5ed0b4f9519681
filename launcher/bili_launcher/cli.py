"""The commands `bili` and `bili-launch`. Only click is imported until a sub-command has been chosen."""

import io
import sys
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

import click

from bili_launcher.commands import COMMANDS
from bili_launcher.options import daemon_options, proxy_options, say

SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 110}
version_option = click.version_option(None, "-V", "--version", package_name="bili-launch", message="bili %(version)s")


class LazyGroup(click.Group):
    """A group that imports a sub-command only when it is chosen."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"bili_launcher.commands.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group("bili", cls=LazyGroup, context_settings=SETTINGS)
@version_option
def group() -> None:
    """A context-compression proxy for coding agents.

    \b
    bili CLIENT [ARGS]...    start a client behind its own proxy, as in `bili opencode`
    bili-launch --help       the options for that
    bili [OPTIONS]           the same as `bili start [OPTIONS]`
    """


@click.command("bili-launch", context_settings={**SETTINGS, "allow_interspersed_args": False})
@click.option("--lane", metavar="NAME", help="The lane's name. Default: the client's.")
@click.option("--port", type=click.IntRange(1, 65535), metavar="N", help="Use this port or fail. Default: the lane's.")
@click.option(
    "--from",
    "start_from",
    metavar="last|ID",
    help="Start a new conversation from an earlier one, of any client: this project's newest, or one by its id.",
)
@proxy_options
@version_option
@click.argument("words", metavar="CLIENT [ARGS]...", nargs=-1, type=click.UNPROCESSED)
def launch_command(words: tuple[str, ...], **options: Any) -> None:
    """Start a coding agent, or any command, behind a proxy that folds its old history.

    Everything after CLIENT goes to the client unchanged, and its configuration is left alone.

    \b
    bili-launch opencode
    bili-launch --budget 60k claude --continue
    bili-launch --from last codex
    bili-launch -- python my_agent.py
    """
    if not words:
        raise click.UsageError("name a client, as in `bili-launch opencode`")
    from bili_launcher.launching import launch_client

    launch_client(words, options, COMMANDS)


def main() -> NoReturn:
    """`bili`: a sub-command, a launch if a client is named, or else `bili start` with the flags given."""
    arguments = sys.argv[1:]
    match arguments:
        case ["help", name] if name in COMMANDS:
            _run(group, "bili", [name, "--help"])
        case ["help", *_]:
            _run(group, "bili", ["--help"])
        case [first, *_] if first in (*COMMANDS, "-h", "--help", "-V", "--version"):
            _run(group, "bili", arguments)
        case _ if _names_no_client(arguments):
            _run(group, "bili", ["start", *arguments])
        case _:
            _run(launch_command, "bili", arguments)


def _names_no_client(arguments: list[str]) -> bool:
    """True if these are all flags of `bili start`, with their values."""
    if arguments and not arguments[0].startswith("-"):
        return False

    @click.command(add_help_option=False, context_settings={"allow_interspersed_args": False})
    @daemon_options
    @click.argument("words", nargs=-1)
    def probe() -> None:
        """Only parsed, never run."""

    try:
        return not probe.make_context("bili", [*arguments]).params["words"]
    except click.UsageError:
        return False  # The launch command reports the mistake, or knows the flag.


def launch() -> NoReturn:
    """`bili-launch`."""
    _run(launch_command, "bili-launch", sys.argv[1:])


def _run(command: click.Command, name: str, arguments: list[str]) -> NoReturn:
    """Run a command, turning each failure that the user can mend into one line."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # A legacy code page lacks some of what we print.
    try:
        Path.cwd()
    except FileNotFoundError:
        _fail("the working folder has been deleted; change to another", 1)
    try:
        status = command.main(arguments, name, standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        _fail(" ".join(error.format_message().split()), error.exit_code)
    except click.Abort:
        sys.exit(130)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except Exception as error:
        from bili_addon.config import ConfigError

        if not isinstance(error, ConfigError):
            raise
        _fail(str(error), 2)
    sys.exit(status if isinstance(status, int) else 0)


def _fail(message: str, status: int) -> NoReturn:
    say(message)
    sys.exit(status)
