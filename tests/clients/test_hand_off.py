"""`bili-launch --from last` carries a task from one real client to another, and from a log that was imported."""

import json
import re

import pytest

from tests.clients.desk import BY_NAME, Desk
from tests.clients.install import install
from tests.clients.offline import offline
from tests.mock import Call, Reply
from tests.proxy import BILI, BILI_LAUNCH

CLAUDE, CODEX, OPENCODE = (BY_NAME[name] for name in ("claude", "codex", "opencode"))
SECRET = "ledger_passphrase is quartz-4417"
ENTRIES = "".join(f"Entry {number}\n" for number in range(40))
RULE = "Never touch the vendor folder."
CLAUDES_TASK, CLAUDES_ANSWER = "Audit the ledger", "The ledger is audited; the totals are still to check."
CODEXS_TASK, CODEXS_ANSWER = "Carry on with the totals", "The totals match; the report is still to write."
OPENCODES_TASK = "Write it up"


def recalls(answer):
    """The model searches for what only the first client saw, restores it, and answers."""

    def restore(prompt):
        found = re.search(r"\bm\d{5}\b", prompt.results[-1].text)
        return Reply(calls=[Call("decompress", {"blockId": found[0] if found else "none"})])

    return [Reply(calls=[Call("search_context", {"query": "ledger_passphrase"})]), restore, Reply(answer)]


def play(path, folder, imported):
    answers = {
        CLAUDES_TASK: [
            Reply("Reading it.", calls=[CLAUDE.shell("cat ledger.txt")]),
            *(Reply(calls=[CLAUDE.shell(f"echo step {number}")]) for number in range(3)),
            Reply(CLAUDES_ANSWER),
        ],
        CODEXS_TASK: [Reply(calls=[CODEX.shell("echo totals")]), *recalls(CODEXS_ANSWER)],
        OPENCODES_TASK: recalls("Written."),
    }
    with Desk(folder, path, answers) as desk:
        (desk.project / "ledger.txt").write_text(f"{ENTRIES}{SECRET}\n{ENTRIES}Closing balance\n")

        def talk(client, prompt, *launcher):
            return desk.run(*launcher, client.name, *client.start.split(), prompt, client=client)

        runs = {"claude": talk(CLAUDE, f"{CLAUDES_TASK}. {RULE}", *([] if imported else [BILI_LAUNCH]))}
        if imported:
            runs["import"] = desk.run(BILI, "import")
        runs["codex"] = talk(CODEX, CODEXS_TASK, BILI_LAUNCH, "--from", "last")
        if not imported:
            runs["opencode"] = talk(OPENCODE, OPENCODES_TASK, BILI_LAUNCH, "--from", "last")
        runs["again"] = desk.run(BILI, "import", "--json")
    return runs


def played(tmp_path_factory, imported):
    path = ":".join(install(client) for client in (CLAUDE, CODEX, OPENCODE))
    runs = offline(play, path, tmp_path_factory.mktemp("hand-off"), imported)
    for run in runs.values():
        assert (run.status, run.rejections) == (0, []), run.errors
    return runs


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    return played(tmp_path_factory, imported=False)


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    return played(tmp_path_factory, imported=True)


def assert_takes_over(run, *known):
    """The first prompt holds what is `known`, but not the originals, which search and restore then bring."""
    first, (searched, restored) = run.prompts[0], run.prompts[-2:]
    assert [words for words in known if words not in first.text] == []
    assert SECRET not in first.text
    assert SECRET in searched.results[-1].text
    assert "Closing balance" in restored.results[-1].text


def test_from_claude_to_codex(served):
    assert_takes_over(served["codex"], CLAUDES_TASK, RULE, CLAUDES_ANSWER)
    assert {prompt.headers["Host"] for prompt in served["codex"].prompts} == {CODEX.host}
    assert CODEXS_ANSWER in served["codex"].output


def test_from_codex_to_opencode(served):
    assert_takes_over(served["opencode"], CODEXS_TASK, CODEXS_ANSWER)
    assert "Written." in served["opencode"].output


def test_from_an_imported_log_of_claude_to_codex(imported):
    assert_takes_over(imported["codex"], CLAUDES_TASK, RULE, CLAUDES_ANSWER)
    assert CODEXS_ANSWER in imported["codex"].output


def test_what_claude_and_codex_logged_of_a_hand_off_is_not_imported_again(served, imported):
    assert [json.loads(runs["again"].output)["turns"] for runs in (served, imported)] == [0, 0]
