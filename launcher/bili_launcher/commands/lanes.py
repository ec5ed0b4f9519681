"""`bili lanes`: each lane with its port, and whether its proxy is alive."""

from contextlib import suppress
from typing import Any

import click
import psutil
from rich.text import Text

from bili_addon.reports.layout import line, table
from bili_launcher import lanes
from bili_launcher.reporting import json_option, print_json, print_page


@click.command("lanes")
@json_option
def command(as_json: bool) -> None:
    """List the running proxies, and the ports that idle lanes remember."""
    rows = [_running(instance) for instance in lanes.instances()]
    busy = {row["lane"] for row in rows}
    rows += [_row(name, port) for name, port in lanes.remembered_ports().items() if name not in busy]
    if as_json:
        print_json(rows)
    elif not rows:
        click.echo("No lanes yet. `bili-launch CLIENT` starts one.")
    else:
        print_page(table(["Lane", "Alive", "Port", "Client", "PID", "Memory", "Project…"], map(_cells, rows)))


def _cells(row: dict[str, Any]) -> list[Text]:
    memory = row["memoryBytes"] and f"{row['memoryBytes'] / 1e6:.0f} MB"
    alive, style = ("yes", "") if row["alive"] else ("no", "dim")
    cells = (row["lane"], alive, row["port"], row["client"], row["pid"], memory, row["project"])
    return [line(str(cell or ""), style) for cell in cells]


def _row(lane: str, port: int) -> dict[str, Any]:
    return {"lane": lane, "port": port, "alive": False} | dict.fromkeys(("client", "project", "pid", "memoryBytes"))


def _running(instance: lanes.Instance) -> dict[str, Any]:
    row = _row(instance.lane, instance.port) | {"client": instance.client, "project": instance.project}
    with suppress(psutil.Error):
        if proxy := instance.proxy():
            row |= {"alive": True, "pid": proxy.pid, "memoryBytes": proxy.memory_info().rss}
    return row
