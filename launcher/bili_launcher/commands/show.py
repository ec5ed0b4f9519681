"""`bili show`: an original, exactly as it was."""

import base64
import sys
from pathlib import Path

import click

from bili_addon.fold.history import Media, encode
from bili_addon.fold.restore import restore, split_target
from bili_addon.reports.wording import one_line
from bili_addon.store.library import Library
from bili_launcher.options import say
from bili_launcher.reporting import chosen, session_option, store, write_out


@click.command("show")
@click.argument("ref")
@session_option
@click.option("--lines", default="", metavar="RANGE", help="Only these lines, as in 10-40.")
@click.option("--pattern", default="", metavar="TEXT", help="Only lines with this text, and those around them.")
@click.option("--media", type=click.IntRange(1), metavar="N", help="Its Nth image or document, instead of its text.")
@click.option("-o", "--output", type=click.Path(path_type=Path), metavar="FILE", help="Write to this file.")
def command(ref: str, session: str | None, lines: str, pattern: str, media: int | None, output: Path | None) -> None:
    """Print a message (m00042), a range (m00042-m00050) or a summary with what it covers (b3).

    A ref may begin with its conversation, as `bili search --project` gives it: 1a2b3c4d:m00042. A pipe or a file gets
    the exact bytes. On a terminal, control characters are spelled out.
    """
    conversation, target = split_target(ref)
    with store() as db:
        line, _ = Library.of_conversation(db, chosen(db, conversation or session).id).line()
        page = restore(line, target, lines=lines, pattern=pattern)
    if media or (output and page.media and not page.text):
        if (media or 1) > len(page.media):
            raise click.ClickException(f"{ref} has no image or document number {media}")
        if not output and sys.stdout.isatty():
            raise click.UsageError("name a file for it with --output")
        write_out(_bytes_of(page.media[(media or 1) - 1]), output)
        return
    write_out(encode(page.text), output)
    for number, each in enumerate(page.media, 1):
        say(f"{ref} also holds {one_line(each.mime)}; add `--media {number} --output FILE` to save it")


def _bytes_of(media: Media) -> bytes:
    """The file itself. Gemini's clients write base64 in its URL-safe form."""
    try:
        return base64.b64decode(media.data.replace("-", "+").replace("_", "/"), validate=True)
    except ValueError:
        raise click.ClickException(f"the client sent only a link to it: {one_line(media.data[:500])}") from None
