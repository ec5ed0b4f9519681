"""Running the client so that its terminal, signals, arguments and exit status are as they would be without us."""

import ctypes
import difflib
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import click

from bili_addon.redaction import redact

BILI = (sys.executable, "-P", "-m", "bili_launcher")
FROM_THE_KEYBOARD = ("SIGINT", "SIGQUIT", "SIGBREAK")
PASSED_ON = (*FROM_THE_KEYBOARD, "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
PR_SET_PDEATHSIG = 1
NPM_SHIM_TARGET = re.compile(r'"%dp0%\\([^"]+)"\s+%\*')
SPECIAL_TO_CMD = re.compile(r'["%^&|<>!\r\n]')


class CannotRun(click.ClickException):
    """A client that cannot be started, with the status that a shell would give."""

    def __init__(self, message: str, exit_code: int) -> None:
        super().__init__(message)
        self.exit_code = exit_code  # type: ignore[misc]


def find_program(name: str, path: str | None = None, near: Iterable[str] = ()) -> str:
    """Where a command is. The statuses for one that is missing or cannot run are the shell's."""
    if found := shutil.which(name, path=path):
        return found
    if Path(name).name != name and Path(name).exists():
        raise CannotRun(f"{name} is not an executable file", 126)
    if name in (near := list(near)):
        raise CannotRun(f"{name} is not on PATH; did you mean `bili {name}`? Its options go after its name", 127)
    guesses = difflib.get_close_matches(name, near, n=1, cutoff=0.75)
    hint = f"did you mean `bili {guesses[0]}`?" if guesses else "install it, or give its path"
    raise CannotRun(f"{name} is not on PATH; {hint}", 127)


def command_line(program: str, arguments: list[str]) -> list[str]:
    """The command that runs a program. It steps over npm's .cmd shims, since cmd.exe would rewrite the arguments."""
    if not program.lower().endswith((".cmd", ".bat")):
        return [program, *arguments]
    if shim := NPM_SHIM_TARGET.search(Path(program).read_text("utf-8", errors="replace")):
        target = Path(program).parent.joinpath(*shim[1].split("\\"))
        return [*([] if target.suffix == ".exe" else ["node"]), str(target), *arguments]
    if any(map(SPECIAL_TO_CMD.search, arguments)):
        raise CannotRun(f"cmd.exe would alter these arguments to {program}; name the program that it starts", 126)
    return [program, *arguments]


def start_client(command: list[str], env: Mapping[str, str]) -> subprocess.Popen[bytes]:
    """Start it in our process group, with our descriptors, and pass our signals on to it from here on."""
    try:
        client = subprocess.Popen(
            command, env=env, close_fds=False, preexec_fn=_end_with_parent if sys.platform == "linux" else None
        )
    except OSError as error:
        raise CannotRun(f"cannot run {command[0]}: {error.strerror}", 126) from None

    def pass_on(number: int, _frame: object) -> None:
        # The terminal has sent Ctrl-C to the client too, and many clients take a second one to mean "quit".
        if signal.Signals(number).name not in FROM_THE_KEYBOARD or not _has_the_terminal():
            client.send_signal(number)

    for name in PASSED_ON:
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, pass_on)
    return client


def run_shown(*words: str) -> None:
    """Run a command that changes the user's system, after showing it."""
    click.echo(f"$ {redact(shlex.join(words))}")
    if status := subprocess.run(words, check=False).returncode:
        raise click.ClickException(f"{Path(words[0]).name} failed with status {status}")


def exit_like(status: int) -> NoReturn:
    """End as the client did: a shell treats death by a signal differently from any status."""
    if status < 0:
        with suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    sys.exit(status if status >= 0 else 128 - status)


def _end_with_parent() -> None:
    """Have Linux end the client if the launcher is killed: whoever kills `bili-launch` means to kill the client."""
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGTERM)


def _has_the_terminal() -> bool:
    """Whether we are in a terminal's foreground, where the keyboard signals the client too."""
    if sys.platform == "win32":
        return True
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
