"""Pinned rules, checkpoints, unasked recall, the loop watch and prompt packs."""

import json
from dataclasses import replace

from tests.folding.rig import SMALL, WINDOW, bili, bulk
from tests.mock import Call, Reply, summarise
from tests.proxy import Proxy

RULE = "never edit src/types/index.ts"


def test_over_a_thousand_calls_a_stated_rule_and_a_pinned_rule_are_in_every_request(rig_for, protocol, own_proxy):
    rig = rig_for(protocol, own_proxy, stream=False)
    rig.lines = 8
    rig.say("Always answer in French.")
    stated = len(rig.prompts) - 1
    for number in range(500):
        rig.say(f"Remark {number}: {bulk(number, 12)}") if number % 20 == 19 else rig.step()
    bili(own_proxy, "pin", "--global", RULE)
    pinned = len(rig.prompts)
    rig.work(500)
    assert all("Always answer in French." in prompt.text for prompt in rig.prompts[stated:])
    assert all(RULE in prompt.text for prompt in rig.prompts[pinned:])
    folds = rig.folds()
    assert len(folds) == own_proxy.get("stats")["totals"]["folds"] < 30
    restated = [number for number, prompt in enumerate(rig.prompts) if RULE in prompt.items[-1].text]
    assert max(later - earlier for earlier, later in zip(restated, restated[1:], strict=False)) <= 12  # noqa: RUF007
    assert all(RULE in fold.items[-1].text for fold in folds if rig.prompts.index(fold) >= pinned)


def test_pinning_and_unpinning_take_effect_at_once_and_break_no_cache(rig_for, protocol, own_proxy):
    rig = rig_for(protocol, own_proxy)
    bili(own_proxy, "pin", "--global", "use tabs")
    rig.work(2)
    bili(own_proxy, "pin", "--global", RULE)
    rig.work(1)
    assert RULE in rig.prompts[-1].items[-1].text
    bili(own_proxy, "unpin", "1")
    rig.work(1)
    assert rig.prompts[-1].items[-1].text.endswith("withdrawn these rules:]\n- use tabs")
    assert not rig.folds()
    rig.work_until_folded(2)
    assert "use tabs" not in rig.prompts[-1].text


def test_beyond_their_share_the_longest_old_messages_become_restorable_stubs(rig):
    pastes = [bulk(f"paste {number}", 60) for number in range(8)]
    rig.say("Keep it short.")
    for paste in pastes:
        rig.say(paste)
    rig.work_until_folded(2)
    text = rig.prompts[-1].text
    assert "Keep it short." in text
    assert pastes[0] not in text
    assert rig.use("decompress", {"blockId": "m00008"}).text == pastes[0]


def test_a_long_message_stays_whole_while_it_is_the_one_being_worked_on(rig):
    rig.say(bulk("a specification", 400))
    rig.work_until_folded(3)
    assert bulk("a specification", 400) in rig.prompts[-1].text


def test_only_the_newest_checkpoint_is_in_view_and_the_user_can_print_it(rig_for, own_proxy):
    rig = rig_for("anthropic", own_proxy)
    rig.work_until_folded(2)
    assert rig.prompts[-1].text.count("Scripted checkpoint") == 1
    assert f"Scripted checkpoint after {rig.summaries[1].ranges[0][1]}" in bili(own_proxy, "checkpoint")


def test_the_strict_pack_adds_its_rules_and_a_checkpoint_every_five_calls(rig_for, protocol):
    def answer(prompt):
        arguments = {"content": [], "checkpoint": "Resume with the cursor."}
        return summarise(prompt) if prompt.ranges else Reply(calls=[Call("compress", arguments)])

    with Proxy({"compress": {"promptPack": "strict"}}) as proxy:
        rig = rig_for(protocol, proxy)
        rig.summary, rig.lines = answer, 3
        rig.work(24)
        assert "action, evidence, state, next" in rig.prompts[0].text
        assert 3 <= len(rig.summaries) <= 4
        assert "Resume with the cursor." in rig.prompts[-1].text
        assert not rig.folds()


