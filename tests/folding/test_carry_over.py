"""After a client has compacted, with bili or without, the model gets back what is still in force."""

import pytest

from tests.folding.rig import WINDOW
from tests.mock import Reply
from tests.proxy import Proxy

RULE = "Never edit anything under migrations, whatever the reason."
CLIENTS_SUMMARY = "So far: " + "Thirty modules were checked, and each of them passed its checks. " * 12


@pytest.mark.parametrize("through_bili", [True, False])
def test_the_users_words_come_back_and_outlast_later_folds(rig, through_bili):
    rig.say(RULE)
    rig.work_until_folded()
    rig.say("Now check the parser.")
    if through_bili:
        compactor = rig.agent.fork(headers={"x-claude-code-request-class": "compaction"})
        rig.step(Reply("Done."), agent=compactor)
        compactor.tell("Summarise the conversation.")
        rig.step(Reply(CLIENTS_SUMMARY), agent=compactor)
    fresh = rig.new_agent()
    fresh.tell(CLIENTS_SUMMARY)
    rig.step(agent=fresh)
    first = rig.prompts[-1]
    rig.step(agent=fresh)
    assert rig.prompts[-1].extends(first)
    rig.work_until_folded(agent=fresh)
    for prompt in (first, rig.prompts[-1]):
        assert all(words in prompt.text for words in (RULE, "Now check the parser.", f"Work on task {rig.name}."))


def test_they_come_back_after_a_restart_too(rig_for):
    with Proxy({"compress": {"modelContextLimit": WINDOW}}) as proxy:
        rig = rig_for("anthropic", proxy)
        rig.say(RULE)
        rig.work(3)
        proxy.restart()
        fresh = rig.new_agent()
        fresh.tell(CLIENTS_SUMMARY)
        rig.step(agent=fresh)
    assert RULE in rig.prompts[-1].text
