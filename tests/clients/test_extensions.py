"""What bili adds inside each client's interactive UI: a notice of a fold, and `/acp`."""

import json
from types import SimpleNamespace

import pytest

from tests.clients.desk import BY_NAME
from tests.clients.install import install
from tests.clients.offline import offline
from tests.clients.scenario import write_files, write_logs
from tests.clients.terminal import READY, Terminal
from tests.mock import Reply

TASK = "Read the logs."
NOTICE = r"bili: fold \d+, from about \d+K to \d+K tokens"
# Each client's command line, and what it shows once it takes input.
STARTS = {
    "claude": ("claude", READY["claude"]),
    "opencode": ("opencode", READY["opencode"]),
    "pi": ("pi", "claude-sonnet"),
    "omp": ("omp", "Opus"),
    "qwen": ("qwen --yolo", "Type your message"),
    "hermes": ("hermes --yolo", "❯"),  # noqa: RUF001
}


def play(name, path, folder):
    """Fails unless the notice and then the report come on the screen."""
    with Terminal(name, path, folder) as terminal:
        screen, (command, ready) = terminal.screen, STARTS[name]
        write_logs(terminal.project)
        terminal.run(f"bili-launch --budget 60k {command}")
        screen.wait_until_ready(ready)
        reading = [Reply(thinking="Next.", calls=[terminal.client.shell(f"cat {log:02}.log")]) for log in range(20)]
        terminal.expect(TASK, *reading, Reply("The logs are read.", "That is all."))
        screen.enter(TASK)
        if name != "hermes":  # it has no way to show one
            screen.wait_for(NOTICE)
        screen.wait_for("The logs are read")
        screen.enter("/acp ")  # The space closes the list of suggestions.
        report = screen.wait_for("(?s)the main one of this launch.*Window")
        return SimpleNamespace(report=report, sent=[prompt.text for prompt in terminal.provider.prompts])


@pytest.mark.parametrize("name", STARTS)
def test_the_user_sees_a_fold_and_this_launchs_report_and_the_model_does_not(name, tmp_path):
    seen = offline(play, name, install(BY_NAME[name]), tmp_path)
    assert TASK in seen.report.partition("the main one of this launch")[2]
    assert not any("bili: fold" in text for text in seen.sent)
    if name != "opencode":  # its commands are prompts
        assert not any("the main one of this launch" in text for text in seen.sent)


# Stands in for the page of dsh's `web` profile, which sends a typed command to the same registry.
TYPES_ACP = """
export const inject = ["commands"];
export function apply(context) {
  context.on("agent/turn-stopping", async ({ agent }) => {
    const { result } = await context.commands.execute(agent, "/acp", [], new AbortController().signal);
    console.error(result.text);
  });
}
"""


def play_in_dsh(path, folder):
    with Terminal("dsh", path, folder) as terminal:
        patch = [{"insert": [{"id": "typist", "name": (terminal.project / "typist.mjs").as_uri()}]}]
        write_files(terminal.project, {"typist.mjs": TYPES_ACP, "typist.yml": json.dumps(patch)})
        terminal.run("bili-launch dsh headless --patch typist.yml Hello")
        return terminal.back_at_the_shell()


def test_dsh_answers_acp(tmp_path):
    assert "the main one of this launch" in offline(play_in_dsh, install(BY_NAME["dsh"]), tmp_path)
