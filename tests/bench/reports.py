"""How long the dashboard's endpoints and the commands take, on a store of 3,000 conversations."""

import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

from bili_addon.store import conversations, database
from bili_launcher.demo import stage, story
from bili_launcher.demo.model import Storyteller
from tests.proxy import BILI, Proxy
from tests.reports.conftest import bili, multiplied, talk

PAGE = "sessions?limit=40"  # as the dashboard polls it
TIMED_LINE = """
import json, subprocess, sys, time
times = []
for _ in range(int(sys.argv[2])):
    started = time.perf_counter()
    subprocess.run([sys.argv[1], "status", "--line"], capture_output=True, check=True)
    times.append(time.perf_counter() - started)
print(json.dumps(times))
"""


def milliseconds(work, repeats, before=lambda: None):
    """The median time that `work` takes."""
    times = []
    for _ in range(repeats):
        before()
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return round(1000 * statistics.median(times), 1)


def run(report, options):
    copies, repeats = (100, 2) if options.quick else (3000, 15)
    with (
        tempfile.TemporaryDirectory() as folder,
        Proxy(home=folder) as proxy,
        patch.dict(os.environ, proxy.env, clear=True),
    ):
        stage.converse(Path(folder), Storyteller(lambda: None), story.TASK, story.QUESTION)
        with database.opened() as db:
            (demo,) = conversations.recent(db)
        multiplied(demo.id, copies)
        one, fold = f"sessions/{demo.id}", proxy.get(f"sessions/{demo.id}/detail")["cache"]["folds"][-1]["call"]
        report.figure("List, first time, ms", milliseconds(lambda: proxy.get(PAGE), 1))
        report.figure("List, polled, ms", milliseconds(lambda: proxy.get(PAGE), repeats), "<=", 30)
        after_a_call = milliseconds(lambda: proxy.get(PAGE), repeats, lambda: (talk(proxy), proxy.get("stats")))
        report.figure("List, after a new call, ms", after_a_call, "<=", 50)
        endpoints = {
            "Lane's state": "overview",
            "Conversation's heading": one,
            "Overview": f"{one}/detail",
            "What the model sees": f"{one}/view",
            "A fold": f"{one}/fold?call={fold}",
            "Summaries": f"{one}/blocks",
            "Search": f"{one}/search?q=restored+snapshot",
        }
        for name, path in endpoints.items():
            report.figure(f"{name}, ms", milliseconds(lambda path=path: proxy.get(path), repeats))
        for words in (["--version"], ["status", "--line"], ["status"], ["sessions"], ["export", demo.id]):
            name = " ".join(word for word in words if word != demo.id)
            report.figure(f"bili {name}, ms", milliseconds(lambda words=words: bili(*words), repeats))
        inside = json.loads(bili("--", sys.executable, "-c", TIMED_LINE, BILI, str(repeats)).stdout)
        report.figure("bili status --line inside a launch, ms", round(1000 * statistics.median(inside), 1))
