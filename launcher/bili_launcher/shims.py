"""Small scripts that stand ahead of clients on PATH, so that the plain command goes through its lane."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from bili_addon import paths
from bili_launcher.process import BILI

BEGIN, END = b"\n# >>> bili plugin", b"# <<< bili plugin\n"
MADE_BY_US = b" (made this file)"
BLOCK = re.compile(re.escape(BEGIN) + b".*?" + re.escape(END), re.DOTALL)
SUFFIX = ".cmd" if sys.platform == "win32" else ""


def folder() -> Path:
    """Where the shims are."""
    return paths.data_dir() / "bin"


def installed() -> list[str]:
    """The clients that have a shim."""
    return sorted(file.name.removesuffix(SUFFIX) for file in folder().glob("*"))


def path_without_shims() -> str:
    """PATH as it finds the clients themselves."""
    entries = os.environ.get("PATH", os.defpath).split(os.pathsep)
    return os.pathsep.join(entry for entry in entries if not _is_shim_folder(entry))


def install(client: str) -> Path | None:
    """Write the shim and put its folder on PATH. Returns the shell's start-up file, if we know which that is."""
    shim = paths.private_dir(folder()) / f"{client}{SUFFIX}"
    shim.write_text(_script(client), "utf-8")
    shim.chmod(0o700)
    startup = _startup_files().get(Path(os.environ.get("SHELL", "")).name)
    if startup and not (startup.exists() and BLOCK.search(startup.read_bytes())):
        quoted = shlex.quote(str(folder()))
        line = f"set -gx PATH {quoted} $PATH" if startup.suffix == ".fish" else f'export PATH={quoted}:"$PATH"'
        block = BEGIN + (b"" if startup.exists() else MADE_BY_US) + os.fsencode(f"\n{line}\n") + END
        startup.parent.mkdir(parents=True, exist_ok=True)
        with startup.open("ab") as file:
            file.write(block)
    return startup


def remove(client: str) -> None:
    """Take the shim away and, with the last one, everything else that `install` added."""
    (folder() / f"{client}{SUFFIX}").unlink()
    if installed():
        return
    folder().rmdir()
    for startup in _startup_files().values():
        if startup.exists() and (block := BLOCK.search(text := startup.read_bytes())):
            before, after = text[: block.start()], text[block.end() :]
            # The block began with a newline of its own, which lines added since may now depend on.
            needs_newline = before and after and not before.endswith(b"\n")
            rest = before + b"\n" + after if needs_newline else before + after
            if rest or MADE_BY_US not in block[0]:
                startup.write_bytes(rest)
            else:
                startup.unlink()
    with suppress(OSError):
        paths.data_dir().rmdir()


def _is_shim_folder(entry: str) -> bool:
    # By name rather than by `folder()`: were XDG_DATA_HOME changed since, a shim would launch itself for ever.
    return Path(entry).parts[-2:] == folder().parts[-2:]


def _script(client: str) -> str:
    """The text of a client's shim."""
    if sys.platform == "win32":
        return f"@{subprocess.list2cmdline([*BILI, '--', client])} %*\n"
    return f"""#!/bin/sh
# Starts {client} through bili. `bili plugin remove {client}` takes this file away.
[ -x {shlex.quote(BILI[0])} ] && exec {shlex.join([*BILI, "--", client])} "$@"
# bili has been uninstalled, so the client starts by itself.
PATH=$(printf %s "$PATH" | tr : '\\n' | grep -vxF {shlex.quote(str(folder()))} | paste -sd : -)
exec {shlex.quote(client)} "$@"
"""


def _startup_files() -> dict[str, Path]:
    """The start-up file of each shell that we know."""
    home = Path.home()
    return {
        "bash": home / (".bash_profile" if sys.platform == "darwin" else ".bashrc"),
        "zsh": Path(os.environ.get("ZDOTDIR") or home) / ".zshrc",
        "fish": paths.config_dir().parent / "fish/config.fish",
    }
