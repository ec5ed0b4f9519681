"""Checks of what a launch starts from: the configuration, the CA, the ports and the clients' own settings."""

import os
import re
import shutil
import ssl
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

import click
from cryptography import x509

from bili_addon import paths
from bili_addon.config import Config, ConfigError, load
from bili_addon.transport.hosts import BUILT_IN, model_hosts
from bili_addon.transport.routes import Routes
from bili_certs.authority import Authority
from bili_launcher import lanes, shims
from bili_launcher.clients import CLIENTS
from bili_launcher.clients.client import Client
from bili_launcher.clients.discovery import discover, read_settings
from bili_launcher.doctor.finding import Finding, Verdict

_COMPRESSOR = re.compile(r"billion-context(-pi)?(?![\w/-])|opencode-acp|opencode-dcp|headroom|cliffcompaction")


def settings_and_clients(fix: bool) -> Iterator[Finding]:
    """Run all the checks of this module."""
    try:
        config = load()
        route = Routes(config).describe()
    except ConfigError as error:
        yield Finding("config", Verdict.PROBLEM, str(error), "correct it; until then no launch will start")
        config = Config()
    else:
        yield Finding("config", Verdict.OK, f"{config.file or 'no file, so the defaults'}; {route}")
    yield from (Finding("config", Verdict.NOTE, notice, "remove or correct the key") for notice in config.notices)
    if config.passthrough:
        yield Finding("config", Verdict.WARNING, "passthrough is on, so nothing is folded", "see `bili config`")
    yield from _log(config)
    yield _hosts(config)
    yield from _authorities(fix)
    yield from _ports(config)
    found = {name: shutil.which(name, path=shims.path_without_shims()) for name in CLIENTS}
    for name in filter(found.get, found):
        yield from _client(CLIENTS[name], str(found[name]))
    if not any(found.values()):
        yield Finding("clients", Verdict.NOTE, "no known client is on PATH", "`bili-launch -- COMMAND` runs any other")


def _log(config: Config) -> Iterator[Finding]:
    """A warning if the log cannot be written."""
    if file := config.log_path:
        nearest = next(each for each in (file.absolute(), *file.absolute().parents) if each.exists())
        is_right_kind = not file.is_dir() if file.exists() else nearest.is_dir()
        if not (is_right_kind and os.access(nearest, os.W_OK)):
            yield Finding("log", Verdict.WARNING, f"{file} cannot be written", "set logFile to a file that can")


def _hosts(config: Config) -> Finding:
    """Which hosts are decrypted."""
    if not config.mitm.enabled:
        return Finding("hosts", Verdict.WARNING, "no HTTPS call is decrypted or folded", "set mitm.enabled to true")
    own = "".join(f", {host}" for host in sorted(model_hosts(config) - BUILT_IN))
    return Finding("hosts", Verdict.OK, f"decrypted: {len(BUILT_IN)} built-in model hosts{own}")


def _authorities(fix: bool) -> Iterator[Finding]:
    """Check each CA that has been made. `fix` deletes a bad one, so that the next launch makes another."""
    made = [Authority(file.parent) for file in sorted(paths.ca_dir().glob(f"*/{Authority(Path()).key_file}"))]
    faults = {authority: fault for authority in made if (fault := _fault_of(authority))}
    for authority, fault in faults.items():
        if fix:
            shutil.rmtree(authority.folder)
            yield Finding("CA", Verdict.FIXED, f"{authority.folder} {fault}; the next launch makes another")
        else:
            yield Finding("CA", Verdict.PROBLEM, f"{authority.folder} {fault}", "`bili doctor --fix` replaces it")
    if not faults:
        yield Finding("CA", Verdict.OK, f"valid, in {paths.ca_dir()}" if made else "the first launch will make it")


def _fault_of(authority: Authority) -> str:
    """What is wrong with a CA, or ""."""
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(authority.key_file)
        certificate = x509.load_pem_x509_certificate(authority.key_file.read_bytes())
        if certificate != x509.load_pem_x509_certificate(authority.certificate.read_bytes()):
            return "holds a certificate that is not its key's"
    except (OSError, ValueError):
        return "is damaged"
    return "has expired" if certificate.not_valid_after_utc < datetime.now(UTC) else ""


def _ports(config: Config) -> Iterator[Finding]:
    """Name the ports that we would use and another program holds."""
    ours = {instance.port for instance in lanes.instances()}
    wanted = {port: f"lane {lane} will move to the next" for lane, port in lanes.remembered_ports().items()}
    wanted[config.port] = "give `bili start` another with --port"
    taken = [port for port in wanted if port not in ours and not _is_free(port)]
    yield from (Finding("ports", Verdict.NOTE, f"another program holds {port}", wanted[port]) for port in taken)
    if not taken:
        yield Finding("ports", Verdict.OK, f"free or ours: {', '.join(map(str, sorted(wanted)))}")


def _is_free(port: int) -> bool:
    try:
        lanes.listen(lanes.LOOPBACK, port).close()
    except click.ClickException:
        return False
    return True


def _client(client: Client, program: str) -> Iterator[Finding]:
    """A client's hosts, and whatever in its settings goes past bili or compresses too."""
    findings = discover(client)
    hosts = ", ".join(dict.fromkeys(findings.hosts))
    yield Finding(client.name, Verdict.OK, f"{program}; its settings name {hosts}" if hosts else program)
    for name, file in findings.overrides.items():
        detail = f"{name} in {file} can take it past bili"
        yield Finding(client.name, Verdict.WARNING, detail, "set it in the shell instead, where bili obeys it")
    for url in map(urlsplit, findings.endpoints):
        if url.path.startswith("/bili/"):
            detail = f"a base URL leads to the compressor at {url.hostname}:{url.port}, past its own lane"
            yield Finding(client.name, Verdict.WARNING, detail, "put the provider's own URL back, to use bili-launch")
    for file, text in dict(read_settings([*client.files, *client.overriding, *client.adopted])).items():
        if other := _COMPRESSOR.search(text):
            detail = f"{file} names {other[0]}, another compressor"
            yield Finding(client.name, Verdict.WARNING, detail, "remove it, or the history may be compressed twice")
