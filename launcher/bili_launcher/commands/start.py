"""`bili start`: the proxy as a daemon in the foreground."""

import os
from contextlib import ExitStack
from typing import Any

import click

from bili_addon import log, paths
from bili_addon.lane import Lane
from bili_addon.transport.addresses import is_loopback
from bili_addon.transport.hosts import model_hosts
from bili_addon.transport.routes import Routes
from bili_certs.authority import authority_for
from bili_launcher import lanes
from bili_launcher.environment import leave_outer_lane
from bili_launcher.options import configuration, daemon_options, say


@click.command("start")
@daemon_options
def command(**options: Any) -> None:
    """Run the proxy by itself until it is interrupted.

    Give a client http://127.0.0.1:8787/bili/<its provider's URL> as its base URL, or the proxy settings that
    `bili cert` prints.
    """
    leave_outer_lane()
    config = configuration(options)
    Routes(config).refuse_loop(config.port)
    lane, hosts = Lane("daemon", max_spend=options["max_spend"] or ""), model_hosts(config)
    with lanes.listen(config.host, config.port) as listening, ExitStack() as stack:
        instance = lanes.register(lane, listening, os.getpid())
        stack.callback(lanes.unregister, instance.port)
        say(f"base URL {instance.url}/bili/<provider's URL>")
        say(f"or proxy {instance.url} with the CA {authority_for(hosts, paths.ca_dir()).certificate}")
        if not is_loopback(instance.host):
            say(f"listening beyond loopback, so every request needs the secret in {paths.secret_file()}")

        log.setup(config, to_stderr=True, with_crashes=True)
        from bili_addon.proxy.process import serve  # Slow to import, so bad input is reported first.

        serve(config, lane, listening, hosts)
