"""No value in a log, however odd, stops either command: the log is read, or else named and skipped."""

import json
import random
from functools import reduce

import pytest

from tests.logs.conftest import data
from tests.logs.writers import Claude, Codex, Pi

ODD = [None, 0, -1, 1.5, "", "text", [], ["text"], {}, {"type": "text"}, True]
DEEP = reduce(lambda inner, _: {"a": inner}, range(600), {})
LOGS = 60


def places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(inner, dict | list):
            yield from places(inner)


@pytest.mark.parametrize("writer", [Claude, Codex, Pi], ids=lambda writer: writer.name)
def test_each_log_is_read_or_skipped(writer, home, project):
    chance = random.Random(writer.name)
    for number in range(LOGS):
        log = writer(home, project).say(f"Task {number}.").run("ls", "a.py", text="Looking.")
        log.compact("A summary.").say("Go on.").answer("Done.")
        records = [json.loads(line) for line in log.file.read_text().splitlines()]
        for holder, key in chance.sample([place for record in records for place in places(record)], 2):
            holder[key] = chance.choice([*ODD, DEEP])
        log.file.write_text("".join(json.dumps(record) + "\n" for record in records))
    report = data("import", "--all")
    assert report["imported"] > LOGS // 4
    assert report["skipped"]
    assert set(data("estimate", "--all")["skipped"]) >= set(report["skipped"])
