"""Installs Node and the clients into the checkout's .tools folder."""

import fcntl
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

TOOLS = Path(__file__).resolve().parents[2] / ".tools"
NODE_VERSION = 24
# Read before any test replaces the home folder, which holds the package managers' settings.
USERS_ENV = dict(os.environ)


def install(client):
    """A PATH on which the client's command and its Node come first."""
    TOOLS.mkdir(exist_ok=True)
    with (TOOLS / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        path = f"{node_folder()}{os.pathsep}{USERS_ENV['PATH']}"
        folder = TOOLS / f"{client.name}-{re.split('@|==', client.package)[-1]}"
        command = folder / "bin" / client.name
        if not command.exists() and "==" in client.package:
            run(sys.executable, "-m", "venv", folder)
            run(folder / "bin/pip", "install", "--quiet", client.package)
        elif not command.exists():
            install_from_npm(client, folder, path)
    return f"{command.parent}{os.pathsep}{path}"


def install_from_npm(client, folder, path):
    options = ["--ignore-scripts", "--no-package-lock", "--no-audit", "--no-fund"]
    run("npm", "install", "--prefix", folder, *options, *filter(None, (client.package, client.runtime)), PATH=path)
    programs = {client.name: client.program or f".bin/{client.name}"}
    if client.runtime:
        binaries = f"{client.runtime.rpartition('@')[0]}/bin"
        programs = {
            file.name: f"{binaries}/{file.name}" for file in (folder / "node_modules" / binaries).iterdir()
        } | programs
    (folder / "bin").mkdir(exist_ok=True)
    for name, program in programs.items():
        (folder / "bin" / name).unlink(missing_ok=True)
        (folder / "bin" / name).symlink_to(Path("../node_modules", program))


def node_folder():
    own = TOOLS / "node/bin/node"
    for node in (shutil.which("node"), shutil.which(own)):
        if node and int(run(node, "-p", "parseInt(process.versions.node)")) >= NODE_VERSION:
            return Path(node).parent
    if not shutil.which("micromamba"):
        pytest.exit(f"The clients need Node {NODE_VERSION} or newer: put it on PATH, or install micromamba.", 1)
    run("micromamba", "create", "--yes", "--prefix", TOOLS / "node", "-c", "conda-forge", f"nodejs={NODE_VERSION}")
    return own.parent


def run(*command, **env):
    done = subprocess.run(command, env=USERS_ENV | env, capture_output=True, text=True, check=False)
    if done.returncode:
        pytest.fail(f"{command[0]} {command[1]} failed:\n{done.stderr}", pytrace=False)
    return done.stdout
