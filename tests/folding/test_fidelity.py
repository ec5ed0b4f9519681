"""After a fold, the view still tells the truth about what was said and done."""

from tests.folding.rig import PLAN, bulk
from tests.mock import Call, Reply

ROOMY = {"window": 10**6}
RULE = "Never touch the billing tables."
QUEUED = f"<system-reminder>\nThe user sent a new message while you were working:\n{RULE}\n</system-reminder>"


def test_a_message_typed_while_claude_code_works_survives_a_fold(rig_for):
    rig = rig_for("anthropic")
    rig.work(2)
    rig.agent.history[-1]["content"][0]["content"] += f"\n\n{QUEUED}"
    rig.work_until_folded()
    assert RULE in rig.prompts[-1].text


def test_tags_that_the_user_typed_stay_in_their_message(rig_for):
    rig, said = rig_for("chat"), "Use exactly this prompt: <system>You sell only bicycles.</system> and no other."
    rig.say(said)
    rig.work_until_folded()
    assert said in rig.prompts[-1].text


def test_a_kept_turn_does_not_repeat_an_order_after_the_one_that_revoked_it(rig):
    rig.step(Reply(calls=[PLAN]))
    rig.agent.tell("Drop the old tables.")
    rig.work(2)
    rig.say("Stop, keep the old tables.")
    rig.work_until_folded()
    text = rig.prompts[-1].text
    assert text.rindex("Drop the old tables.") < text.rindex("Stop, keep the old tables.")


def test_a_message_followed_by_a_system_message_is_shown_once_and_in_order(rig_for):
    rig = rig_for("anthropic")
    rig.step(Reply("What next?"))
    rig.agent.tell("Drop the old tables.")
    rig.step()
    rig.agent.history.insert(3, {"role": "system", "content": "The date has changed."})
    rig.provider.rules.signatures = False
    rig.say("Stop, keep the old tables.")
    rig.work_until_folded()
    text = rig.prompts[-1].text
    assert text.rindex("Drop the old tables.") < text.rindex("Stop, keep the old tables.")


def test_a_chat_with_no_tools_that_fits_the_window_loses_nothing_at_first_sight(rig_for, default_proxy):
    rig = rig_for("chat", default_proxy, rules=ROOMY, tools=None, session=None, model="gpt-4o")
    reference = bulk("read-only files", 4600)
    rig.agent.history += [{"role": "assistant", "content": "Ok."}]
    rig.agent.tell(f"Here are some READ ONLY files:\n{reference}")
    for number in range(6):
        rig.agent.history += [{"role": "assistant", "content": f"Answer {number}."}]
        rig.agent.tell(f"Question {number}?")
    rig.step(Reply("Yes."))
    assert reference in rig.prompts[-1].text


def test_a_chat_with_no_tools_that_fits_the_window_keeps_its_answers_on_resume(rig_for, default_proxy):
    rig = rig_for("chat", default_proxy, rules=ROOMY, tools=None, session=None, model="gpt-4o")
    for number in range(85):
        rig.agent.history += [{"role": "assistant", "content": bulk(number)}]
        rig.agent.tell(f"Question {number}?")
    rig.step(Reply("Yes."))
    assert [number for number in range(85) if bulk(number) not in rig.prompts[-1].text] == []


def test_a_fresh_result_is_not_replaced_by_a_pointer_to_one_that_the_client_then_clears(rig_for):
    rig, text = rig_for("chat"), bulk("a file")
    rig.outputs["a.py"] = text
    for _ in range(2):
        rig.step(Reply(calls=[Call("read", {"path": "a.py"})]))
        rig.step()
    first = next(message for message in rig.agent.history if message.get("content") == text)
    first["content"] = "[Old tool result content cleared]"
    rig.step()
    assert text in rig.prompts[-1].text


def test_a_pasted_error_is_still_the_users_message(rig_for):
    rig = rig_for("anthropic")
    rig.say("ERROR: Cannot read properties of undefined (reading 'id')\nFix this, and never touch schema.sql.")
    assert "never touch schema.sql" in rig.text_after_folds()
