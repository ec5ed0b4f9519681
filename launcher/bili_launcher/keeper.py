"""A lane's keeper: a small detached process that holds the port and keeps the proxy running.

    launcher --+-- client -- its commands, and whatever it leaves running
               +-- keeper -- proxy

The launcher must exit with its client, but the client may leave processes behind that still call the proxy, such as a
background session. So the lane is the keeper's, and lasts until the last of those has ended. The launcher says that it
is going by closing the keeper's stdin. The keeper writes JSON lines to stdout: a `failure` if no proxy can start, and
at the end the fields of an `Ending`.
"""

import json
import os
import sys
from contextlib import suppress
from typing import Any

from bili_addon.proxy.tether import wait_for_end_of_input
from bili_addon.transport.spec import ProxySpec
from bili_launcher.supervisor import Supervisor

# A client's helpers, such as its MCP servers, need a moment to notice that it has gone.
SETTLING_SECONDS = 0.3


def main() -> None:
    """Keep the lane that the launcher describes on stdin."""
    spec, listening = ProxySpec.receive()
    supervisor = Supervisor(spec, listening)

    # Only now, so that the proxy's own imports do not wait for these.
    from bili_addon.call import fold_notice
    from bili_launcher import lanes, survivors

    run, port = spec.lane.run, listening.getsockname()[1]

    def release_port() -> None:
        if listening.fileno() >= 0:
            lanes.unregister(port)
            listening.close()

    def give_up(cause: str) -> None:
        release_port()  # Calls that are waiting for a proxy should fail rather than hang.
        _report(failure=cause)

    supervisor.keep_alive(give_up)
    try:
        wait_for_end_of_input()
        if left := survivors.wait(run, port, SETTLING_SECONDS):
            _report(restarts=supervisor.restarts, survivors=survivors.names(left))
            survivors.wait(run, port)
    finally:
        supervisor.dismiss()
        release_port()
        fold_notice.discard(run)
    _report(restarts=supervisor.restarts)


def _report(**fields: Any) -> None:
    with suppress(OSError):  # The launcher has gone.
        os.write(sys.stdout.fileno(), json.dumps(fields).encode() + b"\n")


if __name__ == "__main__":
    main()
