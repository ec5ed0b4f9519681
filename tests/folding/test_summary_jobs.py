"""Summary calls give way to the user's own."""

import threading
import time
from dataclasses import replace

from bili_addon.conversations.summary_jobs import MOST_AT_ONCE
from tests.folding.rig import SMALL, bili
from tests.mock import Reply, summarise
from tests.proxy import Proxy, wait_for


def held_summaries(rig):
    """Summaries are answered only once the returned event is set."""
    release = threading.Event()
    rig.summary = lambda prompt: replace(summarise(prompt), gate=release)
    return release


def work_until_asked(rig, pause=0):
    asked = len(rig.summaries)
    while len(rig.summaries) == asked:
        rig.step()
        time.sleep(pause)
        assert len(rig.prompts) < 200


def test_many_agents_start_only_a_few_summaries_at_once(rig_for):
    rig = rig_for("chat")
    release = held_summaries(rig)
    agents = [rig.new_agent(session=f"{rig.name}-{number}") for number in range(MOST_AT_ONCE + 3)]
    for agent in agents:
        agent.tell(f"Review part {agent.session}.")
    rig.lines = 120
    while len(rig.summaries) < MOST_AT_ONCE:
        for agent in agents:
            rig.step(agent=agent)
        assert len(rig.prompts) < 200
    for agent in agents:
        rig.step(agent=agent)
    running = len(rig.summaries)
    release.set()
    assert running == MOST_AT_ONCE


def test_a_call_that_our_summary_got_throttled_is_sent_again_without_it(rig_for, protocol):
    rig = rig_for(protocol)
    release = held_summaries(rig)
    work_until_asked(rig)
    assert rig.step(Reply(status=429), Reply("Fine.")).text == "Fine."
    wait_for(lambda: rig.summaries[0].hung_up)
    release.set()


def test_a_server_with_one_slot_writes_the_summary_in_a_pause_however_often_it_was_interrupted(rig_for, own_proxy):
    rig = rig_for("chat", own_proxy, model="local")
    rig.provider.pages["/props"] = {"total_slots": 1, "default_generation_settings": {"n_ctx": 40_000}}
    release = held_summaries(rig)
    work_until_asked(rig, pause=0.3)
    for asked in range(1, 4):
        rig.step()
        wait_for(lambda asked=asked: len(rig.summaries) > asked)
    title = rig.new_agent(session=None, tools=None, model="local")
    title.tell("Give this a title.")
    asked = len(rig.summaries)
    rig.step(Reply("A title"), agent=title)
    wait_for(lambda: len(rig.summaries) > asked)
    release.set()
    wait_for(lambda: rig.summaries[-1].usage)
    wait_for(lambda: rig.step() and "[Summary b" in rig.prompts[-1].text)
    assert all(prompt.hung_up for prompt in rig.summaries[:asked])


def test_a_summary_that_outlasts_its_launch_is_awaited_and_used_by_the_next(rig_for, tmp_path):
    with Proxy(SMALL, home=tmp_path) as first, Proxy(SMALL, home=tmp_path) as second:
        rig = rig_for("chat", first)
        release = held_summaries(rig)
        work_until_asked(rig, pause=0.1)
        bili(first, "status")
        later = rig.new_agent(url=f"{second.url}/bili/{rig.provider.url}")
        later.history = rig.agent.history
        rig.work(2, later)
        release.set()
        wait_for(lambda: rig.summaries[0].usage)
        rig.work_until_folded(agent=later)
    assert len(rig.summaries) == 1


def test_a_summary_is_written_before_the_cache_dies_if_the_conversation_goes_idle(rig_for, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "from bili_addon.call import summaries\nsummaries._SHARE_OF_CACHE_LIFE = 0.01  # three seconds\n"
    )
    with Proxy(env={"PYTHONPATH": tmp_path}) as proxy:
        rig = rig_for("anthropic", proxy, rules={"window": 10**6})
        rig.lines = 600
        rig.work(8)
        rig.say("Now wait for my approval.", Reply("May I go on?"))
        asked = len(rig.summaries)
        wait_for(lambda: len(rig.summaries) > asked and rig.summaries[-1].usage)
        before = rig.prompts[-1]
        rig.agent.tell("Yes.")
        rig.step()
    assert (asked, rig.summaries[-1].usage.cached > before.tokens * 0.9) == (0, True)
    assert rig.prompts[-1].extends(before)  # the cache is still warm, so the summary waits
