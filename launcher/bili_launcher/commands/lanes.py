"""`bili lanes`: each lane with its port, and whether its proxy is alive."""

import json
from contextlib import suppress
from typing import Any

import click
import psutil
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bili_launcher import lanes


@click.command("lanes")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(as_json: bool) -> None:
    """List the running proxies, and the ports that idle lanes remember."""
    rows = [_running(instance) for instance in lanes.instances()]
    busy = {row["lane"] for row in rows}
    rows += [_row(name, port) for name, port in lanes.remembered_ports().items() if name not in busy]
    if as_json:
        click.echo(json.dumps(rows, indent=2))
    elif not rows:
        click.echo("No lanes yet. `bili-launch CLIENT` starts one.")
    else:
        table = Table("Lane", "Alive", "Port", "Client", "PID", "Memory", "Project", box=None, pad_edge=False)
        for row in rows:
            memory = row["memoryBytes"] and f"{row['memoryBytes'] / 1e6:.0f} MB"
            alive = "yes" if row["alive"] else "no"
            cells = (row["lane"], alive, row["port"], row["client"], row["pid"], memory, row["project"])
            table.add_row(*(Text(str(cell or "")) for cell in cells), style=None if row["alive"] else "dim")
        Console().print(table)


def _row(lane: str, port: int) -> dict[str, Any]:
    return {"lane": lane, "port": port, "alive": False} | dict.fromkeys(("client", "project", "pid", "memoryBytes"))


def _running(instance: lanes.Instance) -> dict[str, Any]:
    row = _row(instance.lane, instance.port) | {"client": instance.client, "project": instance.project}
    with suppress(psutil.Error):
        if proxy := instance.proxy():
            row |= {"alive": True, "pid": proxy.pid, "memoryBytes": proxy.memory_info().rss}
    return row
