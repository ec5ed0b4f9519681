"""`bili doctor`: find what is wrong, and say how to mend it."""

import click
from rich.text import Text

from bili_addon.reports.layout import line, table
from bili_addon.reports.wording import counted
from bili_addon.store import windows
from bili_launcher import environment
from bili_launcher.doctor import examine
from bili_launcher.doctor.finding import Finding, Verdict
from bili_launcher.reporting import json_option, print_json, print_page, store

_COLOURS = {Verdict.NOTE: "cyan", Verdict.WARNING: "yellow", Verdict.PROBLEM: "bold red"}


@click.command("doctor")
@click.option("--fix", is_flag=True, help="Mend what can be mended, and download the tokenizer's vocabulary.")
@click.option("--forget-windows", is_flag=True, help="Only forget the windows learned from overflow errors.")
@click.option(
    "--live", metavar="CLIENT", help="Instead, try this client against its real provider. This costs a little."
)
@click.option("-y", "--yes", is_flag=True, help="With --live, do not ask before spending.")
@json_option
@click.argument("arguments", metavar="[-- ARGS...]", nargs=-1)
def command(
    fix: bool, forget_windows: bool, live: str | None, yes: bool, as_json: bool, arguments: tuple[str, ...]
) -> int:
    """Check the settings, clients, CA, ports, proxies and store, then send a call through a new lane.

    The call goes to a built-in provider, and costs nothing. The status is 1 if there is a problem.

    --live runs a client with your own login through a tiny task in a throw-away folder, and checks each step from
    interception to recall. It says first what that will cost. ARGS go to the client:

    \b
    bili doctor --live claude -- --model haiku
    """
    if live is None and arguments:
        raise click.UsageError(f"to try a client, use `bili doctor --live {arguments[0]}`")
    if live is not None and (fix or forget_windows):
        raise click.UsageError("--live cannot be combined with --fix or --forget-windows")
    environment.leave_outer_lane()
    if live is not None:
        from bili_launcher.doctor.live import check  # It imports much of the proxy.

        findings = check(live, arguments, confirmed=yes)
    else:
        findings = [_forgotten()] if forget_windows else list(examine(fix))
    problems = sum(finding.verdict is Verdict.PROBLEM for finding in findings)
    if as_json:
        print_json({"ok": not problems, "findings": findings})
    else:
        print_page(table(["", "", "…"], map(_row, findings)))
        click.echo(f"\n{counted(problems, 'problem') if problems else 'No problems'} found.")
    return int(problems > 0)


def _forgotten() -> Finding:
    with store() as db:
        detail = f"forgot {counted(windows.forget(db), 'learned window')}; running proxies must be started again"
    return Finding("window", Verdict.FIXED, detail)


def _row(finding: Finding) -> tuple[Text, str, Text]:
    remedy = [line(f"→ {finding.remedy}", "dim")] if finding.remedy else []
    verdict = Text(finding.verdict.value, _COLOURS.get(finding.verdict, "green"))
    return verdict, finding.check, Text("\n").join([line(finding.detail), *remedy])
