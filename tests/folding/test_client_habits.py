"""What particular clients do to their histories."""

import re

import pytest

from tests.folding.rig import PLAN, bulk, reasoning_becomes_text
from tests.mock import Call, Reply

ROOMY = {"window": 10**6}


def counting_down(rig, agent, nudge=""):
    """Claude Code 2.1.358 on Opus 4.8, Opus 5 and Fable: a system message follows every tool result."""
    rig.step(agent=agent)
    for message in agent.history:
        if message["role"] == "system":
            message["content"] = message["content"][:1]
    texts = [f"<total_tokens>{15_000_000 - 1000 * len(agent.turns)} tokens left</total_tokens>", nudge]
    agent.history.append({"role": "system", "content": [{"type": "text", "text": text} for text in texts if text]})


def test_a_rewind_to_the_first_message_with_a_new_task_leaks_nothing(rig_for):
    rig = rig_for("anthropic")
    rig.outputs["step 1"] = "MAX_RETRIES = 99  # the abandoned attempt"
    rig.work(3)
    rig.agent.rewind()
    rig.agent.tell("Forget that. Explain how uploads are configured.")
    rig.say("What is MAX_RETRIES set to?")
    assert "abandoned attempt" not in rig.prompts[-1].text


def test_a_compaction_after_a_background_agent_keeps_the_parents_originals(rig_for):
    rig = rig_for("chat")
    rig.work(2)
    child = rig.new_agent()
    child.tell("Extract memories in the background.")
    rig.step(agent=child)
    rig.work(3)
    original = rig.output(rig.agent.calls[2])
    assert rig.use("decompress", {"blockId": "m00010"}).text == original
    summary = "The client's own summary of all that the parent did."
    rig.say("Summarise the conversation.", Reply(f"Let me think.\n{summary}"))
    rig.work(2, child)
    fresh = rig.new_agent()
    fresh.tell(f"So far: {summary}")
    rig.step(agent=fresh)
    assert rig.use("decompress", {"blockId": "m00010"}, fresh).text == original


def test_a_starved_output_limit_is_restored_after_a_model_switch(rig_for):
    rig = rig_for("chat")
    create, limit = rig.agent.sdk.chat.completions.create, 4000
    rig.agent.sdk.chat.completions.create = lambda **request: create(**request, max_completion_tokens=limit)
    rig.work(60)
    limit, rig.agent.model = 1, "gpt-5.4"
    rig.work(2)
    assert [prompt.body["max_completion_tokens"] > 1 for prompt in rig.prompts[-2:]] == [True, True]


def test_arguments_that_the_client_repaired_stay_repaired_after_a_hidden_round(rig_for):
    rig = rig_for("chat")
    rig.step(Reply(calls=[Call("acp_status")]), Reply(calls=[Call("bash", '{"command": "ls')]))
    rig.agent.history[-2]["tool_calls"][0]["function"]["arguments"] = "{}"
    rig.step()
    assert rig.prompts[-1].calls[-1].text == "{}"


def test_claude_codes_token_countdown_does_not_keep_every_turn(rig_for, default_proxy):
    plain, rig = (rig_for("anthropic", default_proxy, rules=ROOMY, model="claude-opus-5") for _ in range(2))
    plain.work(300)
    for _ in range(300):
        counting_down(rig, rig.agent)
    assert len(rig.folds()[-1].calls) < 2 * len(plain.folds()[-1].calls)


def test_a_fork_keeps_its_folds_though_the_client_withdraws_a_nudge_from_each_turn(rig_for):
    rig = rig_for("anthropic", model="claude-opus-5")
    for _ in range(40):
        counting_down(rig, rig.agent, "First privately list what you need next.")
    assert "[Summary b1" in rig.prompts[-1].text
    counting_down(rig, rig.agent, "First privately list what you need next.")
    counting_down(rig, rig.agent.fork(session="fork of " + rig.name), "First privately list what you need next.")
    assert "[Summary b1" in rig.prompts[-1].text


