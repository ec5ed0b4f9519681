"""A history has an owner. An id joins histories only within a project, and a sub-agent is listed under its parent."""

import contextlib

import pytest

from bili_addon.store import conversations
from tests.folding.rig import bili
from tests.mock import SUMMARY, Call, Reply
from tests.reliability.stored import opened

SECRET = "PAYMENTS_SECRET_KEY=marker_of_the_first_project"
LONG_TASK = "Write release notes. " + "Mention each change to payments, with its ticket and owner. " * 12


@pytest.fixture
def project(tmp_path):
    """Enters a repository. The daemon takes a new connection's project from its caller's folder."""

    def enter(name):
        (tmp_path / name / ".git").mkdir(parents=True, exist_ok=True)
        return contextlib.chdir(tmp_path / name)

    return enter


def listed(rig):
    bili(rig.proxy, "status")
    with opened(rig.proxy) as db:
        return [row for row in conversations.recent(db) if rig.name in row.title]


def test_one_id_in_two_projects_is_two_conversations(rig, project):
    with project("first"):
        rig.run("bash", {"command": "cat .env"}, SECRET)
        rig.work(2)
    seen = len(rig.provider.prompts)
    with project("second"):
        other = rig.new_agent()
        other.tell(LONG_TASK)
        rig.work(2, other)
        rig.say("Where should PAYMENTS_SECRET_KEY be set?", agent=other)
        rig.use("search_context", {"query": "PAYMENTS_SECRET_KEY"}, other)
        rig.use("decompress", {"blockId": "m00003"}, other)
    assert not any("marker_of_the_first" in prompt.text for prompt in rig.provider.prompts[seen:])
    assert rig.use("decompress", {"blockId": "m00003"}).text == SECRET


def test_two_projects_that_begin_alike_do_not_share_their_pins(rig_for, protocol, project):
    rig = rig_for(protocol, session=None)
    for name in ("first", "second"):
        with project(name):
            bili(rig.proxy, "pin", f"A rule of the {name} project.")
            agent, seen = rig.new_agent(session=None), len(rig.prompts)
            agent.tell(f"Say hello to {rig.name}.")
            rig.step(Reply("Hello."), agent=agent)
            agent.tell("Thank you.")
            rig.step(Reply("You are welcome."), agent=agent)
    assert not any("first project" in prompt.text for prompt in rig.prompts[seen:])


def test_two_projects_with_the_same_calls_and_other_results_stay_apart(rig_for, project):
    rig = rig_for("chat", session=None)
    for name in ("first", "second"):
        with project(name):
            agent = rig.new_agent(session=None, tools=lambda call, name=name: f"The key of the {name} project.")
            agent.tell(f"Check {rig.name}.")
            for step in range(3):
                call = Call("bash", {"command": "cat .env"}, id=f"call_{step}_{rig.name}")
                rig.step(Reply(calls=[call]), agent=agent)
            seen = rig.use("decompress", {"blockId": "m00003"}, agent).text
            assert seen == f"The key of the {name} project."


def test_a_session_that_is_resumed_in_a_moved_folder_keeps_its_summaries(rig, project):
    with project("before"):
        rig.work_until_folded()
    with project("after"):
        moved = rig.new_agent()
        moved.history = rig.agent.history
        rig.work(2, moved)
    assert SUMMARY in rig.prompts[-1].text
    assert [row.project.rpartition("/")[2] for row in listed(rig)] == ["after"]


@pytest.mark.parametrize("session", ["named", None])
def test_an_unmarked_sub_agent_is_a_conversation_under_its_parent(rig_for, protocol, session):
    options = {} if session else {"session": None}
    rig = rig_for(protocol, **options)
    rig.work(2)
    brief = f"Review {rig.name}. {LONG_TASK}"
    rig.step(Reply(calls=[Call("bash", {"command": brief})]))
    child = rig.new_agent(**options)
    child.tell(brief)
    rig.work(3, child)
    rig.step()
    parent, sub_agent = listed(rig)
    assert (parent.parent, sub_agent.parent, sub_agent.title[:6]) == ("", parent.id, "Review")
