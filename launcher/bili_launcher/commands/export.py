"""`bili export`: a hand-off."""

from pathlib import Path

import click

from bili_addon.fold.history import encode
from bili_addon.reports.handoff import Export
from bili_launcher.reporting import chosen, session_option, store, write_out


@click.command("export")
@click.argument("name", metavar="[ID]", required=False)
@session_option
@click.option("--entry", metavar="REF", help="Only this finished task or summary, as b7.")
@click.option("--full", is_flag=True, help="Every original, instead of the folded conversation.")
@click.option("--jsonl", is_flag=True, help="One JSON object a line, instead of Markdown.")
@click.option("-o", "--output", type=click.Path(path_type=Path), metavar="FILE", help="Write to this file.")
def command(
    name: str | None, session: str | None, entry: str | None, full: bool, jsonl: bool, output: Path | None
) -> None:
    """Write a hand-off that a person or another agent can go on from.

    It holds the rules, the log of finished tasks, the checkpoint, the task, the summaries and the newest steps.
    """
    with store() as db:
        export = Export(db, chosen(db, name or session), full, entry)
        pieces = export.json_lines() if jsonl else export.markdown()
        content = b"".join(map(encode, pieces))
    write_out(content, output)
