"""The commands that read a conversation, pin rules and delete stored data."""

import base64
import json
import os
import pty
import subprocess
from contextlib import suppress

import pytest

from bili_addon import paths
from bili_launcher.demo import story
from tests.mock import Provider, Reply, Script
from tests.mock.agents import AGENTS
from tests.proxy import BILI, Proxy, wait_for
from tests.reports.conftest import AWKWARD, MARKUP, PICTURE, bili, data, refusal


def on_a_terminal(*words):
    ours, theirs = pty.openpty()
    seen = b""
    with subprocess.Popen([BILI, *words], stdout=theirs, stderr=theirs, env=os.environ | {"COLUMNS": "250"}) as run:
        os.close(theirs)
        with os.fdopen(ours, "rb", buffering=0) as screen, suppress(OSError):
            while piece := screen.read(2**16):
                seen += piece
    assert run.returncode == 0, seen
    return seen.decode()


def test_a_folded_line_is_found_and_its_original_restored(stored):
    found = bili("search", "7f3a91c2")
    assert "m00004 result bash pytest -v, " in found.stdout
    assert f"\n  41: {story.DETAIL}\n" in found.stdout
    assert stored.long[:8] in found.stderr
    assert bili("show", "m00004").stdout == story.steps()[0].result
    assert bili("show", "m4", "--lines", "41", "--output", "-").stdout == story.DETAIL
    assert f"41: {story.DETAIL}" in bili("show", "b1", "--pattern", "snapshot").stdout


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["search", "nowhere_at_all"], "no line matches"),
        (["show", "m99999"], "has no m99999; `bili search` gives"),
        (["show", "banana"], "is not a ref"),
        (["show", "m4", "--lines", "many"], "10-40"),
        (["show", "m4", "--lines", "999-1000"], "its last line is 103"),
        (["show", "m4", "--media", "1"], "no image or document"),
        (["export", "--output", "no/such/folder"], "no/such/folder: No such file"),
        (["unpin", "7"], "no rule matches"),
    ],
)
def test_bad_input_gets_one_line(stored, words, cause):
    assert cause in refusal(*words)


def test_a_pipe_gets_the_exact_bytes_and_a_file_the_exact_image(stored, tmp_path):
    assert bili("show", "-s", stored.awkward, "m3", text=False).stdout == AWKWARD.encode()
    bili("show", "-s", stored.awkward, "m5", "--media", "1", "--output", tmp_path / "a.png")
    assert (tmp_path / "a.png").read_bytes() == base64.b64decode(PICTURE.data)
    assert (tmp_path / "a.png").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("words", [["show", "m1-m3"], ["search", "needle"], ["export"], ["status"], ["cache"]])
def test_conversation_text_cannot_steer_the_terminal(stored, words):
    screen = on_a_terminal(*words, "--session", stored.awkward)
    assert MARKUP[:30] in screen
    assert not any(escape in screen for escape in ("\x1b]0;", "\x1b[2J", "\x07", "\x1b[31m["))


@pytest.mark.parametrize("words", [["show", "m1"], ["search", "short"], ["export"], ["export", "--jsonl"], ["status"]])
def test_half_a_surrogate_pair_is_printed(stored, words):
    assert "cut short " in bili(*words, "--session", stored.halved).stdout


def test_a_hand_off_holds_the_rules_checkpoint_task_summaries_and_newest_steps(stored):
    bili("pin", "never touch setup.py")
    checkpoint, text = bili("checkpoint").stdout, bili("export").stdout
    assert checkpoint.startswith("Done: ")
    for expected in (
        "never touch setup.py",
        checkpoint,
        story.TASK[:60],  # a finished task is logged by its opening words
        "[Summary b",
        story.RULE,
        story.NEXT_TASK,
        story.QUESTION,
        "It was restored from ledger-7f3a91c2.",
    ):
        assert expected in text
    assert story.steps()[1].result not in text


