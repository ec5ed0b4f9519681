"""Running the agent through a real lane, in folders that are thrown away."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from bili_launcher.demo import provider
from bili_launcher.process import BILI

_USERS_SETTING = re.compile(r"(?i)bili_|billion_context_|acp_|(https?|all|no)_proxy$")
_PATIENCE_SECONDS = 300


@contextmanager
def throwaway_home() -> Iterator[Path]:
    """While it lasts, this process and its children see none of the user's settings or data."""
    before = dict(os.environ)
    with tempfile.TemporaryDirectory(prefix="bili-demo-") as folder:
        for name in filter(_USERS_SETTING.match, before):
            del os.environ[name]
        os.environ.update({f"XDG_{root}_HOME": str(Path(folder, root.lower())) for root in ("CONFIG", "DATA", "STATE")})
        try:
            yield Path(folder)
        finally:
            os.environ.clear()
            os.environ.update(before)


def converse(home: Path, model: provider.Model, *messages: str) -> str:
    """The model's answer to the last of the user's messages."""
    certificate, project = home / "provider.pem", home / "billing"
    project.mkdir()
    with provider.serving(model, certificate) as port:
        launch = [*BILI, "--lane", "demo", "--mitm-domain", provider.HOST, "--"]
        agent = [sys.executable, "-P", "-m", "bili_launcher.demo.agent", str(port), *messages]
        try:
            done = subprocess.run(
                [*launch, *agent],
                cwd=project,
                env=os.environ | {"SSL_CERT_FILE": str(certificate)},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_PATIENCE_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise click.ClickException("the scripted agent did not finish in time") from None
    if done.returncode:
        raise click.ClickException(f"the scripted agent failed: {done.stderr.strip()[-600:]}")
    return done.stdout.strip()
