"""What we added is replayed identically, whichever process or branch asks next."""

import threading
from contextlib import ExitStack

import pytest

from bili_addon.store import pins
from tests.folding.rig import SMALL
from tests.mock import Call, Reply
from tests.mock.agents import API_ERRORS
from tests.proxy import Proxy
from tests.reliability import faults
from tests.reliability.stored import newest_state, opened


def test_a_notice_is_stored_before_the_provider_sees_it(rig_for, proxy):
    def stored(prompt):
        notices.extend(newest_state(rig).view.patch(1).notices)
        return Reply("Noted.")

    rig, notices = rig_for("anthropic", proxy), []
    rig.step()
    with opened(proxy) as db:
        pins.add(db, None, "Keep the tests green.")
    rig.step(stored)
    assert "Keep the tests green." in "".join(notices)


def test_hidden_rounds_in_the_store_outrank_another_reply_in_memory(rig_for, proxy):
    rig = rig_for("anthropic", proxy)
    rig.step()
    twin = rig.agent.fork()
    rig.use("acp_status", {})
    before = rig.prompts[-1]
    proxy.restart()
    rig.step(agent=twin)
    rig.step()
    assert rig.prompts[-1].extends(before)


def test_a_recall_stays_in_view_and_gives_the_same_text_again(rig):
    rig.work(2)
    first = rig.use("decompress", {"blockId": "m00002-m00005"}).text
    rig.step()
    assert first in rig.prompts[-1].text
    assert rig.use("decompress", {"blockId": "m00002-m00005"}).text == first


def test_a_model_that_ends_on_our_tools_has_not_answered_whatever_it_said_before(rig):
    looks = [Reply(thinking="More.", calls=[Call("search_context", {"query": f"word{n}"})]) for n in range(20)]
    with pytest.raises(API_ERRORS, match="kept calling"):
        rig.step(Reply("Let me look.", calls=[Call("acp_status")]), *looks)


def test_a_busy_conversation_pushes_no_idle_one_out_of_memory(rig_for):
    with Proxy(SMALL | {"sessions": {"max": 2}}) as proxy:
        idle, busy = rig_for("chat", proxy), rig_for("chat", proxy)
        with faults.full_disk(proxy):
            idle.use("acp_status", {})
            busy.work(4)
            idle.step()
    assert idle.prompts[-1].extends(idle.prompts[-2])


@pytest.mark.parametrize("protocol", ["chat", "gemini"])
def test_two_replies_that_no_call_id_tells_apart_keep_their_own_hidden_rounds(rig_for, protocol):
    rig = rig_for(protocol, rules={"unique_ids": False})
    rig.step()
    twin = rig.agent.fork()
    rig.step(Reply(calls=[Call("bash", {"command": "make build"})]))
    rig.step(Reply(calls=[Call("acp_status")]), Reply(calls=[Call("bash", {"command": "make clean"})]), agent=twin)
    rig.step()
    assert [call.text for call in rig.prompts[-1].calls[1:]] == ['{"command": "make build"}']
    rig.step(agent=twin)
    assert [call.name for call in rig.prompts[-1].calls[1:]] == ["acp_status", "bash"]


def test_hidden_rounds_stay_when_the_client_lets_a_paused_reply_go_on(rig_for):
    rig = rig_for("anthropic", model="claude-sonnet-4-5")
    rig.step()
    rig.step(Reply(calls=[Call("acp_status")]), Reply("The first half."))
    rig.step(Reply("The second half.", calls=[Call("bash", {"command": "ls"})]))
    rig.work(2)
    assert not rig.folds()
    assert [rig.prompts[-1].text.count(half) for half in ("The first half.", "The second half.")] == [1, 1]


def test_with_no_session_id_the_first_reply_waits_until_it_can_be_known_again(rig_for, proxy):
    def locking(prompt):
        locks.enter_context(faults.locked(proxy))
        threading.Timer(0.3, locks.close).start()
        return Reply("Hello.")

    rig, locks = rig_for("anthropic", proxy, session=None), ExitStack()
    rig.step(locking)
    assert newest_state(rig).key.reply
