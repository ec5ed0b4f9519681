"""A provider refuses what bili changed, for a reason that bili does not know. That costs a retry, never the call."""

from itertools import pairwise

import pytest

from tests.folding.rig import OUR_TOOLS, WINDOW, bili
from tests.mock import Call, Reply, provider
from tests.mock.agents import API_ERRORS
from tests.mock.anthropic import Anthropic
from tests.mock.exchange import require
from tests.proxy import Proxy, wait_for
from tests.reliability.stored import newest_states, opened

ROOMY = {"window": 10**6}


def refusing(rig, objects, status=400, error="messages[1]: malformed item"):
    """Makes the provider refuse each request that it `objects` to. Returns the list of those."""
    answer, refused = rig.provider.model, []

    def model(prompt):
        if objects(prompt):
            refused.append(prompt)
            return Reply(status=status, error=error)
        return answer(prompt)

    rig.provider.model = model
    return refused


def is_folded(rig):
    return lambda prompt: len(prompt.results) > 0 and rig.first_output() not in prompt.text


def test_a_refused_fold_costs_a_retry_and_is_tried_again_less_and_less_often(rig_for, protocol, own_proxy):
    rig = rig_for(protocol, own_proxy, refusals=True, rules=ROOMY)
    refused = refusing(rig, is_folded(rig))
    refused_in, rig.lines = [], 120
    while len(refused_in) < 3:
        before = len(refused)
        rig.step()
        refused_in += [len(rig.prompts)] * (len(refused) > before)
        assert len(rig.prompts) < 100
    pauses = [later - earlier for earlier, later in pairwise(refused_in)]
    assert (pauses[0] >= 8, pauses[1] >= 16) == (True, True)
    status = " ".join(bili(own_proxy, "status").split())
    assert "the provider refused a request that bili had changed" in status


def test_folding_resumes_once_the_provider_accepts_it(rig_for, protocol):
    rig = rig_for(protocol, refusals=True, rules=ROOMY)
    refused = refusing(rig, lambda prompt: not refused and is_folded(rig)(prompt))
    rig.work_until_folded()
    assert len(refused) == 1


def test_refused_tools_bring_the_clients_own_bytes(rig_for, protocol, stream):
    rig = rig_for(protocol, refusals=True, stream=stream)
    direct = rig.agent.fork(url=rig.provider.url)
    refused = refusing(rig, lambda prompt: "decompress" in prompt.tools, status=422)
    rig.step(agent=direct)
    rig.work(6)
    assert rig.prompts[1].raw == rig.prompts[0].raw
    assert len(refused) == 1


@pytest.mark.parametrize("status", [403, 500])
def test_a_firewall_or_a_chat_template_may_be_what_refuses(rig_for, status):
    rig = rig_for("chat", refusals=True)
    refusing(rig, lambda prompt: "compress" in prompt.tools, status, "Jinja Exception: roles must alternate")
    assert rig.step().finished


def test_a_refusal_with_no_body_is_a_refusal(rig_for, monkeypatch):
    rig = rig_for("chat", refusals=True)
    refusing(rig, lambda prompt: "compress" in prompt.tools)
    as_json = provider.web.json_response
    monkeypatch.setattr(
        provider.web,
        "json_response",
        lambda body, status=200, **more: provider.web.Response(status=400) if status == 400 else as_json(body, **more),
    )
    assert rig.step().finished


def test_an_error_that_says_nothing_is_taken_for_a_refusal_when_it_keeps_coming(rig_for):
    rig = rig_for("chat", refusals=True)
    refused = refusing(rig, lambda prompt: "compress" in prompt.tools, 500, "Internal error.")
    for attempts in (1, 2):
        with pytest.raises(API_ERRORS):
            rig.step()
        assert len(refused) == attempts
    assert rig.step().finished


