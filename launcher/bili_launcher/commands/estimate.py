"""`bili estimate`: what logged sessions would have cost through bili."""

from typing import Any

import click

from bili_addon.client_logs import page
from bili_addon.client_logs.estimate import priced_logs
from bili_addon.client_logs.totals import add_up
from bili_addon.reports.wording import one_line
from bili_launcher.log_options import chosen_logs, log_options, name_problems, no_logs, with_progress
from bili_launcher.options import config_option, configuration
from bili_launcher.reporting import json_option, print_json, print_page


@click.command("estimate")
@log_options
@click.option("-n", "--limit", type=click.IntRange(0), default=10, metavar="N", help="List N sessions. Default: 10.")
@click.option("--budget", metavar="SIZE", help="Estimate with this budget: 60k, or 30% of the window.")
@config_option
@json_option
def command(everywhere: bool, clients: tuple[str, ...], limit: int, as_json: bool, **options: Any) -> None:
    """Replay this project's logs of Claude Code, Codex, opencode and pi through bili, and compare the bills.

    It needs no proxy, key or network, and writes nothing.
    """
    config = configuration(options)
    logs, problems = chosen_logs(everywhere, clients)
    estimate = add_up(with_progress(priced_logs(logs, config), len(logs)) if logs else [])
    estimate.skipped[:0] = problems
    estimate.assumptions = page.assumptions(estimate)
    name_problems(estimate.skipped, estimate.damaged)
    if as_json:
        print_json(estimate)
    elif estimate.sessions:
        print_page(page.page(estimate, limit))
    elif estimate.unpriced_calls:
        click.echo(one_line(f"Nothing to compare: no price is known for {', '.join(estimate.unpriced_calls)}."))
    else:
        click.echo("Nothing to compare: these logs record no usage." if logs else no_logs(everywhere, clients))
