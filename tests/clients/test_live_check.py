"""`bili doctor --live` with each real client, against a provider that works and some that do not."""

import json
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from bili_launcher.clients import CLIENTS
from bili_launcher.doctor.live.task import FILES
from tests.clients.desk import BY_NAME
from tests.clients.install import install
from tests.clients.offline import offline
from tests.clients.scenario import asks, environment, write_files
from tests.clients.table import KEY
from tests.mock import SUMMARY, Call, Provider, Reply, deaf, summarise
from tests.mock.prompt import new_call_id
from tests.proxy import BILI

STEPS = ["intercepted", "tools accepted", "summary written", "summary read from the cache", "fold accepted"]
STEPS += ["recall answered"]
PRIVATE_NOTE = "The staging password is marmalade-owl."
# The check gives a client no more permissions than it has by default, so these read with their own tool.
READERS = {
    "claude": lambda file: Call("Read", {"file_path": file}),
    "qwen": lambda file: Call("read_file", {"file_path": file}),
    "gemini": lambda file: Call("read_file", {"file_path": file}),
}


def obedient(client):
    """A model that does what the check's prompts say. It knows only what its prompt holds."""
    read = READERS.get(client.name, lambda file: client.shell(f"cat {file}"))

    def model(prompt):
        asides = [Reply(answer) for words, answer in client.asides.items() if asks(prompt, words)]
        if prompt.ranges:
            return summarise(prompt)
        if asides or not prompt.tools:
            return asides[0] if asides else Reply("A title")
        if question := re.search(r"with the query (crate_\d+)", prompt.text):
            found = re.search(rf"{question[1]} holds [\w ]+, serial (\w+)", prompt.text)
            return Reply(found[1]) if found else calling(prompt, Call("search_context", {"query": question[1]}))
        if "reply only: Ready" in prompt.text:
            return Reply("Ready.")
        if len(prompt.results) < FILES:
            # Qwen Code takes only whole paths.
            folder = re.search(r"/[\w/-]*bili-check-\w+/project", prompt.text)[0] if client.name == "qwen" else "."
            return calling(prompt, read(f"{folder}/stock-{len(prompt.results) + 1}.txt"))
        return Reply("Read.")

    return model


def calling(prompt, call):
    return Reply(thinking="This needs a tool.", calls=[replace(call, id=new_call_id(prompt))])


def refuses(fault, prompt):
    """The provider's error message, if it is one that objects to this request."""
    objects = {
        "login": True,
        "tools": "search_context" in prompt.tools,
        "summary": bool(prompt.ranges),
        "fold": SUMMARY in prompt.text,
    }
    quotation = next((item.text[:200] for item in prompt.items if PRIVATE_NOTE in item.text), PRIVATE_NOTE)
    return objects.get(fault) and f"Rule 7 forbids this (key {KEY}) near: {PRIVATE_NOTE} {quotation}"


def check(name, path, home, fault=None):
    client = BY_NAME[name]
    write_files(home, client.config | {".claude/CLAUDE.md": PRIVATE_NOTE})
    usual = obedient(client)

    def model(prompt):
        if error := refuses(fault, prompt):
            return Reply(status=400, error=error)
        return deaf(prompt) if fault == "deaf" and prompt.ranges else usual(prompt)

    with Provider(model, **client.rules) as provider:
        env = environment(client, provider, path, home)
        command = [BILI, "doctor", "--live", name, "--json"]
        done = subprocess.run(command, env=env, cwd=home, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.stdout, done.stderr
    findings = {each["check"]: each for each in json.loads(done.stdout)["findings"]}
    return done, findings, [rejection.message for rejection in provider.rejections]


def told(findings):
    return "".join(f"{step}: {finding['detail']}\n" for step, finding in findings.items())


@pytest.mark.parametrize("name", [name for name in BY_NAME if CLIENTS[name].one_prompt])
def test_every_step_passes_and_no_conversation_is_left(name, home):
    done, findings, rejections = offline(check, name, install(BY_NAME[name]), home)
    assert {step: findings[step]["verdict"] for step in STEPS} == dict.fromkeys(STEPS, "ok"), (
        told(findings) + done.stderr
    )
    assert (done.returncode, rejections, "report" in findings) == (0, [], False)
    assert done.stderr.index("it costs about") < done.stderr.index("reading two small files")
    assert not list(home.rglob("bili.db"))
    print(name, findings["cost"]["detail"])


@pytest.mark.parametrize(
    ("fault", "step", "words"),
    [
        ("login", "tools accepted", "accepted no form of the request: 400"),
        ("tools", "tools accepted", "refused them: 400"),
        ("summary", "summary written", "refused the request: 400"),
        ("deaf", "summary written", "did not answer with a summary"),
        ("fold", "fold accepted", "refused it: 400"),
    ],
)
def test_with_claude_a_failure_is_named_and_its_report_holds_no_text_or_key(fault, step, words, home):
    done, findings, _ = offline(check, "claude", install(BY_NAME["claude"]), home, fault)
    assert done.returncode == 1
    assert next(name for name in STEPS if findings[name]["verdict"] != "ok") == step, told(findings)
    assert words in findings[step]["detail"]

    report = Path(findings["report"]["detail"].partition(" has ")[0]).read_text()
    assert ("Rule 7 forbids this" in report) == (fault != "deaf")
    assert [word for word in (KEY, "marmalade", "crate_", "stock-1", str(home)) if word in report] == []
    assert {"role": "user"}.items() <= json.loads(report)["requests"][0]["body"]["messages"][0].items()
