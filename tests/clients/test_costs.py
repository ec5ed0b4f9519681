"""With real clients: the saving that bili reports is the one that is measured, and `--max-spend` stops the run."""

import re
import subprocess
from typing import NamedTuple

import pytest

from bili_addon.accounting.spend_limit import REFUSING
from bili_addon.call.spending import FINISH
from bili_addon.models.catalogue import lookup
from tests.clients.install import install
from tests.clients.offline import offline
from tests.clients.scenario import FINISHED, LOGS, TASK, TIMEOUT, asks, environment, write_files, write_logs
from tests.clients.table import CLIENTS
from tests.mock import Provider, Reply, Script
from tests.mock.models import asks_for_compaction
from tests.proxy import BILI_LAUNCH

BY_NAME = {client.name: client for client in CLIENTS}
CLIENTS_SUMMARY = "The logs so far hold nothing unusual. " * 300  # about 4,000 tokens
MOST_POINTS_OFF = 5


class Run(NamedTuple):
    output: str
    usd: float  # by the provider's own record; nominal where the model has no price
    tokens: list[int]  # of each request
    told_to_finish: int
    log: str


def play(name, path, folder, launcher):
    """The client reads some 270,000 tokens of logs, with no setting of bili's or its own changed."""
    client, home, project = BY_NAME[name], folder / "home", folder / "project"
    project.mkdir(parents=True)
    write_logs(project)
    write_files(home, client.config)
    steps = [Reply(f"On to log {n}.", "The next.", [client.shell(f"cat {n:02}.log")]) for n in range(LOGS)]
    story = Script(
        [*steps, Reply(FINISHED)],
        compaction=lambda prompt: asks_for_compaction(prompt) or asks(prompt, client.compaction_words),
        handover=client.handover.format("{} " + CLIENTS_SUMMARY),
    )

    def model(prompt):
        asides = [Reply(answer) for words, answer in client.asides.items() if asks(prompt, words)]
        return asides[0] if asides and not prompt.ranges else story(prompt)

    with Provider(model, **client.rules) as provider:
        done = subprocess.run(
            ["timeout", "--kill-after=5", str(TIMEOUT), *launcher, name, *client.start.split(), TASK],
            cwd=project,
            env=environment(client, provider, path, home),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
    billed = [prompt for prompt in provider.prompts if prompt.usage]
    return Run(
        done.stdout,
        sum(price(prompt, client.host) for prompt in billed),
        [prompt.usage.input + prompt.usage.output for prompt in billed],
        sum(FINISH in prompt.text for prompt in story.prompts),
        "".join(file.read_text() for file in home.glob(".local/state/billion-context/*.log")),
    )


def price(prompt, host):
    usage = prompt.usage
    rates = lookup(prompt.model, f"https://{host}/").rates(usage.input)
    fresh = usage.input - usage.cached - usage.written
    cache = usage.cached * rates.cache_read + usage.written * rates.cache_write
    return fresh * rates.input + cache + usage.output * rates.output


@pytest.mark.parametrize("name", ["claude", "codex", "opencode", "kimi"])
def test_the_reported_saving_is_what_the_same_script_saves(name, tmp_path):
    path = install(BY_NAME[name])
    alone = offline(play, name, path, tmp_path / "alone", [])
    ours = offline(play, name, path, tmp_path / "bili", [BILI_LAUNCH])
    assert FINISHED in alone.output
    assert FINISHED in ours.output
    measured = 100 * (1 - ours.usd / alone.usd)
    reported = int(re.search(r"bili: .*saved .*?(\d+)%", ours.output)[1])
    print(f"{name}: measured {measured:.1f}%, reported {reported}%")
    assert abs(reported - measured) <= MOST_POINTS_OFF


@pytest.mark.parametrize("name", BY_NAME)
def test_a_client_stops_at_the_spending_limit_and_does_not_try_again(name, tmp_path):
    run = offline(play, name, install(BY_NAME[name]), tmp_path, [BILI_LAUNCH, "--max-spend", "200k"])
    assert FINISHED not in run.output
    assert run.told_to_finish
    assert 200_000 <= sum(run.tokens) < 200_000 + 2 * max(run.tokens)
    assert run.output.count("reached its --max-spend") >= 2, "both the client and the exit summary say why"
    assert REFUSING in run.output
    assert run.log.count("[max-spend] refused") == 1
