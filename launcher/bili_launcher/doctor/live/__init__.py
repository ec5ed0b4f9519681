"""`bili doctor --live`: a tiny task for a real client and its real provider, with each of bili's steps checked.

task.py has what the client is asked, trial.py runs it and gathers the evidence, and steps.py judges that.
"""

import json
import platform
import sys
import time
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import click

from bili_addon import paths
from bili_addon.redaction import redact
from bili_addon.reports.data import as_data
from bili_addon.reports.wording import counted, dollars, one_line, tokens
from bili_launcher.doctor.finding import Finding, Verdict
from bili_launcher.doctor.live import steps, task, trial
from bili_launcher.doctor.live.trial import Evidence
from bili_launcher.options import say

SHOWN_OUTPUT = 400  # characters from the end of a failed client's output


def check(name: str, arguments: Sequence[str], confirmed: bool) -> list[Finding]:
    """Say what it will cost, ask if there is somebody to ask, run the task, and write a report if a step failed."""
    with trial.prepared(name, arguments) as setup:
        say(f"this runs {setup.client.name} a few times with your own login, on a tiny task in a throw-away folder")
        say(f"it costs {task.COST}; it is stopped at {task.MAX_SPEND} tokens")
        if not confirmed and sys.stdin and sys.stdin.isatty():
            click.confirm("Go on?", default=True, abort=True, err=True)
        evidence = trial.carry_out(setup, arguments, progress=lambda step: say(f"{step}…"))
    if evidence.client_failure:
        say(f"{evidence.client_failure}: {one_line(redact(evidence.client_output))[-SHOWN_OUTPUT:]}")
    findings = [*steps.judge(evidence), _spent(evidence)]
    if any(finding.verdict in (Verdict.PROBLEM, Verdict.WARNING) for finding in findings):
        detail = f"{_write_report(evidence, findings)} has each request's shape, and no conversation text or key"
        findings.append(Finding("report", Verdict.NOTE, detail, "read it, and attach it to a bug report"))
    return findings


def _spent(evidence: Evidence) -> Finding:
    """What the check did cost, by the ledger."""
    rows = evidence.ledger
    used = sum(row["fresh"] + row["cached"] + row["written"] + row["output"] for row in rows)
    price = f", about {dollars(sum(row['usd'] for row in rows))} at list prices"
    is_priced = rows and all(row["priced"] for row in rows)
    detail = f"{counted(len(rows), 'request')} and {tokens(used)} tokens{price if is_priced else ''}"
    return Finding("cost", Verdict.OK, detail)


def _write_report(evidence: Evidence, findings: list[Finding]) -> Path:
    """Write what a bug report needs, and nothing private, to a file in the state folder."""
    report = {
        "bili": version("bili-launch"),
        "system": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        "client": evidence.client,
        "steps": as_data(findings),
        "passedThrough": evidence.stats.get("passedThrough"),
        "ledger": evidence.ledger,
        "requests": evidence.requests,
    }
    file = paths.private_dir(paths.state_dir()) / f"live-check-{evidence.client}-{time.strftime('%Y%m%d-%H%M%S')}.json"
    file.touch(mode=0o600)
    file.write_text(json.dumps(report, indent=1), "utf-8")
    return file
