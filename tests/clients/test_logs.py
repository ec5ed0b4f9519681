"""The logs that the real clients write are imported whole and once, and priced by the usage that the mock reported."""

import json
from collections import Counter

import pytest

from tests.clients.desk import BY_NAME, CLIENTS_SUMMARY, Desk
from tests.clients.install import install
from tests.clients.offline import offline
from tests.clients.scenario import write_files
from tests.logs.conftest import files_under, stored
from tests.mock import Call, Reply
from tests.proxy import BILI, BILI_LAUNCH

BRIEF = "Count the walruses"
NOTES = "The passphrase is quartz.\n" + "".join(f"Note {number} is about nothing much.\n" for number in range(700))
DELEGATES = {
    "claude": Call("Agent", {"description": "count", "prompt": BRIEF, "run_in_background": False}),
    "codex": Call("spawn_agent", {"message": BRIEF, "task_name": "walrus_counter"}),
    "opencode": Call("task", {"description": "count", "prompt": BRIEF, "subagent_type": "general"}),
}
FORKS = {
    "claude": "--continue --fork-session -p",
    "codex": f"{BY_NAME['codex'].start} fork {{session}}",
    "opencode": "run -c --fork",
    "pi": "--fork {session} -p",
}
READ = ["Read the notes", "Looking.", "The passphrase is quartz.", "first of two", "second of two", "They are read."]
FORKED = ["Try another way", "the fork ran", "Forked.", "Still there", "after the compaction", "Still here."]
RESUMED = ["Anything new", "through bili", "Nothing new."]


def answers(client):
    def echo(words):
        """The words appear whole only in the output."""
        return client.shell(f"echo {words.replace(' ', '  ')}")

    def runs(words, answer):
        return [Reply(calls=[echo(words)]), Reply(answer)]

    delegates = []
    if client.name in DELEGATES:
        delegates = [Reply("Delegating.", calls=[DELEGATES[client.name]])]
    if client.name == "codex":  # its sub-agents run beside their parent
        delegates.append(Reply(calls=[Call("wait_agent")]))
    return {
        "Read the notes": [
            Reply("Looking.", "First the notes.", [client.shell("cat notes.txt")]),
            Reply("", "Two at once.", [echo("first of two"), echo("second of two")]),
            *delegates,
            Reply("They are read.", "That is all."),
        ],
        "Try another way": runs("the fork ran", "Forked."),
        "Pause": [Reply("Paused.")],
        "Still there": runs("after the compaction", "Still here."),
        "Anything new": runs("through bili", "Nothing new."),
        "Begin anew": [*delegates, Reply("Begun.")],
        **{words: [Reply("Seven walruses.")] for words in (BRIEF, "newly spawned child agent")},
    }


def play(name, path, folder):
    client, seen = BY_NAME[name], {}
    with Desk(folder, path, answers(client)) as desk:
        (desk.project / "notes.txt").write_text(NOTES)
        store = desk.home / ".local/share/billion-context/bili.db"

        def talk(arguments, prompt, *launcher, **variables):
            run = desk.run(*launcher, name, *arguments.split(), *filter(None, [prompt]), client=client, **variables)
            assert run.status == 0, run.errors
            return run.prompts

        def bili(command):
            before = files_under(desk.home)
            run = desk.run(BILI, command, "--json")
            assert run.status == 0, run.errors
            changed = {file for file, state in files_under(desk.home).items() if before.get(file) != state}
            assert changed <= {store} if command == "import" else not changed
            return json.loads(run.output)

        prompts = talk(client.start, "Read the notes")
        seen["estimate"] = bili("estimate"), [prompt.usage for prompt in prompts]
        seen["first"] = bili("import"), stored(store)
        session = next(conversation.session for conversation, _ in stored(store) if not conversation.parent)
        talk(FORKS[name].format(session=session), "Try another way")
        write_files(desk.project, client.compact_files)
        talk(client.compact, "", **client.compact_env)
        write_files(desk.project, dict.fromkeys(client.compact_files, "{}"))
        talk(client.resume, "Still there?")
        seen["forked"] = bili("import"), stored(store)
        seen["checkpoint"] = desk.run(BILI, "checkpoint").output
        talk(client.resume, "Anything new?", BILI_LAUNCH)
        seen["resumed"] = bili("import"), stored(store)
        talk(client.start, "Begin anew", BILI_LAUNCH)
        seen["served"] = bili("import"), stored(store)
    return seen


@pytest.fixture(scope="module", params=FORKS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def seen(name, tmp_path_factory):
    return offline(play, name, install(BY_NAME[name]), tmp_path_factory.mktemp(name))


def told(line, phrases):
    """Those of the phrases that a line holds, in its order, and as often as it does."""
    return [phrase for text in line for phrase in phrases if phrase in text]


def main_lines(conversations):
    return [line for conversation, line in conversations if not conversation.parent]


def test_a_session_is_imported_with_its_sub_agent(name, seen):
    report, conversations = seen["first"]
    assert (report["imported"], report["skipped"], report["damaged"]) == (1 + (name in DELEGATES), [], [])
    [(main, line)] = [each for each in conversations if not each[0].parent]
    assert told(line, READ) == READ
    assert main.provider == BY_NAME[name].host
    agents = [(conversation.parent, line[-1]) for conversation, line in conversations if conversation.parent]
    assert agents == [(main.id, "Seven walruses.")] * (name in DELEGATES)


def test_a_fork_is_whole_across_its_compaction(name, seen):
    report, conversations = seen["forked"]
    assert (report["imported"], report["extended"]) == (1, 0)
    fork, original = main_lines(conversations)
    assert told(fork, READ + FORKED) == READ + FORKED
    assert told(original, READ + FORKED) == READ
    if name != "codex":  # OpenAI encrypts the summary
        assert CLIENTS_SUMMARY in seen["checkpoint"]


def test_an_imported_session_that_is_resumed_through_bili_is_stored_once(seen):
    report, conversations = seen["resumed"]
    assert report["imported"] == 0
    original, *_ = (conversation for conversation, _ in seen["first"][1] if not conversation.parent)
    lines = [line for conversation, line in conversations if original.id not in (conversation.id, conversation.parent)]
    # Codex repeats the user's messages after a compaction, so only the outputs and answers are counted.
    phrases = [*READ[1:], *FORKED[1:3], *FORKED[4:], *RESUMED]
    assert Counter(phrase for line in lines for phrase in told(line, phrases)) == Counter(phrases)


def test_what_bili_has_served_is_not_imported(name, seen):
    report, conversations = seen["served"]
    assert (report["imported"], report["extended"], report["turns"]) == (0, 0, 0)
    assert len(conversations) == len(seen["resumed"][1]) + 1 + (name in DELEGATES)


def test_the_estimate_counts_the_usage_that_the_provider_reported(seen):
    estimate, usages = seen["estimate"]
    total = estimate["total"]
    assert (total["sessions"], total["calls"]) == (1, len(usages))
    assert total["loggedInputTokens"] == sum(usage.input for usage in usages)
    assert total["loggedUsd"] > 0
