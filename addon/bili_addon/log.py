"""The log: one owner-only file shared by every proxy process, with credentials taken out."""

import logging
import os
import re
import sys
import time
from contextlib import suppress
from pathlib import Path

from bili_addon import paths
from bili_addon.config import Config
from bili_addon.redaction import redact

ROTATE_AT_BYTES = 10_000_000

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class _Line(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        moment = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(record.created))
        # Text from outside, such as a model's name, must not pass for a line of ours or steer a terminal.
        text = _CONTROL.sub("\ufffd", redact(super().format(record))).replace("\n", "\n    ")
        return f"{moment}.{int(record.msecs):03}Z [{record.levelname.lower()}] {text}"


class _SharedFile(logging.Handler):
    """Opens the file for each line, so that a rotation or removal by another process is followed at once."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path

    def emit(self, record: logging.LogRecord) -> None:
        # The terminal belongs to the launched client, so a line that cannot be written is dropped in silence.
        with suppress(Exception):
            line = f"{self.format(record)}\n".encode(errors="backslashreplace")
            with open(self.path, "ab", buffering=0, opener=self._open) as file:
                file.write(line)
                if file.tell() >= ROTATE_AT_BYTES:
                    self._rotate(file.fileno())

    def _open(self, name: str, flags: int) -> int:
        try:
            return os.open(name, flags, 0o600)
        except FileNotFoundError:
            paths.private_dir(self.path.parent)
            return os.open(name, flags, 0o600)

    def _rotate(self, descriptor: int) -> None:
        if sys.platform != "win32":
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX)
        # Of several processes that find the file full, only the first may move it. A link is never moved.
        if os.path.samestat(os.fstat(descriptor), self.path.lstat()):
            self.path.replace(f"{self.path}.old")


def setup(config: Config, to_stderr: bool) -> None:
    """Point the logger "bili" at the configured file, and at stderr for a proxy that has the terminal to itself."""
    logger = logging.getLogger("bili")
    logger.setLevel(logging.DEBUG if config.debug else logging.INFO)
    logger.propagate = False
    # A logger without any handler would print its warnings.
    logger.handlers = [logging.NullHandler()]
    if config.log_path:
        logger.addHandler(_SharedFile(config.log_path))
    if config.log and to_stderr:
        logger.addHandler(logging.StreamHandler())
    for handler in logger.handlers:
        handler.setFormatter(_Line())
