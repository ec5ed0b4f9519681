"""Where bili keeps its files. The XDG variables move each root."""

import os
from pathlib import Path


def _root(variable: str, fallback: str) -> Path:
    # The XDG specification has empty and relative values ignored.
    chosen = Path(os.environ.get(variable, ""))
    return (chosen if chosen.is_absolute() else Path.home() / fallback) / "billion-context"


def config_dir() -> Path:
    """The folder of the configuration file and the user's packs."""
    return _root("XDG_CONFIG_HOME", ".config")


def data_dir() -> Path:
    """The folder of what must last: the store, the CA and the secret."""
    return _root("XDG_DATA_HOME", ".local/share")


def state_dir() -> Path:
    """The folder of the log and of the records of running lanes."""
    return _root("XDG_STATE_HOME", ".local/state")


def config_file() -> Path:
    """The configuration file, which need not exist."""
    chosen = os.environ.get("BILI_CONFIG_FILE")
    return Path(chosen).expanduser() if chosen else config_dir() / "billion-context.json"


def ca_dir() -> Path:
    """The folder of the CAs and trust bundles."""
    return data_dir() / "ca"


def store_file() -> Path:
    """The SQLite store."""
    return data_dir() / "bili.db"


def secret_file() -> Path:
    """The install's secret."""
    return data_dir() / "secret"


def log_file() -> Path:
    """The log, unless `logFile` names another."""
    return state_dir() / "bili.log"


def project_of(folder: Path) -> Path:
    """The enclosing git root, or else the folder itself."""
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder)


def private_dir(path: Path) -> Path:
    """Make `path` and its missing parents, each for the owner alone. Folders that exist are left as they are."""
    if not path.parent.exists():
        private_dir(path.parent)
    path.mkdir(mode=0o700, exist_ok=True)
    return path
