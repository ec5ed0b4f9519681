"""`bili update`: upgrade through whatever installed us, from where we came from."""

import json
import shlex
import sys
from importlib.metadata import Distribution, distribution
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import click

from bili_addon.redaction import redact
from bili_launcher import lanes
from bili_launcher.process import run_shown

NAME = "bili-launch"


@click.command("update")
@click.option("--dry-run", is_flag=True, help="Only show what would be run.")
def command(dry_run: bool) -> None:
    """Upgrade with the tool that installed bili (uv, pipx or pip), from the same source. Nothing else ever does."""
    for words in upgrade_commands(distribution(NAME), Path(sys.prefix)):
        if dry_run:
            click.echo(redact(shlex.join(words)))
        else:
            run_shown(*words)
    if not dry_run and (running := sorted({instance.lane for instance in lanes.instances()})):
        click.echo(f"These run the old code until they are started again: {', '.join(running)}")


def upgrade_commands(installed: Distribution, prefix: Path) -> list[list[str]]:
    if (prefix / "uv-receipt.toml").exists():
        return [["uv", "tool", "upgrade", "--reinstall-package", NAME, NAME]]
    if (prefix / "pipx_metadata.json").exists():
        return [["pipx", "reinstall", NAME]]
    by_uv = (installed.read_text("INSTALLER") or "").strip() == "uv"
    pip = ["uv", "pip", "install", "--python", sys.executable] if by_uv else [sys.executable, "-m", "pip", "install"]
    origin = json.loads(installed.read_text("direct_url.json") or "null")
    if origin is None:
        return [[*pip, "--upgrade", NAME]]
    source = origin["url"]
    if "dir_info" in origin:
        folder = url2pathname(urlsplit(source).path)
        pull = [["git", "-C", folder, "pull", "--ff-only"]] if (Path(folder) / ".git").exists() else []
        return [*pull, [*pip, *(["--editable"] if origin["dir_info"].get("editable") else []), folder]]
    if vcs := origin.get("vcs_info"):
        source = f"{vcs['vcs']}+{source}" + (f"@{vcs['requested_revision']}" if "requested_revision" in vcs else "")
    # New code may carry the old version number, which pip would skip. The second command adds new dependencies.
    return [[*pip, "--force-reinstall", "--no-deps", source], [*pip, source]]
