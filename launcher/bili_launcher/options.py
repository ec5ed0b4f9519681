"""The flags that `bili start` and `bili-launch` share, and the settings that they stand for."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from bili_addon.config import Config

SETTING_OF = {
    "port": "port",
    "host": "host",
    "mitm_domain": "mitm.domains",
    "budget": "compress.budget",
    "pack": "compress.promptPack",
    "upstream_proxy": "upstreamProxy",
    "passthrough": "passthrough",
    "debug": "debug",
}

config_option = click.option(
    "--config", "config_file", type=click.Path(path_type=Path), metavar="FILE", help="Read this configuration file."
)
mitm_domain_option = click.option(
    "--mitm-domain", multiple=True, metavar="HOST", help="Decrypt this host too. Can be repeated."
)
_OPTIONS = [
    click.option("--budget", metavar="SIZE", help="Keep the context under this size: 60k, or 30% of the window."),
    click.option("--pack", metavar="NAME", help="The prompt pack: default, lean, strict or your own."),
    mitm_domain_option,
    click.option("-F", "--upstream-proxy", metavar="URL", help="Go out through this HTTP(S) proxy."),
    config_option,
    click.option("--passthrough/--no-passthrough", default=None, help="Relay every call untouched."),
    click.option("--debug", is_flag=True, default=None, help="Log more."),
]


def proxy_options[F: Callable[..., Any]](command: F) -> F:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def flags_in(options: Mapping[str, Any]) -> dict[str, Any]:
    return {SETTING_OF[name]: value for name, value in options.items() if name in SETTING_OF}


def configuration(options: Mapping[str, Any]) -> "Config":
    """The configuration under these options, after saying what in it has no effect."""
    from bili_addon.config import ConfigError, load
    from bili_addon.config.packs import load_pack

    try:
        config = load(options.get("config_file"), flags_in(options))
    except ConfigError as error:
        message = str(error)
        for option, setting in SETTING_OF.items():
            message = message.replace(f"flag: {setting} ", f"--{option.replace('_', '-')} ")
        raise ConfigError(message) from None
    load_pack(config.compress.prompt_pack, Path.cwd())  # A misspelt name should stop the launch, not be found later.
    for notice in config.notices:
        say(notice)
    return config


def say(message: str) -> None:
    """Our own remarks go to stderr, so that a client's output can still be piped."""
    click.echo(f"bili: {message}", err=True)
