"""The per-install secret, which unlocks whatever shows conversation text or changes state."""

import secrets

from bili_addon import paths
from bili_certs.files import create_once

SECRET_HEADER = "x-bili-secret"


def install_secret() -> str:
    return create_once(paths.secret_file(), secrets.token_urlsafe(32).encode()).read_text("utf-8").strip()
