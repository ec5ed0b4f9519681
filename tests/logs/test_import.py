"""`bili import` stores each client's sessions once, whatever state their logs are in."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
import zstandard

from bili_addon import paths
from bili_addon.store import database, imports, tool_uses
from tests.logs.conftest import bili, data, files_under, stored
from tests.logs.writers import LONG_AGO, Claude, Codex, Opencode, Pi

FIRST = ["Find the leak.", "bash\ncommand: grep open", "pool.py: walrus", "It is in pool.py."]
IN_FILES = pytest.mark.parametrize("writer", [Claude, Codex, Pi], ids=lambda writer: writer.name)


def texts():
    return [texts for _, texts in stored()]


def count(sql):
    with database.opened() as db:
        return db.execute(sql).fetchone()[0]


def test_a_session_is_stored_with_its_dates_and_owner(log, project):
    assert bili("import").stdout.startswith("Imported 1 conversation; 2 new turns.")
    [(conversation, line)] = stored()
    assert line == FIRST
    assert (conversation.client, conversation.project, conversation.session) == (log.name, str(project), log.id)
    assert (conversation.title, conversation.model) == ("Find the leak.", log.model)
    assert conversation.provider == ("api.openai.com" if log.name == "codex" else "api.anthropic.com")
    assert LONG_AGO < conversation.started_at <= count("SELECT max(at) FROM turns") < conversation.seen_at <= log.at


def test_it_can_be_searched_and_shown(log):
    bili("import")
    found = bili("search", "--project", "walrus").stdout
    assert "pool.py: walrus" in found
    assert "2026-03-14" in found
    assert bili("show", "m3").stdout.strip() == "pool.py: walrus"


def test_nothing_of_the_clients_changes(log, home):
    before = files_under(home)
    bili("import")
    assert {file: state for file, state in files_under(home).items() if paths.data_dir() not in file.parents} == before


def test_a_second_run_adds_only_what_the_log_has_gained(log):
    bili("import")
    assert data("import").items() >= {"imported": 0, "unchanged": 1, "turns": 0}.items()
    log.say("Fix it.").run("patch", "patched").answer("Fixed.")
    assert data("import").items() >= {"imported": 0, "extended": 1, "turns": 2}.items()
    assert texts() == [[*FIRST, "Fix it.", "bash\ncommand: patch", "patched", "Fixed."]]
    assert count("SELECT count(*) FROM turns") == 4
    with database.opened() as db:
        assert tool_uses.of_client(db, log.name)["bash"].uses == 2


def test_rewound_turns_leave_the_line(log):
    log.say("Rewrite it all.").run("rm -r src", "gone").answer("Rewritten.")
    bili("import")
    log.rewind().say("Only close the file.").answer("Closed.")
    bili("import")
    assert texts() == [[*FIRST, "Only close the file.", "Closed."]]


@pytest.mark.parametrize("writer", [Codex, Opencode], ids=lambda writer: writer.name)
def test_a_rewind_counts_before_the_next_prompt(log):
    log.say("Rewrite it all.").answer("Rewritten.").rewind()
    bili("import")
    assert texts() == [FIRST]


def test_a_compaction_hides_nothing_and_gives_the_checkpoint(log):
    log.compact("So far the leak was found.").say("Fix it.").answer("Fixed.")
    bili("import")
    assert texts() == [[*FIRST, "Fix it.", "Fixed."]]
    assert "So far the leak was found." in bili("checkpoint").stdout


def test_a_fork_shares_the_turns_that_it_copied(log):
    fork = log.fork().say("Try a lock.").answer("Locked.")
    log.say("Try a queue.").answer("Queued.")
    assert data("import")["imported"] == 2
    lines = {conversation.session: line for conversation, line in stored()}
    assert lines == {log.id: [*FIRST, "Try a queue.", "Queued."], fork.id: [*FIRST, "Try a lock.", "Locked."]}
    assert count("SELECT count(*) FROM turns") == 4


def test_strangers_with_one_opening_keep_their_own_dates(log, writer, home, project):
    writer(home, project, at=LONG_AGO + 86_400).say("Find the leak.").answer("None today.")
    bili("import")
    assert count(f"SELECT count(*) FROM turns WHERE at > {LONG_AGO + 86_400}") == 1


@pytest.mark.parametrize("writer", [Claude, Codex, Opencode], ids=lambda writer: writer.name)
def test_a_sub_agent_is_a_conversation_under_its_parent(log, writer, home, project):
    writer(home, project, parent=log, at=log.at).say("Count the pools.").answer("Seven.")
    bili("import")
    (agent, line), (main, _) = stored()
    assert (agent.parent, main.parent, line) == (main.id, "", ["Count the pools.", "Seven."])


def test_other_projects_need_all(log, writer, home, project):
    writer(home, project / "src/deleted").say("In a subfolder.").answer("Yes.")
    writer(home, home / "project-two").say("Elsewhere.").answer("Yes.")
    assert data("import")["imported"] == 2
    assert data("import", "--all")["imported"] == 1


def test_with_no_logs_it_says_so_and_makes_no_store():
    assert "`--all` reads every project's" in bili("import").stdout
    assert not paths.data_dir().exists()


@pytest.mark.parametrize(
    ("writer", "variable", "usual", "moved"),
    [
        (Claude, "CLAUDE_CONFIG_DIR", ".claude", "moved"),
        (Codex, "CODEX_HOME", ".codex", "moved"),
        (Opencode, "OPENCODE_DB", ".local/share/opencode/opencode.db", "a #1 100%?.db"),
        (Pi, "PI_CODING_AGENT_DIR", ".pi/agent", "moved"),
        (Pi, "PI_CODING_AGENT_SESSION_DIR", ".pi/agent/sessions/project", "moved"),
    ],
)
def test_the_clients_variable_moves_its_logs(log, home, monkeypatch, variable, usual, moved):
    shutil.move(home / usual, home / moved)
    monkeypatch.setenv(variable, str(home / moved))
    bili("import")
    assert texts() == [FIRST]


@IN_FILES
def test_a_line_that_is_being_written_waits_for_the_next_run(log):
    log.say("Fix it.")
    whole = log.file.read_bytes()
    log.file.write_bytes(whole[:-20])
    assert data("import").items() >= {"imported": 1, "damaged": [], "skipped": []}.items()
    log.file.write_bytes(whole)
    bili("import")
    assert texts() == [[*FIRST, "Fix it."]]


@IN_FILES
def test_a_damaged_line_costs_only_itself(log):
    log.say("Garbled.").answer("Pardon?").say("Fix it.").answer("Fixed.")
    log.file.write_bytes(log.file.read_bytes().replace(b"Garbled.", b'\xff"'))
    assert f"damaged lines of {log.file}" in bili("import").stderr
    assert texts() == [[*FIRST, "Pardon?", "Fix it.", "Fixed."]]


def test_a_file_that_is_no_log_is_named_and_skipped(log):
    name = "opencode-dev.db" if log.name == "opencode" else "rollout-broken.jsonl"
    log.file.with_name(name).write_bytes(b"\x00\xff not a log\n" * 100)
    done = bili("import")
    assert f"skipped {log.file.with_name(name)}: " in done.stderr
    assert "Imported 1 conversation, 1 skipped" in done.stdout


@IN_FILES
def test_a_log_of_an_unknown_form_is_named_and_skipped(log, writer, home, project):
    odd = writer(home, project).say("Odd.").answer("Yes.")
    odd.file.write_text(odd.file.read_text().replace('"content"', '"parts"'))
    report = data("import")
    assert [problem.partition(":")[0] for problem in report["skipped"]] == [str(odd.file)]
    assert texts() == [FIRST]


def test_awkward_text_is_stored(writer, home, project):
    writer(home, project).say("你好 \x1b[2J cut \ud83d").run("cat", "nul \x00 and \u2028").answer("Seen.")
    assert data("import")["imported"] == 1
    assert "nul \x00 and \u2028" in texts()[0]


@pytest.mark.parametrize("writer", [Opencode])
def test_a_database_is_read_while_its_client_writes(log):
    with closing(sqlite3.connect(log.file, isolation_level=None)) as client:
        client.execute("UPDATE session SET title = 'Still in the journal'")
        client.execute("BEGIN IMMEDIATE")
        client.execute("DELETE FROM part")
        bili("import")
    [(conversation, line)] = stored()
    assert (conversation.title, line) == ("Still in the journal", FIRST)


@pytest.mark.parametrize("writer", [Codex])
def test_a_compressed_rollout_is_the_same_session(log):
    bili("import")
    log.say("Fix it.").answer("Fixed.")
    log.file.with_suffix(".jsonl.zst").write_bytes(zstandard.compress(log.file.read_bytes()))
    log.file.unlink()
    bili("import")
    assert texts() == [[*FIRST, "Fix it.", "Fixed."]]


@pytest.mark.parametrize("writer", [Claude])
def test_results_of_parallel_calls_hang_beside_the_line(log):
    log.say("Both.")
    uses = []
    for name in "ab":
        log.node(
            "assistant", message={"id": "one", "content": [{"type": "tool_use", "id": name, "name": "ls", "input": {}}]}
        )
        uses.append(log.leaf)
    for name, use in zip("ab", uses, strict=True):
        log.node(
            "user", parentUuid=use, message={"content": [{"type": "tool_result", "tool_use_id": name, "content": name}]}
        )
    log.node("attachment", attachment={"type": "queued_command", "prompt": "And hurry."})
    log.node("assistant", message={"model": "<synthetic>", "content": [{"type": "text", "text": "API Error: 529"}]})
    log.node("progress", parentUuid=None)
    log.answer("Done.")
    bili("import")
    assert texts() == [[*FIRST, "Both.", "ls", "a", "ls", "b", "And hurry.", "Done."]]


def test_a_local_model_is_not_taken_for_the_providers(writer, home, project, monkeypatch):
    monkeypatch.setattr(writer, "model", "qwen3-coder")
    writer(home, project).say("A secret.").answer("Kept.")
    bili("import")
    assert stored()[0][0].provider == ""
    assert count("SELECT count(*) FROM branches WHERE provider != ''") == 0


@pytest.mark.parametrize("writer", [Claude])
def test_claude_behind_another_endpoint_is_not_taken_for_anthropic(log):
    log.file.write_text(log.file.read_text().replace(json.dumps("anthropic"), json.dumps("customEndpoint")))
    bili("import")
    assert stored()[0][0].provider == ""


@pytest.mark.parametrize("writer", [Pi])
def test_an_interrupted_import_is_completed(log, monkeypatch):
    log.say("Go on.").run("one", "1").run("two", "2").answer("Counted.")
    monkeypatch.setattr(imports, "_TURNS_A_TRANSACTION", 2)
    outcomes = iter([None, KeyboardInterrupt()])

    def interrupting(*_):
        if error := next(outcomes):
            raise error

    with monkeypatch.context() as patch, pytest.raises(AssertionError, match="Aborted"):
        patch.setattr(tool_uses, "add_imported", interrupting)
        bili("import")
    assert texts() == [FIRST[:3]]
    assert data("import")["turns"] == 3
    assert texts()[0][-2:] == ["2", "Counted."]
