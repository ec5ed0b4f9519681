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

# What a resumed launch should be given again. A limit on spending and a hand-off are for one launch only.
_REPEATED = ("lane", "budget", "pack", "mitm_domain", "upstream_proxy", "config_file")


def _check_amount(_context: click.Context, _parameter: click.Parameter, text: str | None) -> str | None:
    """Pass on the text of `--max-spend` if the proxy will be able to read it."""
    if text is not None:
        from bili_addon.accounting.spend_limit import parse

        try:
            parse(text)
        except ValueError as error:
            raise click.UsageError(f"--max-spend: {error}") from None
    return text


config_option = click.option(
    "--config", "config_file", type=click.Path(path_type=Path), metavar="FILE", help="Read this configuration file."
)
mitm_domain_option = click.option(
    "--mitm-domain", multiple=True, metavar="HOST", help="Decrypt this host too. Can be repeated."
)
_OPTIONS = [
    click.option("--budget", metavar="SIZE", help="Keep the context under this size: 60k, or 30% of the window."),
    click.option(
        "--max-spend",
        metavar="AMOUNT",
        callback=_check_amount,
        help="Stop model calls once this much is spent: dollars (20, 7.50) or tokens (5M, 800k).",
    ),
    click.option("--pack", metavar="NAME", help="The prompt pack: default, lean, strict or your own."),
    mitm_domain_option,
    click.option("-F", "--upstream-proxy", metavar="URL", help="Go out through this HTTP(S) proxy."),
    config_option,
    click.option("--passthrough/--no-passthrough", default=None, help="Relay every call untouched."),
    click.option("--debug", is_flag=True, default=None, help="Log each call's decision, with its numbers."),
]


def proxy_options[F: Callable[..., Any]](command: F) -> F:
    """Add the flags that every proxy takes."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def daemon_options[F: Callable[..., Any]](command: F) -> F:
    """Add the flags of `bili start`."""
    port = click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="Default: 8787.")
    host = click.option("--host", metavar="ADDRESS", help="Default: 127.0.0.1. Any other address needs the secret.")
    return port(host(proxy_options(command)))


def flags_to_repeat(options: Mapping[str, Any]) -> list[str]:
    """The words that give a later launch the same settings. A proxy's password is left out."""
    from bili_addon.redaction import redact

    words = []
    for name in _REPEATED:
        flag = "--" + name.removesuffix("_file").replace("_", "-")
        values = options[name] if isinstance(options[name], tuple) else [options[name]]
        for value in filter(None, values):
            words += [flag, redact(value) if name == "upstream_proxy" else str(value)]
    return words


def flags_in(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that stand for settings, by the settings' names."""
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
    """Print a remark of ours. It goes to stderr, so that a client's output can still be piped."""
    click.echo(f"bili: {message}", err=True)
