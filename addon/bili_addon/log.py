"""The log: one owner-only file shared by every proxy process, with credentials taken out."""

import faulthandler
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

logger = logging.getLogger("bili")

ROTATE_AT_BYTES = 10_000_000

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class _Line(logging.Formatter):
    """Writes `TIME [level] text`, redacted."""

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
        self._crash_descriptor: int | None = None

    def emit(self, record: logging.LogRecord) -> None:
        """Append one line, and rotate the file if it is full."""
        # The terminal belongs to the launched client, so a line that cannot be written is dropped in silence.
        with suppress(Exception):
            line = f"{self.format(record)}\n".encode(errors="backslashreplace")
            with open(self.path, "ab", buffering=0, opener=self._open) as file:
                file.write(line)
                if self._crash_descriptor is not None:
                    os.dup2(file.fileno(), self._crash_descriptor, inheritable=False)
                if file.tell() >= ROTATE_AT_BYTES:
                    self._rotate(file.fileno())

    def catch_crashes(self) -> None:
        """Have a native crash write each thread's stack here. That needs an open file, which each line renews."""
        with suppress(OSError):
            # Windows cannot rename a file that is open, so there the stacks get a file of their own.
            name = f"{self.path}.crash" if sys.platform == "win32" else str(self.path)
            descriptor = self._open(name, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
            faulthandler.enable(descriptor)
            if sys.platform != "win32":
                self._crash_descriptor = descriptor

    def _open(self, name: str, flags: int) -> int:
        try:
            return os.open(name, flags, 0o600)
        except FileNotFoundError:
            paths.private_dir(self.path.parent)
            return os.open(name, flags, 0o600)

    def _rotate(self, descriptor: int) -> None:
        """Move the full file aside, replacing the one before."""
        if sys.platform != "win32":
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX)
        # Of several processes that find the file full, only the first may move it. A link is never moved.
        if os.path.samestat(os.fstat(descriptor), self.path.lstat()):
            self.path.replace(f"{self.path}.old")


def setup(config: Config, to_stderr: bool, with_crashes: bool = False) -> None:
    """Point the logger "bili" at the configured file, and at stderr for a proxy that has the terminal to itself.

    `with_crashes` is for a proxy's own process, as it takes over the handlers of the fatal signals.
    """
    logger.setLevel(logging.DEBUG if config.debug else logging.INFO)
    logger.propagate = False
    # A logger without any handler would print its warnings.
    logger.handlers = [logging.NullHandler()]
    if config.log_path:
        logger.addHandler(file := _SharedFile(config.log_path))
        if with_crashes:
            file.catch_crashes()
    if config.log and to_stderr:
        logger.addHandler(logging.StreamHandler())
    for handler in logger.handlers:
        handler.setFormatter(_Line())