def test_a_conversation_keeps_the_pack_that_it_began_with(rig_for, own_proxy):
    rig = rig_for("anthropic", own_proxy)
    rig.work(2)
    config = own_proxy.home / ".config/billion-context/billion-context.json"
    config.write_text(json.dumps({"compress": {"modelContextLimit": WINDOW, "promptPack": "lean"}}))
    own_proxy.restart()
    rig.work(1)
    later = rig_for("anthropic", own_proxy)
    later.work(1)
    assert not rig.folds()
    assert later.prompts[0].tokens < rig.prompts[0].tokens


def test_a_name_that_only_folded_history_holds_is_recalled_once(rig):
    line = "FAILED test_refund_rounding: expected 10.05, got 10.04"
    rig.outputs["step 0"] = f"{bulk(1, 30)}\n{line}\n{bulk(2, 30)}"
    rig.work_until_folded()
    rig.say("Was there an unheard_of_name, or a plain cursor problem?")
    assert "Folded history has" not in rig.prompts[-1].text
    rig.say("What did test_refund_rounding say?")
    assert rig.prompts[-1].items[-1].text.endswith("test_refund_rounding: m00004 (result, line 31)")
    rig.say("And test_refund_rounding again?")
    assert rig.prompts[-1].text.count("Folded history has") == 1
    assert line not in rig.prompts[-1].text
    assert len(rig.folds()) == 1


def test_a_loop_is_named_once_and_shown_in_status(rig_for, protocol, own_proxy):
    rig = rig_for(protocol, own_proxy)
    rig.step(Reply(calls=[Call("bash", {"command": "pip install lxml"})]))
    for _ in range(7):
        rig.step(Reply(calls=[Call("bash", {"command": "make all"})]))
    rig.use("acp_status", {})
    assert rig.prompts[-1].text.count("`bash make all` 3 times in a row") == 1
    assert "Tried before that:\n- bash pip install lxml" in rig.prompts[-1].text
    assert "make all" in bili(own_proxy, "status")
    assert not rig.folds()


def test_polling_and_test_edit_cycles_are_no_loop(rig):
    rig.lines = 3
    for _ in range(6):
        rig.step(Reply(calls=[Call("bash", {"command": "sleep 30; gh run view"})]))
    for number in range(6):
        rig.step(Reply(calls=[Call("edit", {"path": "a.py", "old": f"x = {number}", "new": f"x = {number + 1}"})]))
        rig.step(Reply(calls=[Call("bash", {"command": "pytest"})]))
    assert "times in a row" not in rig.prompts[-1].text


def test_the_user_can_order_a_fold_for_the_next_call(rig_for):
    with Proxy(SMALL) as proxy:
        rig = rig_for("anthropic", proxy)
        rig.work(11)
        rig.use("acp_status", {})
        bili(proxy, "fold")
        rig.work(1)
        assert rig.folds() == [rig.prompts[-1]]
        rig.work_until_folded()
        assert rig.first_output() in rig.summaries[0].text
        assert len(rig.prompts) < 20


def test_pins_and_the_users_own_rules_can_be_restated_at_every_call(rig_for, protocol):
    def with_a_rule(prompt):
        reply = summarise(prompt)
        return replace(reply, calls=[Call("compress", reply.calls[0].parsed | {"rules": ["Always answer in French."]})])

    with Proxy({"compress": {"modelContextLimit": WINDOW, "restateEvery": 1}}) as proxy:
        rig = rig_for(protocol, proxy)
        rig.summary = with_a_rule
        bili(proxy, "pin", "--global", RULE)
        rig.say("Always answer in French.")
        rig.work_until_folded()
        assert rig.prompts[-1].text.count(RULE) == 2  # in the opening and the newest turn: the fold drops the others
        rig.work(3)
    assert all(RULE in prompt.items[-1].text for prompt in rig.prompts[2:])
    assert all("- Always answer in French." in prompt.items[-1].text for prompt in rig.prompts[-4:])
