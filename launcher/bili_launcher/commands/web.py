"""`bili web`: open the dashboard."""

import click

from bili_addon.transport.addresses import is_loopback
from bili_launcher import browsing, lanes


@click.command("web")
@click.option("--no-open", is_flag=True, help="Only print the address.")
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="Serve it on this port, until Ctrl-C.")
def command(no_open: bool, port: int | None) -> None:
    """Open the dashboard in a browser.

    Where one proxy is running, that serves it. With none or several, this command does, until Ctrl-C.
    The address holds the install's secret, so share it with nobody.
    """
    running = lanes.instances()
    if port is None and len(running) == 1 and is_loopback(running[0].host):
        browsing.visit(running[0].url, not no_open)
    else:
        browsing.serve(port or 0, not no_open)
