"""One launch: a lane, its proxy, and the client with an environment that leads there."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from bili_addon import paths
from bili_addon.call import fold_notice
from bili_addon.config import Config
from bili_addon.lane import RUN_VARIABLE, Lane
from bili_addon.transport.addresses import authority
from bili_addon.transport.hosts import model_hosts
from bili_addon.transport.routes import Routes
from bili_addon.transport.spec import ProxySpec
from bili_certs.authority import authority_for
from bili_certs.bundle import trust_bundle
from bili_launcher import environment, lanes, process, shims
from bili_launcher.clients import CLIENTS, client_for
from bili_launcher.clients.client import Client, Launch
from bili_launcher.clients.discovery import Findings, discover
from bili_launcher.commands import COMMANDS
from bili_launcher.keeping import Keeper
from bili_launcher.options import configuration, flags_in, flags_to_repeat, say
from bili_launcher.supervisor import PATIENCE_SECONDS


def launch_client(words: Sequence[str], options: Mapping[str, Any]) -> NoReturn:
    """Run the client that `words` name behind a new proxy, print the summary, and exit as the client did."""
    options = dict(options)
    port = options.pop("port")  # the lane's, and not the setting of that name, which is the daemon's
    environment.leave_outer_lane()
    os.environ["PATH"] = shims.path_without_shims()
    name, *arguments = words
    program = process.find_program(name, near=[*COMMANDS, *(CLIENTS.keys() - {name})])
    client = client_for(name)
    findings = discover(client, arguments)
    os.environ.update(findings.adopted)
    config = configuration(options)
    routes = Routes(config)
    hosts = model_hosts(config, findings.hosts)
    lane = _lane_for(client, options)

    with lanes.listen(lanes.LOOPBACK, port) if port else lanes.listen_for(lane.name) as listening:
        routes.refuse_loop(listening.getsockname()[1])
        if not routes.direct:
            say(routes.describe())
        with Keeper(ProxySpec(lane, config.file, flags_in(options), hosts), listening) as keeper:
            env = {**os.environ, RUN_VARIABLE: lane.run, fold_notice.FILE_VARIABLE: str(fold_notice.file_of(lane.run))}
            launch = Launch(program, arguments, env, keeper.instance.url, findings.endpoints, [*findings.adopted])
            _prepare(launch, client, findings, hosts, config)
            command = process.command_line(launch.program, launch.arguments)
            running = process.start_client(command, environment.with_way_back(launch.env))
            keeper.listen()
            from bili_launcher.exit_summary import print_summary  # rich loads while the client runs.

            status = running.wait()
            stats = keeper.instance.stats(PATIENCE_SECONDS)
    with suppress(OSError):  # The terminal may be gone.
        print_summary(lane, stats, keeper.ending, [*flags_to_repeat(options), name])
    process.exit_like(status)


def _lane_for(client: Client, options: Mapping[str, Any]) -> Lane:
    """The lane that the flags describe. Bad values are reported here, before anything has been started."""
    continues = ""
    if (wanted := options["start_from"]) is not None:
        from bili_launcher.hand_off import earlier_conversation  # The store is slow to import.

        continues = earlier_conversation(wanted)
    name, max_spend = options["lane"] or client.name, options["max_spend"] or ""
    return Lane(name, client.name, Path.cwd(), continues, max_spend, launcher=os.getpid())


def _prepare(launch: Launch, client: Client, findings: Findings, hosts: frozenset[str], config: Config) -> None:
    """Set the proxy and trust variables, run the client's own steps, and warn of what may take it past us."""
    bundle = trust_bundle(paths.ca_dir(), authority_for(hosts, paths.ca_dir()).certificate)
    configured = [key for key in config.providers if key.startswith("http://")]
    endpoints = [*findings.endpoints, *configured, *(f"https://{authority(host, 443)}" for host in hosts)]
    launch.env = {**client.variables, **launch.env} | environment.proxy_variables(launch.proxy_url, bundle, endpoints)
    for step in client.steps:
        step(launch)
    for name, file in findings.overrides.items():
        say(f"{name} in {file} may take {client.name} past bili; set it in the shell instead, where bili obeys it")
    for notice in launch.notices:
        say(notice)
