"""`bili cert`: the daemon's CA, for clients that we cannot launch."""

import getpass
import os
import shlex
import sys
from pathlib import Path
from typing import Any

import click
from cryptography import x509

from bili_addon import paths
from bili_addon.transport.hosts import model_hosts
from bili_certs.authority import authority_for
from bili_certs.bundle import trust_bundle
from bili_launcher.environment import leave_outer_lane
from bili_launcher.options import config_option, configuration, mitm_domain_option
from bili_launcher.process import run_shown

# Each family of Linux has a folder for added roots, and a command that takes them in.
ANCHORS = {
    "usr/local/share/ca-certificates": "update-ca-certificates",
    "etc/pki/ca-trust/source/anchors": "update-ca-trust",
    "etc/ca-certificates/trust-source/anchors": "update-ca-trust",
    "etc/pki/trust/anchors": "update-ca-certificates",
}
root_option = click.option(
    "--root", type=click.Path(exists=True, file_okay=False, path_type=Path), help="Act on the Linux system under here."
)


@click.group("cert", invoke_without_command=True)
@config_option
@mitm_domain_option
@click.pass_context
def command(context: click.Context, /, **options: Any) -> None:
    """Print the CA of `bili start`, and the settings to enter in a desktop client.

    The CA can vouch for the decrypted hosts alone, so give the options that `bili start` is given.
    """
    leave_outer_lane()
    config = configuration(options)
    context.obj = certificate = authority_for(model_hosts(config), paths.ca_dir()).certificate
    if context.invoked_subcommand:
        return
    proxy, bundle = f"http://127.0.0.1:{config.port}", trust_bundle(paths.ca_dir(), certificate)
    click.echo(f"Run `bili start`, then enter these in the client:\n\n  Proxy   {proxy}\n  CA      {certificate}\n")
    click.echo("Or, where it takes variables:\n")
    for name, value in {"HTTPS_PROXY": proxy, "NODE_EXTRA_CA_CERTS": bundle, "SSL_CERT_FILE": bundle}.items():
        click.echo(f"  {name}={shlex.quote(str(value))}")
    click.echo(f"\nOr, with no CA, set its base URL to {proxy}/bili/<provider's URL>.")
    click.echo("For a client that trusts only the system's roots, run `bili cert install`.")


@command.command()
@root_option
@click.pass_obj
def install(certificate: Path, root: Path | None) -> None:
    """Add the CA to the system's trust, in place of any that was added before."""
    if sys.platform == "linux" or root:
        anchor, refresh = _anchor(root)
        _run_for(anchor, "install", "-m", "644", str(certificate), str(anchor))
        _refresh(anchor, refresh, root)
    else:
        _remove_from_user_store()
        if sys.platform == "darwin":
            keychain = Path.home() / "Library/Keychains/login.keychain-db"
            run_shown("security", "add-trusted-cert", "-p", "ssl", "-k", str(keychain), str(certificate))
        else:
            run_shown("certutil", "-user", "-addstore", "Root", str(certificate))
        _installed_copy().write_bytes(certificate.read_bytes())
    click.echo("The CA is trusted. `bili cert remove` undoes that.")


@command.command()
@root_option
def remove(root: Path | None) -> None:
    """Take the CA out of the system's trust."""
    if sys.platform == "linux" or root:
        anchor, refresh = _anchor(root)
        if anchor.exists():
            _run_for(anchor, "rm", str(anchor))
            _refresh(anchor, refresh, root)
    else:
        _remove_from_user_store()
    click.echo("The system does not trust bili's CA.")


def _anchor(root: Path | None) -> tuple[Path, str]:
    for folder, refresh in ANCHORS.items():
        if (anchors := (root or Path("/")) / folder).is_dir():
            return anchors / f"bili-{getpass.getuser()}.crt", refresh
    raise click.ClickException(f"found no folder for added roots under {root or '/'}; add the CA by hand")


def _refresh(anchor: Path, refresh: str, root: Path | None) -> None:
    if root:
        click.echo(f"Run `{refresh}` inside {root} for this to take effect.")
    else:
        _run_for(anchor, refresh)


def _installed_copy() -> Path:
    return paths.ca_dir() / "installed.pem"


def _remove_from_user_store() -> None:
    if not _installed_copy().exists():
        return
    name = x509.load_pem_x509_certificate(_installed_copy().read_bytes()).subject.rfc4514_string().removeprefix("CN=")
    if sys.platform == "darwin":
        run_shown("security", "delete-certificate", "-t", "-c", name)
    else:
        run_shown("certutil", "-user", "-delstore", "Root", name)
    _installed_copy().unlink()


def _run_for(anchor: Path, *words: str) -> None:
    """Only this step runs as root: the whole command, under sudo, would find root's CA rather than the user's."""
    run_shown(*([] if os.access(anchor.parent, os.W_OK) else ["sudo"]), *words)
