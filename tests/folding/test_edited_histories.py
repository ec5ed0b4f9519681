"""Clients that edit their history on every call keep their conversation, or are left alone."""

import json
from itertools import count

import pytest

from tests.mock import SUMMARY, Reply

ANY_SESSION = pytest.mark.parametrize("session", ["named", None])


def editing(rig, edit):
    """Makes the agent send `edit(history, call number)` in place of its history."""
    ask, numbers = rig.agent.ask, count()

    def edited():
        whole = rig.agent.history
        rig.agent.history = edit(whole, next(numbers))
        try:
            return ask()
        finally:
            rig.agent.history = whole

    rig.agent.ask = edited


def rewritten(history, old, new):
    return json.loads(json.dumps(history).replace(old, new))


def rig_with(rig_for, protocol, session, **options):
    if protocol == "gemini" and not session:
        pytest.skip("with neither a session id nor call ids, nothing proves that two histories are one")
    return rig_for(protocol, rules={"signatures": False}, **options, **({} if session else {"session": None}))


def assert_summaries_are_used(rig):
    while "[Summary b" not in rig.prompts[-1].text:
        rig.step()
        assert len(rig.prompts) < 60
    asked = len(rig.summaries)
    rig.work(3)
    assert (asked, [SUMMARY in prompt.text for prompt in rig.prompts[-3:]]) == (1, [True] * 3)


@ANY_SESSION
def test_a_clock_in_a_message_keeps_the_summaries_and_the_refs(rig_for, protocol, session):
    rig = rig_with(rig_for, protocol, session)
    rig.say("It is 09:59. Check every module.")
    editing(rig, lambda history, n: rewritten(history, "09:59", f"10:{n:02}"))
    assert_summaries_are_used(rig)
    assert rig.use("decompress", {"blockId": "m00006"}).text == rig.output(rig.agent.calls[0])


@ANY_SESSION
def test_a_passing_note_at_the_end_keeps_the_summaries_and_the_refs(rig_for, protocol, session):
    rig = rig_with(rig_for, protocol, session)
    rig.step()
    editing(rig, lambda history, n: [*history, rig.agent.user(f"Note {n}: two files are open.")])
    assert_summaries_are_used(rig)
    assert rig.use("decompress", {"blockId": "m00010"}).text == rig.output(rig.agent.calls[2])


def test_a_followed_history_survives_a_restart(rig_for, own_proxy):
    rig = rig_for("chat", own_proxy)
    rig.say("It is 09:59. Check every module.")
    editing(rig, lambda history, n: rewritten(history, "09:59", f"10:{n:02}"))
    assert_summaries_are_used(rig)
    own_proxy.restart()
    rig.step()
    assert SUMMARY in rig.prompts[-1].text


def test_a_folded_message_that_the_user_has_changed_is_not_shown_in_its_old_words(rig_for, protocol):
    rig = rig_for(protocol, rules={"signatures": False, "window": 10**6})
    rig.say("Always deploy to staging.")
    rig.work_until_folded()
    rig.agent.history = rewritten(rig.agent.history, "to staging", "to production")
    rig.step()
    assert ("to production" in rig.prompts[-1].text, "to staging" in rig.prompts[-1].text) == (True, False)


@ANY_SESSION
def test_a_sliding_window_pays_for_no_summary_and_can_recall_what_slid_out(rig_for, session):
    rig = rig_with(rig_for, "chat", session)
    editing(rig, lambda history, n: [history[0], *history[1:][-24:]])
    rig.work(40)
    assert rig.summaries == []
    assert rig.first_output() not in rig.prompts[-1].text
    assert rig.use("decompress", {"blockId": "m00004"}).text == rig.first_output()
    assert rig.use("decompress", {"blockId": "m00094"}).text == rig.output(rig.agent.calls[30])


def test_a_history_that_cannot_be_followed_pays_for_no_summary(rig_for):
    def with_moving_note(history, n):
        return [*history[:-6], rig.agent.user(f"Note {n}."), *history[-6:]] if len(history) > 8 else history

    rig = rig_for("chat")
    editing(rig, with_moving_note)
    rig.work(22)
    assert len(rig.summaries) == 0
    assert rig.step(Reply("Done.")).finished
