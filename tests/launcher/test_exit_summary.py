"""What a real launch says at its exit: how to resume, and what went wrong."""

import sys
from pathlib import Path

import pytest

from tests.launcher.conftest import bili, launch, write
from tests.mock import Call, Provider, Reply, Script

SESSION = "9c2debbb-48c2-40d6-b643-8e69b7692aff"
# A client that names its session as Claude Code does, and exits 1 on an error.
CLIENT = f"""#!{sys.executable}
import os, sys
sys.path.insert(0, {str(Path(__file__).resolve().parents[2])!r})
from tests.mock.agents import AGENTS
read = lambda call: " ".join(f"{{call.text}} line {{n}}" for n in range(200))
agent = AGENTS["anthropic"](sys.argv[1], tools=read, proxy=os.environ["HTTP_PROXY"], headers=%r)
agent.say("Read the logs.")
""" % {"X-Claude-Code-Session-Id": SESSION}


@pytest.fixture(autouse=True)
def claude(tmp_path, stand_in):
    stand_in("claude")
    write(tmp_path / "programs/claude", CLIENT)


def reading(logs):
    return Script([Reply(calls=[Call("bash", {"command": f"cat {log}.log"})]) for log in range(logs)])


def test_the_resume_command_has_the_session_and_the_flags_that_last():
    flags = ["--lane", "my work", "--budget", "60k", "--max-spend", "5M", "-F", "http://me:hunter2@proxy.example:3128"]
    with Provider(reading(1)) as provider:
        said = launch(*flags, "claude", provider.url).stderr
    again = "--lane 'my work' --budget 60k --upstream-proxy http://proxy.example:3128"
    assert said.endswith(f"bili: to resume with bili: bili-launch {again} claude --resume {SESSION}\n")
    assert "no longer fits" not in said


def test_a_history_that_no_longer_fits_is_named_with_its_remedy_until_that_is_taken(home, monkeypatch):
    monkeypatch.setenv("SHELL", "/bin/bash")
    write(home / ".config/billion-context/billion-context.json", '{"compress": {"modelContextLimit": 40000}}')
    with Provider(reading(24), window=40_000) as provider:
        before = launch("claude", provider.url).stderr
        bili("plugin", "install", "claude")
        after = launch("claude", provider.url).stderr
    assert "no longer fits the model without bili" in before
    assert "`bili plugin install claude`" in before
    assert "model calls" in after
    assert "resume" not in after


def test_what_was_done_about_a_refusal_is_said_once():
    def dislikes_our_tools(prompt):
        return Reply(status=400, error="Rule 7.") if "search_context" in prompt.tools else Reply("Hello.")

    with Provider(dislikes_our_tools) as provider:
        result = launch("claude", provider.url)
    assert result.returncode == 0
    assert result.stderr.count("the provider refused a request that bili had changed") == 1


def test_a_launch_that_reached_its_limit_says_how_to_go_on():
    with Provider(reading(50)) as provider:
        *_, stopped, resume = launch("--max-spend", "30k", "claude", provider.url).stderr.splitlines()
    assert "reached its --max-spend" in stopped
    assert "To go on, resume" in stopped
    assert resume == f"bili: to resume with bili: bili-launch claude --resume {SESSION}"
