"""Rules and finished tasks, in `bili export` and the dashboard; and dormant tools in the dashboard."""

import json
import re
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.folding.rig import SMALL, WINDOW, Rig, bili
from tests.mock import Call, Reply, summarise
from tests.proxy import Proxy
from tests.reports.browser import address, conversation_of, tab

RULE = "Never edit anything under migrations."
JOBS = ["Next job: rename the queue.", "Next job: speed up the parser."]


def reporting_tasks(prompt):
    """A summary that takes the newest job for the task in hand."""
    reply = summarise(prompt)
    arguments = reply.calls[0].parsed | {"rules": [RULE]}
    if jobs := re.findall(r'(m\d{5}) "Next job', prompt.news[-1].text):
        arguments |= {"taskBegan": jobs[-1], "finished": f"All that came before {jobs[-1]} is done."}
    return Reply(thinking=reply.thinking, calls=[Call("compress", arguments)])


@pytest.fixture(scope="module")
def worked():
    """Two finished tasks and one in hand. The client's `todowrite` is large, and is never used."""
    with Proxy(SMALL) as proxy, Rig("anthropic", proxy, {"window": WINDOW}) as rig:
        tools = rig.agent.declarations("input_schema")
        tools[-1]["description"] += " It keeps a list of steps." * 600
        rig.agent.declarations = lambda *_: tools
        rig.summary = reporting_tasks
        rig.say(RULE)
        rig.work_until_folded()
        for job in JOBS:
            rig.say(job)
            rig.work_until_folded(2)
        yield SimpleNamespace(rig=rig, proxy=proxy, id=conversation_of(rig))


def test_an_export_has_the_rules_and_the_log_and_opens_any_entry(worked):
    def export(*words):
        return bili(worked.proxy, "export", worked.id, *words)

    heading = json.loads(export("--jsonl").splitlines()[0])
    first, second = heading["tasks"]
    assert (heading["rules"], second["title"]) == ([RULE], JOBS[0])
    text = export()
    assert [text.count(words) for words in (RULE, first["outcome"], second["outcome"], JOBS[1])] == [1, 1, 1, 1]

    entry, whole = export("--entry", first["ref"]), export("--entry", first["ref"], "--full")
    assert all(words in entry for words in (first["outcome"], worked.rig.name, "Scripted summary of m00002"))
    output = worked.rig.output(Call("bash", {"command": "step 1"}))
    assert (output in entry, output in whole) == (False, True)
    assert JOBS[0] not in whole
    assert JOBS[0] in export("--entry", second["ref"])


def test_the_dashboard_has_the_rules_and_the_log_each_leading_to_its_source(worked, page):
    page.goto(address(worked.proxy, session=worked.id, tab="tasks"))
    page.locator("li", has_text=RULE).get_by_role("link").click()
    expect(page.locator("#reader pre")).to_have_text(RULE)
    page.get_by_role("link", name=JOBS[0]).click()
    expect(page.locator("#reader .passage[data-kind=user] pre").first).to_have_text(JOBS[0])
    expect(page.locator("#reader .facts")).to_contain_text("since call")
    tab(page, "What the model sees").click()
    expect(page.locator(".passage[data-kind=rules]")).to_contain_text(RULE)
    expect(page.locator(".passage[data-kind='task log']")).to_contain_text(JOBS[0])
    expect(page.locator(".tools", has_text="Dormant").locator(".chips code")).to_have_text(["todowrite"])
