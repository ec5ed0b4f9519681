"""The line with which a launched client tells its user that a fold has happened.

The proxy writes it to a file of the launch's own. A hook or an extension in the client shows it and deletes the file,
so nothing is polled and no Python is started.
"""

from contextlib import suppress
from pathlib import Path

from bili_addon import paths

FILE_VARIABLE = "BILI_FOLD_NOTICE"  # holds the file's path in the client's environment


def file_of(run: str) -> Path:
    return paths.state_dir() / "notices" / run


def post(run: str, folds: int, before: int, after: int) -> None:
    """Leave the notice of a fold from `before` to `after` tokens. A notice that cannot be written is not missed."""
    line = f"bili: fold {folds}, from about {before / 1000:.0f}K to {after / 1000:.0f}K tokens"
    file = file_of(run)
    with suppress(OSError):
        draft = paths.private_dir(file.parent) / f"{run}.new"
        draft.write_text(line)
        draft.replace(file)


def discard(run: str) -> None:
    with suppress(OSError):
        file_of(run).unlink()
