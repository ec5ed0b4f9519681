"""`bili start`: the proxy as a daemon in the foreground."""

from typing import Any

import click

from bili_addon import paths
from bili_addon.lane import Lane
from bili_addon.transport.addresses import is_loopback
from bili_addon.transport.hosts import model_hosts
from bili_addon.transport.routes import Routes
from bili_certs.authority import authority_for
from bili_launcher import lanes
from bili_launcher.environment import leave_outer_lane
from bili_launcher.options import configuration, proxy_options, say


@click.command("start")
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="Default: 8787.")
@click.option("--host", metavar="ADDRESS", help="Default: 127.0.0.1. Any other address needs the secret.")
@proxy_options
def command(**options: Any) -> None:
    """Run the proxy by itself until it is interrupted.

    Give a client http://127.0.0.1:8787/bili/<its provider's URL> as its base URL, or the proxy settings that
    `bili cert` prints.
    """
    leave_outer_lane()
    config = configuration(options)
    Routes(config).refuse_loop(config.port)
    lane, hosts = Lane("daemon"), model_hosts(config)
    with lanes.listen(config.host, config.port) as listening, lanes.registered(lane, listening) as instance:
        say(f"base URL {instance.url}/bili/<provider's URL>")
        say(f"or proxy {instance.url} with the CA {authority_for(hosts, paths.ca_dir()).certificate}")
        if not is_loopback(instance.host):
            say(f"listening beyond loopback, so every request needs the secret in {paths.secret_file()}")

        from bili_addon.proxy.process import serve  # Slow to import, so bad input is reported first.

        serve(config, lane, listening, hosts)
