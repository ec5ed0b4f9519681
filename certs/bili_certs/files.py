"""Files that several launches may try to make at the same moment."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path


def create_once(path: Path, content: bytes) -> Path:
    """Make a file, whole and owner-only, unless it exists. The first writer wins, so all see the same content."""
    if not path.exists():
        for folder in reversed(path.parents):
            folder.mkdir(mode=0o700, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete_on_close=False) as draft:
            draft.write(content)
            draft.flush()
            os.fsync(draft.fileno())
            draft.close()
            with suppress(FileExistsError):
                os.link(draft.name, path)
    return path
