"""Which conversation a command means, inside a launch and outside; and where sub-agents are listed."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.folding.rig import Rig
from tests.mock import Call, Reply
from tests.proxy import BILI, wait_for
from tests.reports.browser import served
from tests.reports.conftest import bili, data, refusal

BRIEF = "Review the parser for races, and report each one with the file and the line that it is in."


@contextmanager
def launch(lane, *flags):
    """A launch whose client only waits. `env` is what a command run by that client would have."""
    client = [sys.executable, "-c", "import json, os; print(json.dumps(dict(os.environ)), flush=True); open(0).read()"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([BILI, "--lane", lane, *flags, "--", *client], **pipes) as launcher:
        env = json.loads(launcher.stdout.readline())
        yield SimpleNamespace(env=env, url=f"http://127.0.0.1:{env['HTTPS_PROXY'].rstrip('/').rpartition(':')[2]}")


def delegate(rig, brief=BRIEF):
    """The model starts a sub-agent that nothing marks as one, and that makes the newest calls."""
    rig.step(Reply(calls=[Call("bash", {"command": brief})]))
    helper = rig.new_agent()
    helper.tell(brief)
    rig.work(2, helper)


def title(**options):
    return data("status", **options)["session"]["conversation"]["title"]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_inside_a_launch_commands_mean_its_main_conversation():
    with launch("one") as one, launch("two") as two, Rig("anthropic", one) as first, Rig("chat", two) as second:
        first.work(3)
        assert "This launch has no conversation yet." in bili("status", env=two.env).stdout
        assert "this launch has no conversation yet" in bili("fold", env=two.env, status=1).stderr
        assert bili("status", "--line", env=two.env).stdout == "bili no model traffic\n"
        delegate(first)
        second.work(1)

        report = data("status", env=one.env)
        main = report["session"]
        assert first.name in main["conversation"]["title"]
        assert [each["lane"] for each in report["proxies"]] == ["one"]
        assert [each["conversation"]["title"] for each in report["subAgents"]] == [BRIEF]
        assert bili("status", "--line", env=one.env).stdout == bili("status", "--line", "-s", main["shortId"]).stdout
        for words in (["export"], ["cache"], ["search", "task"], ["show", "m1"]):
            assert first.name in bili(*words, env=one.env).stdout
        assert main["shortId"] in bili("fold", env=one.env).stderr
        assert "a fold has been ordered" in bili("status", env=one.env).stdout
        assert second.name in title()
    assert second.name in title(env=os.environ | {"BILI_RUN": one.env["BILI_RUN"]})  # a shell that has outlived it


def test_the_line_shows_a_fold_for_a_few_calls_and_status_says_why_there_is_none():
    with launch("one", "--budget", "20k") as lane, Rig("anthropic", lane) as rig:
        rig.work(2)
        decision = data("status", env=lane.env)["session"]["conversation"]["status"]["decision"]
        assert any(map(str.isdigit, decision))
        assert decision in " ".join(bili("status", env=lane.env).stdout.split())
        rig.work_until_folded()
        sizes = wait_for(lambda: data("status", env=lane.env)["lastFold"])["sizes"]
        imports = bili("status", "--line", env=lane.env | {"PYTHONPROFILEIMPORTTIME": "1"})
        assert f", just folded {sizes} · " in imports.stdout
        assert not any(f" {name}\n" in imports.stderr for name in ("sqlite3", "psutil", "rich", "http.client"))
        rig.lines = 1
        rig.work(5)
        wait_for(lambda: "just folded" not in bili("status", "--line", env=lane.env).stdout)


def test_sub_agents_are_listed_under_their_conversation_and_title_requests_not_at_all(page):
    with launch("one") as lane, Rig("anthropic", lane) as rig:
        rig.work(2)
        for number in range(4):
            delegate(rig, f"{BRIEF} Part {number}.")
        titler = rig.new_agent(tools=None, system="Write a title for this conversation.")
        titler.tell(f"Work on task {rig.name}.")
        rig.step(Reply("A title"), agent=titler)
    main, *helpers = data("sessions")
    assert [each["conversation"]["parent"] for each in helpers] == [main["conversation"]["id"]] * 4
    assert rig.name in title()
    rows = bili("sessions").stdout.splitlines()[1:]
    assert [row.startswith("└ ") for row in rows] == [False, True, True, True, True]
    assert f"sub-agent of {main['shortId']}" in bili("status", "-s", helpers[0]["shortId"]).stdout
    assert "Part 3." in bili("search", "-s", helpers[0]["shortId"], "races").stdout
    assert rig.name in data("status", "-s", rig.name)["session"]["conversation"]["title"]  # the client's own id
    assert len(data("sessions", "--find", "PART 0", "--project")) == 5
    assert "No such conversation" in bili("sessions", "--find", "nothing like it").stdout
    assert "begins with ''" in refusal("status", "-s", " ")

    with served() as url:
        page.goto(url)
        expect(page.locator("#sessions .sub-agent")).to_have_count(4)
        expect(page.locator("#sessions .sub-agent").last).to_have_text("1 more")
        page.locator("#pane").get_by_role("link", name="Part 0.").click()
        expect(page.locator(".above")).to_contain_text(f"Sub-agent of Work on task {rig.name}")

    assert helpers[0]["shortId"] in bili("sessions", "rm", "--yes", main["shortId"]).stderr
    assert not any(row.startswith("└") for row in bili("sessions").stdout.splitlines())
