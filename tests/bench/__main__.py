"""The command line of the benchmark."""

import importlib
import json
import time
from pathlib import Path
from types import SimpleNamespace

import click
import zstandard

from tests.bench.client import Failed
from tests.bench.report import Report
from tests.bench.steps import read_trace

DEFAULT_SECTIONS = ("bill", "delay", "month", "kernel", "reports")
SECTIONS = (*DEFAULT_SECTIONS, "grid", "recall", "store")
OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)


def _peers(_context, _option, values):
    peers = dict(value.partition("=")[::2] for value in values)
    if not all(name and url.startswith(("http://", "https://")) for name, url in peers.items()):
        raise click.BadParameter("write it as NAME=http://127.0.0.1:8787/bili/{upstream}")
    return peers


def _in_a_folder(_context, _option, path):
    if path and not path.parent.is_dir():
        raise click.BadParameter(f"there is no folder {path.parent}")
    return path


def _after_recall(words):
    """The file that is named after the word `recall`, and the words without it."""
    at = words.index("recall") + 1
    if at == len(words) or not Path(words[at]).is_file():
        raise click.UsageError("recall needs a file: the path of data/locomo10.json from snap-research/LoCoMo")
    return Path(words[at]), words[:at] + words[at + 1 :]


def _trace(name):
    try:
        return read_trace(Path(name))
    except (OSError, ValueError, LookupError, TypeError, zstandard.ZstdError) as error:
        raise click.UsageError(f"{name} is not a trace, nor one of {', '.join(SECTIONS)}: {error}") from None


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("words", nargs=-1, metavar="[SECTION]...")
@click.option("--trace", "traces", multiple=True, metavar="FILE...", help="Recorded conversations for the bill.")
@click.option(
    "--peer",
    "peers",
    multiple=True,
    callback=_peers,
    metavar="NAME=URL",
    help="Another running proxy for the bill. {upstream} in its URL stands for the provider's. Can be repeated.",
)
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The provider's, for a peer with a fixed one.")
@click.option("--chain", is_flag=True, help="Join the bill's conversations into one.")
@click.option("--calls", type=click.IntRange(120), help="The length of the month. Default: 12000.")
@click.option("--quick", is_flag=True, help="A short version of each section, too short to judge by.")
@click.option("--json", "json_file", type=OUTPUT, callback=_in_a_folder, help="Also write the figures here.")
@click.option("--plot", type=OUTPUT, callback=_in_a_folder, help="Draw the month here, as a PNG.")
def main(words, traces, json_file, **options):
    """Measure bili with a scripted model. The sections are bill, delay, month, kernel and reports; the default is all.

    grid is the last part of bill, on its own. `recall PATH` measures search on LoCoMo's locomo10.json, and store
    times search, migration and deletion on large stores; neither runs by default.
    """
    if "recall" in words:
        options["locomo"], words = _after_recall(words)
    sections = [word for word in words if word in SECTIONS] or DEFAULT_SECTIONS
    if options["plot"] and "month" not in sections:
        raise click.UsageError("--plot needs the month section")
    # A shell pattern after --trace leaves all its files but the first among the arguments.
    options["traces"] = [_trace(name) for name in (*traces, *words) if name not in SECTIONS]
    report = Report()
    try:
        for name in sections:
            report.begin(name)
            started = time.monotonic()
            importlib.import_module(f"tests.bench.{name}").run(report, SimpleNamespace(**options))
            report.figure("This section took, s", round(time.monotonic() - started))
    except Failed as error:
        raise click.ClickException(f"a call failed: {error}") from None
    finally:
        if json_file:
            json_file.write_text(json.dumps(report.sections, indent=1) + "\n")


main(prog_name="scripts/bench")
