"""`bili config`: each effective value, and where it came from."""

import json
from pathlib import Path

import click
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from bili_addon import paths
from bili_addon.config import Config, ConfigError, load
from bili_addon.config.packs import load_pack
from bili_launcher.options import config_option
from bili_launcher.reporting import json_option, print_json


@click.command("config")
@config_option
@json_option
def command(config_file: Path | None, as_json: bool) -> None:
    """Check the configuration, and show each value with its source."""
    try:
        config = load(config_file)
        for entry in config.entries():
            if entry.key.endswith("compress.promptPack"):
                load_pack(str(entry.value), Path.cwd())
    except ConfigError as error:
        raise click.ClickException(str(error)) from None
    if as_json:
        values = {entry.key: {"value": entry.value, "source": entry.source} for entry in config.entries()}
        report = {"file": str(config.file) if config.file else None, "values": values, "notices": config.notices}
        print_json(report)
    else:
        _show(config)


def _show(config: Config) -> None:
    table = Table(*(Column(title, overflow="fold") for title in ("Key", "Value", "Source")), box=None, pad_edge=False)
    for entry in config.entries():
        value = "unset" if entry.value is None else json.dumps(entry.value, ensure_ascii=False)
        cells = map(Text, (entry.key, value, entry.source))
        table.add_row(*cells, style="dim" if entry.source == "default" else None)
    click.echo(f"File: {config.file or f'none; it would be {paths.config_file()}'}\n")
    console = Console()
    if not console.is_terminal:
        console.width = 1000  # One line a value, for grep.
    console.print(table)
    for notice in config.notices:
        click.echo(f"Note: {notice}", err=True)
