"""A lane's proxy process. It reads its orders from the launcher on stdin, and ends when stdin does."""

import os
import sys
import threading
import time

from bili_addon.config import load
from bili_addon.transport.spec import ProxySpec

GRACE_SECONDS = 5


def main() -> None:
    spec, listener = ProxySpec.receive(sys.stdin.buffer.readline())
    orphaned = threading.Event()
    threading.Thread(target=_watch_launcher, args=(orphaned,), daemon=True).start()

    from bili_addon.proxy.process import serve  # Slow to import, and the launcher may go in the meantime.

    serve(load(spec.config_file, spec.flags), spec.lane, listener, spec.hosts, orphaned=orphaned)


def _watch_launcher(orphaned: threading.Event) -> None:
    """The system closes the pipe however the launcher ends, `kill -9` included."""
    while os.read(sys.stdin.fileno(), 1):
        pass
    orphaned.set()
    time.sleep(GRACE_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    main()
