"""Who said what stays true through folds, on every protocol."""

import re

import pytest

from tests.dialects.test_speakers import NOT_THE_USERS, REFUSALS, WORDS
from tests.mock import Call, Reply

FIRST_LINE = WORDS.partition("\n")[0]


def test_words_typed_at_a_refusal_outlast_folds_in_the_results_role(rig):
    for number, client in enumerate(("claude", "opencode", "roo, after the task")):
        rig.run("bash", {"command": f"reset {number}"}, REFUSALS[client])
    rig.work_until_folded(2)
    assert [item.kind for item in rig.prompts[-1].items if FIRST_LINE in item.text] == ["result"] * 3


def test_notices_from_other_agents_are_never_labelled_as_the_users(rig):
    rig.say("Keep the old names.")
    for notice in NOT_THE_USERS[:3]:
        rig.say(notice)
    assert re.findall(r"\[User, m\d+\]\n(.*)", rig.text_after_folds(2)) == ["Keep the old names."]


def test_named_speakers_keep_their_names(rig_for):
    rig = rig_for("chat")
    for name, words in (("ines", "Hold it."), ("tomas", "Ship it.")):
        rig.step(Reply("When?"))
        rig.agent.history.append({"role": "user", "name": name, "content": words})
    found = re.findall(r"\[From (\w+), m\d+\]\n(.*)", rig.text_after_folds(2))
    assert found == [("ines", "Hold it."), ("tomas", "Ship it.")]


def test_a_recording_of_the_users_outlasts_folds(rig_for):
    rig = rig_for("chat")
    rig.step(Reply("What next?"))
    recording = {"type": "input_audio", "input_audio": {"data": "UklGRiQAAABXQVZF", "format": "wav"}}
    rig.agent.history.append({"role": "user", "content": [recording]})
    rig.work_until_folded(2)
    assert "UklGRiQAAABXQVZF" in str(rig.prompts[-1].body)


def test_open_tasks_stay_and_finished_ones_go(rig):
    for number, subject in enumerate(("Rotate the key", "Backfill the invoices"), 1):
        rig.run("TaskCreate", {"subject": subject}, f"Task #{number} created successfully")
    rig.run("TaskUpdate", {"taskId": "1", "status": "completed"}, "Updated task #1 status")
    rig.work_until_folded(2)
    kept = [call.text for call in rig.prompts[-1].calls if call.name.startswith("Task")]
    assert len(kept) == 1
    assert "Backfill the invoices" in kept[0]


@pytest.mark.parametrize(
    "opening", ["[SUGGESTION MODE: Suggest the next prompt.]", "The user stepped away and is coming back."]
)
def test_a_clients_side_request_is_sent_folded_and_leaves_no_trace(rig_for, opening):
    rig = rig_for("chat")
    rig.work_until_folded()
    rig.step(Reply("Done."))
    aside = rig.agent.fork()
    aside.tell(f"{opening} Mind the quokka.")
    rig.step(Reply("Run the tests."), agent=aside)
    assert "[Summary b1" in rig.prompts[-1].text
    rig.agent.tell("Go on.")
    assert "Mind the" not in rig.use("search_context", {"query": "quokka"}).text


def test_a_title_request_with_tools_is_no_conversation(rig_for, own_proxy):
    marked = {"x-codex-turn-metadata": '{"request_kind":"turn","thread_source":"thread_title"}'}
    rig = rig_for("responses", own_proxy, headers=marked)
    rig.step(Reply(calls=[Call("bash", {"command": "ls"})]))
    rig.step(Reply("A title"))
    assert "search_context" not in rig.prompts[-1].tools
    assert own_proxy.get("stats")["sessions"] == []
