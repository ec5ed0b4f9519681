"""Lanes' ports, and the record of which proxies are running."""

import errno
import http.client
import json
import os
import socket
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import click
import psutil

from bili_addon import paths
from bili_addon.lane import Lane
from bili_addon.secret import SECRET_HEADER, install_secret
from bili_addon.transport.addresses import authority
from bili_launcher.supervisor import PROXY_MODULE

LOOPBACK = "127.0.0.1"
FIRST_PORT = 18787
BACKLOG = 1024


@dataclass(frozen=True)
class Instance:
    """A launch, or the daemon, as it recorded itself. `pid` is the lane's keeper, or the daemon itself."""

    lane: str
    client: str | None
    project: str | None
    run: str
    host: str
    port: int
    pid: int
    started: float

    @property
    def url(self) -> str:
        """Where a program on this machine reaches it."""
        return f"http://{self._authority}"

    @property
    def _authority(self) -> str:
        return authority({"0.0.0.0": LOOPBACK, "::": "::1"}.get(self.host, self.host), self.port)

    def stats(self, patience_seconds: float) -> dict[str, Any] | None:
        """Its `/__bili/stats`, if it answers. Asked directly: inside a lane, the proxy variables are set."""
        connection = http.client.HTTPConnection(self._authority, timeout=patience_seconds)
        with closing(connection), suppress(OSError, ValueError, http.client.HTTPException):
            secret = {} if self.host == LOOPBACK else {SECRET_HEADER: install_secret()}
            connection.request("GET", "/__bili/stats", headers=secret)
            if (reply := connection.getresponse()).status == http.HTTPStatus.OK:
                return dict(json.load(reply))
        return None

    def owner(self) -> psutil.Process | None:
        """The keeper or the daemon, if it is alive. The start time tells it from a later user of its pid."""
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            if abs(process.create_time() - self.started) < 2 and process.status() != psutil.STATUS_ZOMBIE:
                return process
        return None

    def proxy(self) -> psutil.Process | None:
        """The process that serves the port, if one is alive."""
        owner = self.owner()
        if owner is None or self.client is None:
            return owner
        # On Windows, the interpreter is the child of a redirector that has the same arguments.
        return next((each for each in reversed(owner.children(recursive=True)) if runs(each, PROXY_MODULE)), None)


def runs(process: psutil.Process, module: str) -> bool:
    """Whether a process was started as `python -m MODULE`."""
    with suppress(psutil.Error):
        return process.cmdline()[-2:] == ["-m", module]
    return False


def instances() -> list[Instance]:
    """The lanes and daemons that are running now, by port."""
    found = []
    for file in _folder("instances").glob("*.json"):
        with suppress(OSError, ValueError, TypeError):
            found.append(Instance(**json.loads(file.read_bytes())))
    return sorted((instance for instance in found if instance.owner()), key=lambda instance: instance.port)


def remembered_ports() -> dict[str, int]:
    """The port that each lane used last, by the lane's name."""
    ports = {}
    for file in sorted(_folder("lanes").glob("*.port")):
        with suppress(OSError, ValueError):
            ports[unquote(file.stem)] = int(file.read_bytes())
    return ports


def listen(host: str, port: int) -> socket.socket:
    """Bind a port that was asked for by number. It never moves."""
    try:
        return _bind(host, port)
    except OSError as error:
        holder = next((f"bili's lane {each.lane}" for each in instances() if each.port == port), "another program")
        if error.errno == errno.EADDRINUSE:
            raise click.ClickException(f"port {port} is taken by {holder}; choose another with --port") from None
        raise click.ClickException(f"cannot listen on {host}:{port}: {error.strerror}") from None


def listen_for(lane: str) -> socket.socket:
    """Bind the lane's own port, or the next that is free and no other lane's. Binding is the lock, so none can race."""
    ports = remembered_ports()
    own = ports.pop(lane, None)
    for port in range(own or FIRST_PORT, 2**16):
        if port != own and port in ports.values():
            continue
        try:
            listening = _bind(LOOPBACK, port)
        except OSError:
            continue
        # A second launch in the same lane only borrows its port.
        if port != own and not any(each.lane == lane and each.port == own for each in instances()):
            _write(_folder("lanes") / f"{quote(lane, safe='')}.port", str(port))
        return listening
    raise click.ClickException(f"no port from {own or FIRST_PORT} up can be bound on {LOOPBACK}")


def register(lane: Lane, listening: socket.socket, pid: int) -> Instance:
    """Record that `pid` runs this lane. A record left by a kill is ignored, and replaced by the port's next user."""
    host, port = listening.getsockname()[:2]
    project = str(lane.project) if lane.project else None
    instance = Instance(lane.name, lane.client, project, lane.run, host, port, pid, psutil.Process(pid).create_time())
    _write(_folder("instances") / f"{port}.json", json.dumps(asdict(instance)))
    return instance


def unregister(port: int) -> None:
    """Remove a port's record. Call it while the port is still held, or the record may be its next user's."""
    with suppress(OSError):
        (_folder("instances") / f"{port}.json").unlink()


def _bind(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host.strip("[]"), port), family=family, backlog=BACKLOG)


def _folder(name: str) -> Path:
    return paths.state_dir() / name


def _write(file: Path, text: str) -> None:
    """Replace a record, if that can be done. A full or read-only disk must not stop a launch."""
    with suppress(OSError):
        draft = paths.private_dir(file.parent) / f"{os.getpid()}.draft"
        draft.touch(mode=0o600)
        draft.write_text(text, "utf-8")
        draft.replace(file)
