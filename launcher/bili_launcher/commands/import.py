"""`bili import`: store the sessions that clients held without bili."""

import click

from bili_addon.client_logs.importing import Importer, Report
from bili_addon.reports.wording import counted
from bili_launcher.log_options import chosen_logs, log_options, name_problems, no_logs, with_progress
from bili_launcher.reporting import json_option, print_json, store


@click.command("import")
@log_options
@json_option
def command(everywhere: bool, clients: tuple[str, ...], as_json: bool) -> None:
    """Read this project's logs of Claude Code, Codex, opencode and pi, for search and for `bili-launch --from`.

    The clients' files are only read. Run it again at any time: it adds what is new, and nothing twice.
    """
    logs, problems = chosen_logs(everywhere, clients)
    report = Report()
    if logs:
        with store() as db:
            importer = Importer(db)
            importer.run(with_progress(logs, len(logs)))
            report = importer.report
    report.skipped[:0] = problems
    name_problems(report.skipped, report.damaged)
    if as_json:
        print_json(report)
    else:
        click.echo(_outcome(report) if logs else no_logs(everywhere, clients))


def _outcome(report: Report) -> str:
    others = {
        "extended": report.extended,
        "already stored": report.unchanged,
        "with no reply": report.empty,
        "skipped": len(report.skipped),
    }
    counts = [counted(report.imported, "conversation"), *(f"{n:,} {what}" for what, n in others.items() if n)]
    lines = [f"Imported {', '.join(counts)}; {counted(report.turns, 'new turn')}."]
    if report.turns:
        lines.append("`bili search --project WORDS` searches them, and `bili-launch --from ID CLIENT` continues one.")
    return "\n".join(lines)
