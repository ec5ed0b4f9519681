"""The per-install secret, which unlocks whatever shows conversation text or changes state."""

import secrets

from bili_addon import paths
from bili_certs.files import create_once

SECRET_HEADER = "x-bili-secret"


def install_secret() -> str:
    file = paths.secret_file()
    while not (secret := create_once(file, secrets.token_urlsafe(32).encode()).read_text("utf-8").strip()):
        file.unlink(missing_ok=True)  # An empty secret would match a request that gives none.
    return secret
