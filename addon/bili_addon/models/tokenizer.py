"""Counts tokens with tiktoken's o200k_base, when its vocabulary is on disk.

The loaded vocabulary takes as much memory as the rest of the proxy, and is seldom needed. So tiktoken runs in a
process that ends with each count.
"""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

from bili_addon import paths

# tiktoken's name for the file in its cache, and the digest that it demands.
_FILE = "fb374d419588a4632f3f557e76b4b70aebbca790"
_SHA256 = "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d"

# In slices, because a long run of spaces overflows the stack of tiktoken's pattern matcher.
_COUNTER = """
import sys, tiktoken
encode = tiktoken.get_encoding("o200k_base").encode_ordinary
text = sys.stdin.buffer.read().decode()
print(sum(len(encode(text[start : start + 50_000])) for start in range(0, len(text), 50_000)))
"""


def present() -> bool:
    """Whether the vocabulary is on disk and whole. Given a damaged one, tiktoken would download another."""
    try:
        return hashlib.sha256((_folder() / _FILE).read_bytes()).hexdigest() == _SHA256
    except OSError:
        return False


def count(text: str) -> int | None:
    """The tokens in `text`, or None without the vocabulary. It blocks for some tenths of a second, however short."""
    try:
        return _run_tiktoken(text) if present() else None
    except OSError:
        return None


def fetch() -> None:
    """Download the vocabulary, or raise OSError with the cause."""
    try:
        paths.private_dir(_folder())
        _run_tiktoken("")
    except OSError as error:
        raise OSError(f"could not download the vocabulary: {error}") from None


def _folder() -> Path:
    return paths.data_dir() / "tiktoken"


def _run_tiktoken(text: str) -> int:
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-c", _COUNTER],  # -P: import nothing from the user's project
            input=text.encode(errors="replace"),
            env=os.environ | {"TIKTOKEN_CACHE_DIR": str(_folder())},
            capture_output=True,
            timeout=120,
            umask=0o077,
        )
    except subprocess.TimeoutExpired:
        raise OSError("tiktoken timed out") from None
    if done.returncode:
        raise OSError(done.stderr.decode(errors="replace").strip().rpartition("\n")[2])
    return int(done.stdout)
