"""Each real client works through a task several times its model's window, and can leave again afterwards."""

import re
from itertools import pairwise

import pytest
import zstandard

from tests.clients import scenario
from tests.clients.install import install
from tests.clients.offline import offline
from tests.clients.scenario import DETAIL, FINISHED, LEFT, RESUMED, WINDOW
from tests.clients.table import CLIENTS
from tests.mock import SUMMARY

OUR_MARKUP = re.compile(rf'search_context|acp_status|decompress|"compress"|Compressible ranges|{SUMMARY}|\bm0\d{{4}}\b')


@pytest.fixture(scope="module", params=CLIENTS, ids=lambda client: client.name)
def client(request):
    return request.param


@pytest.fixture(scope="module")
def folder(client, tmp_path_factory):
    return tmp_path_factory.mktemp(client.name)


@pytest.fixture(scope="module")
def runs(client, folder):
    return offline(scenario.play, client.name, install(client), folder)


def summaries_in(prompt):
    return set(re.findall(rf"{SUMMARY} of (\w+) to (\w+)", prompt.text))


def text_of(file):
    with (zstandard.open if file.suffix == ".zstd" else open)(file, "rb") as stream:
        return stream.read().decode(errors="replace")


def assert_went_well(run, last_words=""):
    # Gemini CLI's loop check sometimes leaves a call unanswered, with or without us, and it ignores the refusal.
    assert [refused for refused in run.rejections if b"is stuck in a" not in refused.raw] == []
    assert run.status == 0, run.output
    assert last_words in run.output


def test_the_task_is_finished_with_nothing_refused(client, runs):
    task = runs["task"]
    assert_went_well(task, FINISHED)
    assert len(task.steps) >= 60
    assert {prompt.headers["Host"] for prompt in task.prompts} == {client.host}
    assert sum(item.tokens for prompt in task.steps for item in prompt.news) > 3 * WINDOW


def test_the_history_is_folded_at_least_three_times(runs):
    rewrites = [(earlier, later) for earlier, later in pairwise(runs["task"].steps) if not later.extends(earlier)]
    assert sum(bool(summaries_in(later) - summaries_in(earlier)) for earlier, later in rewrites) >= 3


def test_a_folded_detail_is_recalled_beside_a_call_of_the_clients(runs):
    *_, before, after = runs["task"].steps
    assert DETAIL not in before.text
    recalled, listed = sorted(after.results[-2:], key=lambda result: DETAIL not in result.text)
    assert DETAIL in recalled.text
    assert "63.log" in listed.text
    assert f"The passphrase: {DETAIL}." in runs["task"].output


def test_a_resume_reuses_the_folds(runs):
    task, resume = runs["task"], runs["resume"]
    assert_went_well(resume, RESUMED)
    written = set().union(*map(summaries_in, task.steps))
    assert summaries_in(resume.steps[0]) & written
    asked_for = {first for prompt in resume.prompts for first, _ in prompt.ranges if first.startswith("m")}
    assert not asked_for & {first for first, _ in written}


def test_the_client_can_compact_and_then_go_on_without_us(runs):
    compact, alone = runs["compact"], runs["alone"]
    assert_went_well(compact)
    assert any("Go on from step" in prompt.reply.text for prompt in compact.prompts)
    assert alone.status == 0, alone.output
    assert LEFT in alone.output
    assert "Go on from step" in alone.steps[0].text
    # Some clients replay thinking from before their compaction, and recover by themselves when it is refused.
    assert all("signature" in rejection.message for rejection in alone.rejections)


def test_nothing_of_ours_reaches_the_client(client, folder, runs):
    files = [file for file in (folder / "home").glob(client.transcripts) if file.is_file()]
    transcript = "".join(map(text_of, files))
    assert LEFT in transcript
    for text in (transcript, *(run.output for run in runs.values())):
        assert OUR_MARKUP.findall(text) == []


@pytest.mark.usefixtures("runs")
def test_the_clients_config_is_as_it_was(client, folder):
    assert {file: (folder / "home" / file).read_text() for file in client.config} == client.config
