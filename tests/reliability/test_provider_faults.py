"""Summary calls that fail, and clients that do not wait. Faults in every other round are part of the walks."""

import threading
from dataclasses import replace

import anthropic
import pytest

from tests.folding.rig import WINDOW, bulk
from tests.mock import SUMMARY, Call, Reply, summarise
from tests.mock.agents import AGENTS
from tests.proxy import wait_for

FAULTS = ({"error_after": -1}, {"reset_after": 4}, {"cut_after": -1}, {"status": 429})


@pytest.mark.parametrize(("protocol", "fault"), list(zip(AGENTS, FAULTS, strict=True)), ids=str)
def test_a_summary_call_that_fails_replaces_nothing_and_disturbs_no_call(rig, fault):
    rig.lines, rig.summary = 250, lambda prompt: replace(summarise(prompt), **fault)
    rig.work(12)
    assert rig.summaries
    assert not any(SUMMARY in prompt.text for prompt in rig.prompts)


def test_a_client_that_gives_up_at_the_wall_finds_the_same_summary_when_it_retries(rig_for):
    rig, written = rig_for("anthropic"), threading.Event()
    rig.summary = lambda prompt: replace(summarise(prompt), gate=written)
    impatient = rig.agent.fork(sdk=rig.agent.sdk.with_options(timeout=1.5))

    def talk(number):  # prose cannot be stubbed, so only a summary can make room
        rig.step(Reply(bulk(number, 200), calls=[Call("bash", {"command": f"step {number}"})]), agent=impatient)

    with pytest.raises(anthropic.APITimeoutError):
        list(map(talk, range(20)))
    wait_for(lambda: rig.proxy.get("stats")["inFlight"] == 0)
    assert rig.prompts[-1].tokens > WINDOW // 2
    threading.Timer(0.2, written.set).start()
    rig.step(agent=impatient.fork(sdk=rig.agent.sdk))
    assert SUMMARY in rig.prompts[-1].text
    assert not rig.summaries[0].hung_up
    assert len({summary.ranges[-1][0] for summary in rig.summaries}) == len(rig.summaries)


def test_a_stalled_call_delays_no_other_under_the_same_id(rig):
    gate, stalled = threading.Event(), rig.new_agent()
    stalled.tell("A task for a sub-agent.")
    waiting = threading.Thread(target=rig.step, args=[Reply("At last.", gate=gate)], kwargs={"agent": stalled})
    waiting.start()
    wait_for(lambda: rig.prompts and rig.prompts[0].reply)
    rig.work(2)
    assert waiting.is_alive()
    gate.set()
    waiting.join()
    assert stalled.texts == ["At last."]
