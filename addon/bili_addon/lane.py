"""A lane: one launch of one client, with a proxy and a port of its own."""

import secrets
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Lane:
    """Who the proxy is working for. The daemon serves anybody, so it has no client and no project."""

    name: str
    client: str | None = None
    project: Path | None = None
    continues: str = ""  # the conversation that a new one starts from
    # Names the launch rather than the process: a restarted proxy is given the same one.
    run: str = field(default_factory=lambda: secrets.token_hex(8))
