"""The one story that every client goes through: a long task, a resume, its own compaction, and leaving bili."""

import json
import random
import re
import subprocess
from dataclasses import dataclass

from tests.clients.table import CLIENTS
from tests.mock import Call, Prompt, Provider, Rejection, Reply, Script
from tests.mock.models import asks_for_compaction
from tests.proxy import BILI_LAUNCH, folders_in

WINDOW = 80_000
LOGS = 64
LINES_PER_LOG = 150
WORDS = ["shard", "queue", "replica", "index", "batch", "cursor", "socket", "worker", "flushed", "merged", "opened"]
DETAIL_NAME, DETAIL = "ledger_passphrase", "quartz-4417-heron"
TASK = "Read every log in this folder, in order, and report."
FINISHED = "All the logs are read."
RESUMED = "Nothing has changed since."
LEFT = "Still here."
TIMEOUT = 300


@dataclass
class Run:
    """One start of the client, as its user and its provider saw it."""

    status: int
    output: str
    prompts: list[Prompt]
    steps: list[Prompt]  # the prompts of the conversation itself, without summary and title requests
    rejections: list[Rejection]

    def __repr__(self):
        return f"<Run: exit {self.status} after {len(self.prompts)} calls>"


def write_files(folder, texts):
    for file, text in texts.items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text(text)


def write_logs(project):
    words = random.Random(0)
    for number in range(LOGS):
        lines = [f"{number:02}:{line:03} {' '.join(words.choices(WORDS, k=10))}" for line in range(LINES_PER_LOG)]
        if number == 1:
            lines[LINES_PER_LOG // 2] = f"{DETAIL_NAME} is {DETAIL}"
        (project / f"{number:02}.log").write_text("\n".join(lines) + "\n")


def report(prompt):
    found = re.search(rf"{DETAIL_NAME} is ([\w-]+)", prompt.text)
    return Reply(f"{FINISHED} The passphrase: {found[1] if found else 'forgotten'}.", "That is everything.")


def asks(prompt, words):
    return words in prompt.system or any(words in item.text for item in prompt.news)


def script(client):
    def shell(command, text="", *beside):
        return Reply(text, f"Next comes {command}.", [*beside, client.shell(command)])

    def compaction(prompt):
        return asks_for_compaction(prompt) or asks(prompt, client.compaction_words)

    task = [shell(f"cat {number:02}.log", f"On to log {number}." if number % 3 else "") for number in range(LOGS)]
    task += [
        Reply("Checking how much I can still see.", "A hidden round of its own.", [Call("acp_status")]),
        shell("ls", "One detail is missing.", Call("search_context", {"query": DETAIL_NAME})),
        report,
    ]
    resume = [shell("wc -l 00.log", "Looking again."), Reply(RESUMED, "The same.")]
    after = [Reply(f"{LEFT} ({number})", "Nothing to do.") for number in range(5)]
    return Script(task + resume + after, compaction=compaction, handover=client.handover)


def environment(client, provider, path, home):
    """The user's shell. To bili, the mock is a company's proxy with its own root certificate."""
    network = dict.fromkeys(("HTTPS_PROXY", "https_proxy"), provider.proxy_url)
    network |= dict.fromkeys(("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"), str(provider.ca_file))
    if client.name == "omp":
        network["PI_PROXY"] = provider.proxy_url
    folders = folders_in(home) | ({client.needs_home: str(home)} if client.needs_home else {})
    return {"PATH": path, "LANG": "C.UTF-8", "SHELL": "/bin/bash", **folders, **network, **client.env}


def play(name, path, folder):
    """The runs by name. `folder` gets a home and a project."""
    client = next(client for client in CLIENTS if client.name == name)
    home, project = folder / "home", folder / "project"
    project.mkdir()
    write_logs(project)
    ours = {".config/billion-context/billion-context.json": json.dumps({"compress": {"modelContextLimit": WINDOW}})}
    write_files(home, client.config | ours)

    story = script(client)

    def model(prompt):
        asides = [Reply(answer) for words, answer in client.asides.items() if asks(prompt, words)]
        return asides[0] if asides and not prompt.ranges else story(prompt)

    with Provider(model, window=WINDOW, **client.rules) as provider:
        env = environment(client, provider, path, home)

        def run(*command, **variables):
            provider.prompts, provider.rejections = [], []
            steps_before = len(story.taken)
            done = subprocess.run(
                ["timeout", "--kill-after=5", str(TIMEOUT), *command],
                cwd=project,
                env=env | variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                check=False,
            )
            return Run(
                done.returncode, done.stdout, provider.prompts, story.prompts[steps_before:], provider.rejections
            )

        def arguments(template):
            return template.format(session=next(home.glob(client.transcripts), home).parent.name).split()

        runs = {
            "task": run(BILI_LAUNCH, name, *client.start.split(), TASK),
            "resume": run(BILI_LAUNCH, name, *arguments(client.resume), "Has anything changed?"),
        }
        write_files(project, client.compact_files)
        return runs | {
            "compact": run(BILI_LAUNCH, name, *arguments(client.compact), **client.compact_env),
            "alone": run(name, *arguments(client.resume), "Are you there?"),
        }
