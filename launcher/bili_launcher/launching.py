"""One launch: a lane, its proxy, and the client with an environment that leads there."""

import os
import socket
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, Self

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
from bili_launcher.keeping import Keeper
from bili_launcher.options import configuration, flags_in, flags_to_repeat, say
from bili_launcher.supervisor import PATIENCE_SECONDS


@dataclass(frozen=True)
class Setup:
    """What the user's settings and the client's own say about a launch."""

    client: Client
    program: str
    findings: Findings
    config: Config
    flags: dict[str, Any]
    hosts: frozenset[str]

    @classmethod
    def read(
        cls, name: str, arguments: Sequence[str], options: Mapping[str, Any], commands: Iterable[str] = ()
    ) -> Self:
        """Find the client and read the settings. This process takes on the environment that the proxy will have.

        `commands` are our own, of which a name that is not found may be a misspelling.
        """
        environment.leave_outer_lane()
        os.environ["PATH"] = shims.path_without_shims()
        program = process.find_program(name, near=[*commands, *(CLIENTS.keys() - {name})])
        client = client_for(name)
        findings = discover(client, [*arguments])
        os.environ.update(findings.adopted)
        config = configuration(options)
        return cls(client, program, findings, config, flags_in(options), model_hosts(config, findings.hosts))

    def start_keeper(self, lane: Lane, listening: socket.socket) -> Keeper:
        """Start the lane on this socket, and say which way out it takes unless that is direct."""
        routes = Routes(self.config)
        routes.refuse_loop(listening.getsockname()[1])
        if not routes.direct:
            say(routes.describe())
        return Keeper(ProxySpec(lane, self.config.file, self.flags, self.hosts), listening)

    def launch(self, arguments: Sequence[str], env: Mapping[str, str], instance: lanes.Instance) -> Launch:
        """The client's command line and environment, leading to this lane."""
        bundle = trust_bundle(paths.ca_dir(), authority_for(self.hosts, paths.ca_dir()).certificate)
        configured = [key for key in self.config.providers if key.startswith("http://")]
        endpoints = [*self.findings.endpoints, *configured, *(f"https://{authority(host, 443)}" for host in self.hosts)]
        ours = {RUN_VARIABLE: instance.run, fold_notice.FILE_VARIABLE: str(fold_notice.file_of(instance.run))}
        env = {**self.client.variables, **env, **ours, **environment.proxy_variables(instance.url, bundle, endpoints)}
        launch = Launch(
            self.program, [*arguments], env, instance.url, self.findings.endpoints, [*self.findings.adopted]
        )
        for step in self.client.steps:
            step(launch)
        for name, file in self.findings.overrides.items():
            advice = "set it in the shell instead, where bili obeys it"
            launch.notices.append(f"{name} in {file} may take {self.client.name} past bili; {advice}")
        return launch


def launch_client(words: Sequence[str], options: Mapping[str, Any], commands: Iterable[str]) -> NoReturn:
    """Run the client that `words` name behind a new proxy, print the summary, and exit as the client did."""
    name, *arguments = words
    port = options["port"]
    # This port is the lane's, and not the setting of that name, which is the daemon's.
    setup = Setup.read(name, arguments, {**options, "port": None}, commands)
    lane = _lane_for(setup.client, options)
    with (
        lanes.listen(lanes.LOOPBACK, port) if port else lanes.listen_for(lane.name) as listening,
        setup.start_keeper(lane, listening) as keeper,
    ):
        launch = setup.launch(arguments, os.environ, keeper.instance)
        for notice in launch.notices:
            say(notice)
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
