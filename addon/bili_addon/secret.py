"""The per-install secret, which unlocks whatever shows conversation text or changes state."""

import hmac
import secrets

from bili_addon import paths
from bili_certs.files import create_once

SECRET_HEADER = "x-bili-secret"


def install_secret() -> str:
    """The secret in the data folder, which is made on first use."""
    file = paths.secret_file()
    while not (secret := create_once(file, secrets.token_urlsafe(32).encode()).read_text("utf-8").strip()):
        file.unlink(missing_ok=True)  # An empty secret would match a request that gives none.
    return secret


def dashboard_key(secret: str, run: str) -> tuple[str, str]:
    """What the dashboard keeps in the browser in place of the secret, since the port's next user could read it there.

    Neither half is of use to another account: the first dies with this run, and the second counts only from the owner.
    """
    return _derived(secret, f"dashboard {run}"), _derived(secret, "dashboard")


def _derived(secret: str, purpose: str) -> str:
    return hmac.new(secret.encode(), purpose.encode(), "sha256").hexdigest()[:32]