def test_refused_hidden_rounds_are_given_up_and_the_reply_still_comes(rig_for, protocol, stream):
    rig = rig_for(protocol, refusals=True, stream=stream)
    rig.work(2)
    refusing(rig, lambda prompt: any(call.name in OUR_TOOLS for call in prompt.calls))
    turn = rig.step(Reply("Let me look. ", calls=[Call("search_context", {"query": "cursor"})]), Reply("Done."))
    assert (turn.finished, turn.text.endswith("Done."), list(turn.calls)) == (True, True, [])
    rig.agent.tell("Go on.")
    assert rig.step().finished


def test_a_host_that_wants_all_thinking_back_gets_it_and_folding_goes_on(rig_for):
    rig = rig_for("anthropic", refusals=True, rules={"signatures": False})

    def lacks_thinking(prompt):
        return sum(item.kind == "thinking" for item in prompt.items) < len(prompt.calls)

    refused = refusing(rig, lacks_thinking, error="content[].thinking must be passed back")
    rig.work_until_folded(3)
    assert len(refused) <= 1


@pytest.mark.parametrize("error", ["Input length is over what this gateway allows.", "Bad request."])
def test_an_overflow_in_unknown_words_is_shrunk_and_teaches_the_window(rig_for, default_proxy, protocol, error):
    rig = rig_for(protocol, default_proxy, refusals=True, rules=ROOMY)
    refused = refusing(rig, lambda prompt: prompt.tokens > 16_000 and not prompt.ranges, error=error)
    rig.work(32)
    late = len(refused)
    rig.work(20)
    assert 0 < late == len(refused)


def test_one_passing_error_costs_no_summary(rig_for, protocol):
    rig = rig_for(protocol, refusals=True, rules=ROOMY)
    rig.work_until_folded()
    before = rig.prompts[-1]
    assert rig.step(Reply(status=400, error="Something went wrong."), Reply("Fine.")).finished
    assert rig.prompts[-1].extends(before)


def test_a_history_too_long_to_go_as_sent_goes_folded_without_our_tools(rig_for, protocol):
    rig = rig_for(protocol, refusals=True)
    rig.work(45)
    refusing(rig, lambda prompt: "decompress" in prompt.tools)
    rig.work(3)
    assert ("[Summary b" in rig.prompts[-1].text, rig.prompts[-1].tokens < WINDOW) == (True, True)


def test_a_refused_count_of_tokens_is_asked_again_as_the_client_wrote_it(rig_for, monkeypatch):
    rig = rig_for("anthropic", refusals=True, rules={"signatures": False})
    rig.work(2)
    admit = Anthropic.admit
    monkeypatch.setattr(
        Anthropic, "admit", lambda self, prompt: (admit(self, prompt), require("compress" not in prompt.tools, "No."))
    )
    body = {"messages": rig.agent.history, "tools": rig.agent.declarations("input_schema")}
    headers = {"x-claude-code-session-id": rig.name}
    count = rig.agent.sdk.messages.count_tokens(
        model=rig.agent.model, messages=[], extra_body=body, extra_headers=headers
    )
    assert (count.input_tokens, len(rig.provider.rejections)) == (rig.provider.counts[0].tokens, 1)


def test_a_request_refused_as_the_client_sent_it_gets_that_error_and_changes_nothing(rig_for, protocol, stream):
    with Proxy({"compress": {"modelContextLimit": WINDOW}}) as proxy:
        rig = rig_for(protocol, proxy, refusals=True, rules=ROOMY, stream=stream)
        rig.work(15)
        bili(proxy, "status")

        def states():
            with opened(proxy) as db:
                return list(newest_states(db, rig))

        before, answer = states(), rig.provider.model
        refused = refusing(rig, lambda prompt: not prompt.ranges, error="Too many tokens in `stop`.")
        with pytest.raises(API_ERRORS, match="Too many tokens in"):
            rig.step()
        assert "compress" not in refused[-1].tools
        assert any(is_folded(rig)(prompt) for prompt in refused)
        wait_for(lambda: states() == before)
        rig.provider.model = answer
        rig.step()
        assert rig.prompts[-1].raw == refused[0].raw
        assert proxy.get("stats")["warnings"] == []
