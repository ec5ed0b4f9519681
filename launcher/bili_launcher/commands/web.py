"""`bili web`: open the dashboard."""

import click

from bili_addon.transport.addresses import is_loopback
from bili_launcher import browsing, lanes
from bili_launcher.reporting import choose, session_option, store


@click.command("web")
@session_option
@click.option("--no-open", is_flag=True, help="Only print the address.")
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="Serve it on this port, until Ctrl-C.")
def command(session: str | None, no_open: bool, port: int | None) -> None:
    """Open the dashboard in a browser.

    Where one proxy is running, that serves it. With none or several, this command does, until Ctrl-C.
    The address holds the install's secret, so share it with nobody.
    """
    first = _first_shown(session)
    running = lanes.instances()
    if port is None and len(running) == 1 and is_loopback(running[0].host):
        browsing.visit(running[0].url, not no_open, first)
    else:
        browsing.serve(port or 0, not no_open, first)


def _first_shown(prefix: str | None) -> str:
    """The id of the conversation that is meant. Unless one is named, the page itself says why there is none."""
    try:
        with store() as db:
            return choose(db, prefix)[0].id
    except click.ClickException:
        if prefix is not None:
            raise
        return ""
