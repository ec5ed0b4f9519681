"""Gemini may stop half-way through a reply with a token, and its SDK then resends the request with that token."""

import pytest

from tests.folding.rig import PLAN
from tests.mock import Call, Reply

STATUS = Reply(calls=[Call("acp_status")])
BEGUN, GOING_ON = Reply("It begins,", stop="continuation"), Reply(" goes on", stop="continuation")


@pytest.fixture(params=[True, False], ids=["streamed", "whole"])
def rig(rig_for, request):
    rig = rig_for("gemini", stream=request.param)
    rig.work(2)
    return rig


def test_a_reply_that_stops_after_a_hidden_round_goes_on_from_that_round(rig):
    turn = rig.step(STATUS, BEGUN, GOING_ON, Reply(" and ends.", calls=[PLAN]))
    assert turn.text == "It begins, goes on and ends."
    rig.work(1)
    assert not rig.folds()
    assert rig.prompts[-1].text.count("It begins,") == 1


def test_a_hidden_round_after_a_continuation_holds_the_whole_reply(rig):
    turn = rig.step(BEGUN, Reply(" and asks.", calls=STATUS.calls), Reply("Done.", calls=[PLAN]))
    assert [call.name for call in turn.calls] == [PLAN.name]
    assert "It begins," in rig.prompts[-1].text
    rig.work(1)
    assert not rig.folds()


def test_a_conversation_of_continued_replies_is_summarised_and_folded(rig):
    for number in range(40):
        rig.step(BEGUN, Reply(" and ends.", calls=[Call("bash", {"command": f"part {number}"})]))
    assert "[Summary b1" in rig.prompts[-1].text