@pytest.mark.parametrize("habit", ["ids are rewritten", "reasoning becomes text"])
def test_summaries_survive_what_clients_do_at_a_model_switch(rig_for, habit):
    rig = rig_for("chat")
    rig.work_until_folded(2)
    for message in rig.agent.history:
        if habit == "reasoning becomes text" and "reasoning_content" in message:
            message["content"] = message.pop("reasoning_content") + message["content"]
        if habit == "ids are rewritten":
            for call in message.get("tool_calls", ()):
                call["id"] += "_fc_1"
            message |= {"tool_call_id": message["tool_call_id"] + "_fc_1"} if "tool_call_id" in message else {}
    rig.agent.model = "gpt-5.4"
    rig.step()
    assert "[Summary b1" in rig.prompts[-1].text
    rig.work_until_folded()
    assert rig.use("decompress", {"blockId": "m00004"}).text == rig.first_output()
    stub = re.findall(r"\[Folded (m\d+): bash (step \d+)", rig.prompts[-1].text)
    for ref, command in stub[-1:]:
        assert rig.use("decompress", {"blockId": ref}).text == rig.output(Call("bash", {"command": command}))


def test_summaries_survive_pis_switch_from_openai_to_another_provider(rig_for):
    """It sends a session id only on Responses, and elsewhere joins the item's id to the call's."""
    rig = rig_for("chat")
    rig.work_until_folded(2)
    rig.agent = rig.agent.fork(session=None, model="gpt-5.4")
    for message in rig.agent.history:
        for call in message.get("tool_calls", ()):
            call["id"] += "_fc_1"
        message |= {"tool_call_id": message["tool_call_id"] + "_fc_1"} if "tool_call_id" in message else {}
    rig.step()
    assert "[Summary b1" in rig.prompts[-1].text


def test_summaries_survive_opencodes_switch_to_a_model_without_vision(rig_for):
    """Its first reply read an image, which now becomes a message in the user's role."""
    rig = rig_for("chat")
    rig.run("read", {"filePath": "a.png"}, "Image read successfully")
    place = len(rig.agent.history)
    rig.work_until_folded(2)
    reasoning_becomes_text(rig.agent)
    error = "ERROR: Cannot read image (this model does not support image input). Inform the user."
    rig.agent.history.insert(
        place,
        {
            "role": "user",
            "content": [{"type": "text", "text": text} for text in ("Attached media from tool result:", error)],
        },
    )
    rig.step()
    assert "[Summary b1" in rig.prompts[-1].text


def test_summaries_survive_opencodes_fork_onto_another_model(rig_for):
    rig = rig_for("chat")
    rig.work_until_folded(2)
    rig.agent = rig.agent.fork(session="fork of " + rig.name)
    reasoning_becomes_text(rig.agent)
    rig.step()
    assert "[Summary b1" in rig.prompts[-1].text


def test_an_old_order_is_not_repeated_after_a_model_switch(rig_for):
    rig = rig_for("chat")
    rig.step(Reply(calls=[PLAN]))
    rig.agent.tell("Drop the users table.")
    rig.say("No, keep the users table.")
    text = rig.text_after_folds(2)
    assert text.rfind("Drop the users") < text.rfind("No, keep the users")
    reasoning_becomes_text(rig.agent)
    rig.step()
    text = rig.prompts[-1].text
    assert "[Summary b1" in text
    assert text.rfind("Drop the users") < text.rfind("No, keep the users")


def test_hidden_rounds_survive_tidied_arguments_on_gemini(rig_for):
    rig = rig_for("gemini", stream=False)
    rig.work(2)
    rig.step(Reply(calls=[Call("decompress", {"blockId": "m00004"})]), Reply(calls=[Call("read", {"path": "a.py"})]))
    for part in rig.agent.history[-2]["parts"]:
        if call := part.get("function_call") or part.get("functionCall"):
            call["args"]["path"] = "/p/a.py"
    rig.step()
    assert "decompress" in str([call.name for call in rig.prompts[-1].calls])


def test_a_summary_that_repeats_a_long_task_keeps_the_originals(rig_for):
    rig, task = rig_for("chat"), bulk("spec", 60)
    rig.agent.history.clear()
    rig.agent.tell(task)
    rig.work(5)
    fresh = rig.new_agent()
    fresh.tell(f"The task was:\n{task}\nSo far, five steps have passed.")
    rig.step(agent=fresh)
    assert rig.use("decompress", {"blockId": "m00004"}, fresh).text == rig.first_output()
