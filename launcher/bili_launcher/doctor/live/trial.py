"""Running the task through a lane of its own, and gathering what happened.

The client has the user's own login and settings. The lane has the user's configuration, but a store that is thrown
away, so the check leaves no conversation behind and teaches bili nothing.
"""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import click

from bili_addon import dialects
from bili_addon.conversations import summary_jobs
from bili_addon.lane import Lane
from bili_addon.store import conversations
from bili_addon.store.conversations import Conversation
from bili_addon.store.ledger import Purpose
from bili_launcher import lanes, process
from bili_launcher.clients import CLIENTS
from bili_launcher.doctor.live.task import MAX_SPEND, SETTINGS, Task
from bili_launcher.launching import Setup
from bili_launcher.reporting import store
from bili_launcher.supervisor import PATIENCE_SECONDS

RUN_SECONDS, SUMMARY_SECONDS = 300, 180
# These send a resumed history in another form, which the provider must have seen for a summary to find it cached.
REWRITE_ON_RESUME = ("gemini",)
OUR_ROOTS = ("XDG_DATA_HOME", "XDG_STATE_HOME")

type Row = dict[str, Any]


@dataclass
class Evidence:
    """All that the steps are judged by."""

    client: str
    stats: dict[str, Any] = field(default_factory=dict)  # the lane's `/__bili/stats`
    requests: list[Row] = field(default_factory=list)  # their shapes, as in reports/request_shapes.py
    ledger: list[Row] = field(default_factory=list)
    conversation: Conversation | None = None
    client_failure: str = ""  # how the run that failed ended, if one did
    client_output: str = ""  # of the newest run. It is conversation text, so no report may hold it
    asked: bool = False  # the question was put
    answered: bool = False  # and the reply held the right serial

    def rows(self, purpose: Purpose) -> list[Row]:
        """The ledger's rows of one kind."""
        return [row for row in self.ledger if row["kind"] == purpose]


@contextmanager
def prepared(name: str, arguments: Sequence[str]) -> Iterator[Setup]:
    """Enter a throw-away folder, and read the settings that a launch from there would have."""
    with tempfile.TemporaryDirectory(prefix="bili-check-", ignore_cleanup_errors=True) as scratch:
        # Its own path is gone once we have left the user's folder.
        program = name if Path(name).name == name else str(Path(name).absolute())
        (project := Path(scratch, "project")).mkdir()
        with chdir(project):
            setup = Setup.read(program, arguments, {})
            if not setup.client.one_prompt:
                known = ", ".join(each.name for each in CLIENTS.values() if each.one_prompt)
                raise click.UsageError(f"--live cannot drive {name}; it knows {known}")
            yield replace(setup, flags=SETTINGS)


def carry_out(setup: Setup, arguments: Sequence[str], progress: Callable[[str], None]) -> Evidence:
    """Run the task in the folder that `prepared` has entered. `arguments` are given to each run of the client."""
    users_env, scratch = dict(os.environ), Path.cwd().parent
    os.environ.update(dict.fromkeys(OUR_ROOTS, str(scratch)))
    name, shapes = setup.client.name, scratch / "shapes.jsonl"
    lane = Lane("check", name, Path.cwd(), max_spend=MAX_SPEND, launcher=os.getpid(), shapes_file=shapes)
    try:
        with lanes.listen(lanes.LOOPBACK, 0) as listening, setup.start_keeper(lane, listening) as keeper:
            trial = _Trial(setup, arguments, users_env, keeper.instance, progress)
            trial.play(Task.make())
        if keeper.ending.survivors and (left := keeper.instance.owner()):
            left.terminate()  # Its folders are about to be deleted.
        if shapes.exists():
            trial.evidence.requests = [json.loads(line) for line in shapes.read_bytes().splitlines()]
        return trial.evidence
    finally:
        os.environ.clear()
        os.environ.update(users_env)


@dataclass
class _Trial:
    """One conversation over several runs of the client, each with one prompt."""

    setup: Setup
    arguments: Sequence[str]
    users_env: dict[str, str]
    instance: lanes.Instance
    progress: Callable[[str], None]

    def __post_init__(self) -> None:
        self.evidence = Evidence(self.setup.client.name)

    def play(self, task: Task) -> None:
        """Read; order a fold and wait for its summary; fold; ask. It ends early where going on would show nothing."""
        evidence = self.evidence
        task.write_files(Path.cwd())
        if not self._prompt("reading two small files", task.reading):
            return
        task.remove_files(Path.cwd())
        if self.setup.client.name in REWRITE_ON_RESUME and not self._prompt("caching the resumed history", task.pause):
            return
        self._order_fold()
        if not self._prompt("asking for a summary", task.pause):
            return
        self._await_summary()
        evidence.asked = self._prompt("folding, and asking about a folded line", task.question)
        evidence.answered = task.answer in evidence.client_output

    def _prompt(self, purpose: str, prompt: str) -> bool:
        """Run the client once, resuming the conversation if there is one. True if we can go on."""
        self.progress(purpose)
        evidence, client = self.evidence, self.setup.client
        resume = dialects.named(client.name).resume_arguments(each.session) if (each := evidence.conversation) else []
        launch = self.setup.launch(client.prompted(prompt, [*self.arguments, *resume]), self.users_env, self.instance)
        command = process.command_line(launch.program, launch.arguments)
        # In a file, since a process that the client leaves behind would keep a pipe open.
        with tempfile.TemporaryFile() as output:
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            try:
                status = subprocess.call(
                    command, env=launch.env | {"PWD": str(Path.cwd())}, timeout=RUN_SECONDS, **streams
                )
                evidence.client_failure = f"{client.name} exited with status {status}" if status else ""
            except subprocess.TimeoutExpired:
                evidence.client_failure = f"{client.name} had not finished after {RUN_SECONDS} s"
            output.seek(0)
            evidence.client_output = output.read().decode(errors="replace")
        self._gather()
        return not evidence.client_failure and evidence.conversation is not None

    def _gather(self) -> None:
        """Bring the evidence up to date from the proxy and its store."""
        evidence = self.evidence
        evidence.stats = self.instance.stats(PATIENCE_SECONDS) or {}  # This also waits for the store.
        with store() as db:
            evidence.ledger = [dict(row) for row in db.execute("SELECT * FROM calls ORDER BY id")]
            turns = [row["conversation"] for row in evidence.rows(Purpose.TURN)]
            mains = [each for each in conversations.recent(db) if not each.parent and each.id in turns]
        evidence.conversation = max(mains, key=lambda each: turns.count(each.id), default=None)

    def _order_fold(self) -> None:
        assert self.evidence.conversation
        with store() as db:
            conversations.order_fold(db, self.evidence.conversation.id)

    def _await_summary(self) -> None:
        deadline = time.monotonic() + SUMMARY_SECONDS
        with store() as db:
            while summary_jobs.any_running(db) and time.monotonic() < deadline:
                time.sleep(0.2)
