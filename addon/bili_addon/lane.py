"""A lane: one launch of one client, with a proxy and a port of its own."""

import os
import secrets
from dataclasses import dataclass, field
from pathlib import Path

# Holds `Lane.run` in the environment of a launched client, and so of every command that the client runs.
RUN_VARIABLE = "BILI_RUN"


@dataclass(frozen=True)
class Lane:
    """Who the proxy is working for. The daemon serves any of its owner's programs, so it has no client or project."""

    name: str
    client: str | None = None
    project: Path | None = None
    continues: str = ""  # the full id of the conversation that a new one starts from (`--from`)
    max_spend: str = ""  # the limit on what the launch may spend, as the user typed it (`--max-spend`)
    launcher: int = 0  # the pid of `bili-launch`
    shapes_file: Path | None = None  # in which `bili doctor --live` has each upstream request described
    # Names the launch rather than the process: a restarted proxy is given the same one.
    run: str = field(default_factory=lambda: secrets.token_hex(8))


def enclosing_run() -> str:
    """The `run` of the launch that this process was started under, or "" outside any launch."""
    return os.environ.get(RUN_VARIABLE, "")
