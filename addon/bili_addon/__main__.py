"""A lane's proxy process. It reads its spec from stdin, and ends when stdin does."""

from bili_addon import log
from bili_addon.config import load
from bili_addon.proxy.tether import Tether
from bili_addon.transport.spec import ProxySpec


def main() -> None:
    """Serve the socket that comes with the spec."""
    spec, listening = ProxySpec.receive()
    tether = Tether()
    config = load(spec.config_file, spec.flags)
    # Before the libraries load, so that a crash in one of them is logged too.
    log.setup(config, to_stderr=False, with_crashes=True)
    if spec.last_exit:
        log.logger.error("the proxy of lane %s is starting again: %s", spec.lane.name, spec.last_exit)

    from bili_addon.proxy.process import serve  # Slow to import, and the keeper may go in the meantime.

    serve(config, spec.lane, listening, spec.hosts, tether)


if __name__ == "__main__":
    main()
