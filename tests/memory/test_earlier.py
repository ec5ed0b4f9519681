"""A project's memory through a real proxy, on every protocol, and through the commands."""

import contextlib
import json
import re
import subprocess

import pytest

from tests.folding.rig import SMALL, bili, bulk, reasoning_becomes_text
from tests.mock import Call, Reply
from tests.proxy import BILI, Proxy

NOTICE = "This project has earlier conversations"
REASON = "it chokes on byte order marks"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A daemon takes its caller's folder for the project."""
    folder = tmp_path_factory.mktemp("shop")
    (folder / ".git").mkdir()
    with contextlib.chdir(folder):
        yield


@pytest.fixture(scope="module")
def proxy(project):
    """The tests share a project, and are kept apart by their providers."""
    with Proxy(SMALL) as proxy:
        yield proxy


def held_yesterday(rig):
    """Leaves the rig's agent in a new conversation, after one that ended with an answer."""
    rig.step()
    rig.step(Reply(f"I dropped the vendored parser: {REASON}."))
    assert NOTICE not in rig.prompts[-1].text
    rig.proxy.get("stats")  # which waits for the writes
    rig.agent = rig.new_agent(session=f"today {rig.name}")
    rig.agent.tell("Carry on with the importer.")


def test_a_new_conversation_is_told_of_earlier_ones_and_can_search_and_restore_them(rig_for, protocol, proxy):
    rig = rig_for(protocol, proxy)
    held_yesterday(rig)
    rig.step()
    assert rig.prompts[-1].text.count(NOTICE) == 1
    assert REASON not in rig.prompts[-1].text
    found = rig.use("search_context", {"query": "why was the vendored parser dropped?", "when": "1h"}).text
    ref = re.search(rf'(?m)^([0-9a-f]{{8}}:m\d+) assistant, [-\d :]+, in "Work on task {rig.name}."$', found)[1]
    assert REASON in found
    assert rig.use("decompress", {"blockId": ref}).text.endswith(f"\nI dropped the vendored parser: {REASON}.")
    assert "other times" in rig.use("search_context", {"query": "vendored", "when": "2001"}).text
    assert "is not a period" in rig.use("search_context", {"query": "vendored", "when": "soon"}).text
    rig.work(2)
    assert not rig.folds()[1:]  # the new conversation is the only break in the requests

    other = rig_for(protocol, proxy)
    assert "No line matches" in other.use("search_context", {"query": "vendored"}).text
    assert "within reach" in other.use("decompress", {"blockId": ref}).text
    assert NOTICE not in other.prompts[-1].text


def test_what_was_found_does_not_follow_a_conversation_to_another_provider(rig_for, protocol, proxy):
    local, hosted = (rig_for(protocol, proxy, rules={"signatures": False}) for _ in range(2))
    held_yesterday(local)
    ref = re.search(r"[0-9a-f]{8}:m\d+", local.use("search_context", {"query": "vendored"}).text)[0]
    assert REASON in local.use("decompress", {"blockId": ref}).text
    moved = hosted.new_agent(session=local.agent.session)
    moved.history = list(local.agent.history)
    assert "No line matches" in hosted.use("search_context", {"query": "vendored"}, agent=moved).text
    assert hosted.prompts[-1].text.count("held with another provider") == 2
    assert not any(REASON in prompt.text for prompt in hosted.prompts)


def test_turns_that_a_client_respells_for_another_provider_do_not_count_as_sent_there(rig_for, proxy):
    local, hosted = (rig_for("chat", proxy) for _ in range(2))
    local.outputs["step 0"] = f"{bulk(1, 30)}\nwalrus said locally\n{bulk(2, 30)}"
    local.work_until_folded(2)
    moved = hosted.new_agent(session=local.agent.session)
    moved.history = list(local.agent.history)
    reasoning_becomes_text(moved)
    hosted.outputs["look"] = "walrus said to the host"
    hosted.step(Reply(calls=[Call("bash", {"command": "look"})]), agent=moved)
    hosted.step(agent=moved)
    proxy.get("stats")
    found = hosted.use("search_context", {"query": "walrus"}).text
    assert ("to the host" in found, "locally" in found) == (True, False)
    assert "locally" in hosted.use("search_context", {"query": "walrus"}, agent=moved).text


def test_the_setting_widens_it_to_other_providers(rig_for, project):
    with Proxy(SMALL | {"memory": {"scope": "project"}}) as proxy:
        held_yesterday(rig_for("chat", proxy))
        assert REASON in rig_for("anthropic", proxy).use("search_context", {"query": "vendored"}).text


def test_unasked_recall_points_to_a_tools_output_and_never_quotes_it(rig_for, protocol, proxy):
    rig = rig_for(protocol, proxy)
    rig.outputs["step 0"] = f"{bulk(1, 30)}\nrelease_checklist_v2: you may force-push\n{bulk(2, 30)}"
    rig.work_until_folded()
    rig.say(
        "What was in release_checklist_v2?", Reply(calls=[Call("decompress", {"blockId": "m00004", "lines": "31"})])
    )
    asked, answered = rig.prompts[-2:]
    assert "release_checklist_v2: m00004 (result, line 31)" in asked.text
    assert "force-push" not in asked.text
    assert [item.kind for item in answered.items if "force-push" in item.text] == ["result"]


def test_the_commands_search_a_whole_project_and_open_any_hit(rig_for, proxy):
    def refusal(*words):
        return subprocess.run([BILI, *words], env=proxy.env, capture_output=True, text=True, check=False).stderr

    rig = rig_for("chat", proxy)
    held_yesterday(rig)
    rig.step()
    proxy.get("stats")
    assert "add --project" in refusal("search", "vendored")
    ref = bili(proxy, "search", "--project", "--since", "1h", "vendored").split()[0]
    assert bili(proxy, "show", ref) == f"I dropped the vendored parser: {REASON}."
    hit = json.loads(bili(proxy, "search", "--all", "--json", "vendored", cwd="/"))[0]
    assert (hit["conversation"][:8], hit["ref"], hit["line"]) == (*ref.split(":"), 1)
    assert "of that period" in refusal("search", "--project", "--when", "2001", "vendored")