def test_a_full_export_holds_every_original(stored):
    heading, *passages = map(json.loads, bili("export", stored.long[:5], "--full", "--jsonl").stdout.splitlines())
    assert heading["id"] == stored.long
    assert [each["text"] for each in passages if each["kind"] == "result"] == [step.result for step in story.steps()]


def test_text_cannot_break_out_of_its_fence_in_a_hand_off(stored):
    assert f"\n````\n{AWKWARD}\n````\n".encode() in bili("export", stored.awkward, text=False).stdout


def test_a_pin_holds_throughout_its_repository_and_a_global_one_everywhere(tmp_path):
    for folder in ("repo/.git", "repo/src", "other"):
        (tmp_path / folder).mkdir(parents=True)
    bili("pin", "use", "tabs", cwd=tmp_path / "repo/src")
    bili("pin", "--global", "[bold]be brief")
    assert [pin["text"] for pin in data("pins", cwd=tmp_path / "repo")] == ["use tabs", "[bold]be brief"]
    assert "tabs" not in (listed := bili("pins", cwd=tmp_path / "other").stdout)
    assert "[bold]be brief" in listed
    bili("unpin", "BRIEF")
    assert f"in {tmp_path / 'repo'}" in bili("unpin", "1").stdout
    assert data("pins", "--all") == []
    assert "blank" in refusal("pin", " ", status=2)


def test_a_pin_holds_in_a_folder_whose_name_is_not_utf8(tmp_path):
    folder = tmp_path / "caf\udce9"
    folder.mkdir()
    bili("pin", "use tabs", cwd=folder)
    assert [pin["text"] for pin in data("pins", cwd=folder)] == ["use tabs"]


def test_a_pin_reaches_the_model_and_an_ordered_fold_is_made(home):
    script = Script(lambda number, _: Reply(f"Step {number}. " + "Some thoughts on it. " * 300))
    with Proxy(home=home) as proxy, Provider(script) as provider:
        agent = AGENTS["anthropic"](f"{proxy.url}/bili/{provider.url}", session="one")
        for number in range(14):
            agent.say(f"Go on, {number}.")
        assert "no checkpoint yet" in refusal("checkpoint")
        bili("pin", "--global", "answer in French")
        bili("fold")
        agent.say("Once more.")
        wait_for(lambda: data("cache")["totals"]["summaryCalls"])
        agent.say("And again.")
        wait_for(lambda: data("cache")["folds"])
    assert "answer in French" in script.prompts[14].text
    assert [fold["call"] for fold in data("cache")["folds"]] == [16]


def test_removal_is_confirmed_and_takes_only_what_was_named(stored):
    assert "--yes" in bili("sessions", "rm", stored.long, status=2, stdin=subprocess.DEVNULL).stderr
    assert "no conversation's id" in refusal("sessions", "rm", "--yes", stored.long, "zz")
    assert len(data("sessions")) == 3
    bili("sessions", "rm", "--yes", stored.long[:6])
    assert [each["conversation"]["id"] for each in data("sessions")] == [stored.halved, stored.awkward]
    assert b"7f3a91c2" not in paths.store_file().read_bytes()


def test_gc_spares_the_recent_the_large_and_the_folded(stored, monkeypatch):
    assert data("gc")["sessions"] == []
    assert "Would delete 2 conversations" in bili("gc", "--days", "0", "--dry-run").stdout
    with monkeypatch.context() as patch:
        patch.setenv("BILI_SESSION_GC_MAX_TOKENS", "1")
        assert data("gc", "--days", "0")["sessions"] == []
    bili("gc", "--days", "0")
    assert [each["conversation"]["id"] for each in data("sessions")] == [stored.long]


@pytest.mark.parametrize(("enabled", "left"), [(False, 3), (True, 1)])
def test_the_proxy_cleans_up_only_when_told_to(stored, home, enabled, left):
    with Proxy(home=home, config={"sessions": {"gc": {"enabled": enabled, "maxAgeDays": 0}}}):
        wait_for(lambda: len(data("sessions")) == left)
    assert len(data("sessions")) == left
