"""The official SDKs read the mock's replies, faults included."""

import json
import threading
from itertools import pairwise

import httpx2
import pytest

from tests.mock import SUMMARY, Call, Provider, Reply, Script, in_turn
from tests.mock.agents import AGENTS, API_ERRORS, Failure, Image, status_of

LIST = Call("bash", {"command": "ls 目录"})
STEPS = [
    Reply("Looking.", "Look first.", [LIST, Call("read", {"path": "gone"})]),
    Reply(thinking="Now the picture.", calls=[Call("read", {"path": "a.png"})]),
    Reply("All is wëll.", "Enough."),
]

every_protocol = pytest.mark.parametrize("protocol", AGENTS)
streamed_or_not = pytest.mark.parametrize("stream", [True, False])


def run_tool(call):
    return {"gone": Failure("No such file"), "a.png": Image(280, 280)}.get(call.arguments.get("path"), "a.png")


@every_protocol
@streamed_or_not
def test_a_conversation_is_assembled_replayed_and_cached(protocol, stream):
    with Provider(Script(STEPS)) as provider:
        agent = AGENTS[protocol](provider.url, tools=run_tool, stream=stream)
        assert agent.say("What is here?") == "All is wëll."
        assert agent.say("And now?") == "Done."
    prompts = provider.prompts
    assert not provider.rejections
    assert [Reply(turn.text, turn.thinking, turn.calls or ()) for turn in agent.turns[:3]] == STEPS
    assert [turn.usage for turn in agent.turns] == [prompt.usage for prompt in prompts]
    for earlier, later in pairwise(prompts):
        assert later.extends(earlier)
        assert not earlier.extends(later)
        assert not later.dropped
        assert later.usage.cached == earlier.tokens
    assert [result.text for result in prompts[1].results] == ["a.png", "No such file"]
    assert [item.tokens for item in prompts[2].items if item.kind == "image"] in ([100], [98], [1120])


@every_protocol
def test_the_real_host_name_is_reached_through_the_proxy(protocol):
    with Provider() as provider:
        agent = AGENTS[protocol](proxy=provider.proxy_url, ca_file=provider.ca_file)
        assert agent.say("Hi.") == "Hello."
    assert provider.tunnels == [agent.origin.removeprefix("https://") + ":443"]


@every_protocol
@pytest.mark.parametrize("framing", [{"chunk_size": 1, "crlf": True}, {"gzip": True}])
def test_framing_does_not_change_the_reply(protocol, framing):
    with Provider(in_turn(Reply("Größe", calls=[LIST], **framing)), tls=True) as provider:
        agent = AGENTS[protocol](provider.url, ca_file=provider.ca_file)
        agent.tell("Go.")
        turn = agent.step()
    assert (turn.text, turn.calls) == ("Größe", [LIST])


@every_protocol
def test_the_script_keeps_its_place_over_a_retry_a_fork_and_a_rewind(protocol):
    with Provider(Script([STEPS[0], Reply("One."), Reply("Two.")]), unique_ids=False) as provider:
        agent = AGENTS[protocol](provider.url)
        assert agent.say("First.") == agent.retry().text == "One."
        assert agent.fork().say("Aside.") == agent.say("Second.") == "Two."
        agent.rewind()
        assert agent.say("Second, again.") == "Two."
    assert provider.prompts[1].raw == provider.prompts[2].raw
    assert "Second." not in provider.prompts[-1].text


@every_protocol
def test_the_script_answers_a_summary_request(protocol):
    with Provider(Script([])) as provider:
        agent = AGENTS[protocol](provider.url)
        agent.tell("Summarise.\nCompressible ranges:\nm00002–m00009 (9K)\nb1–b6 (2K)")
        (call,) = agent.step().calls
    assert provider.prompts[0].ranges == [("m00002", "m00009"), ("b1", "b6")]
    assert call.name == "compress"
    assert all(SUMMARY in entry["summary"] for entry in call.arguments["content"])


@every_protocol
def test_a_gate_holds_the_stream_and_a_hang_up_is_noticed(protocol):
    def leave(delta):
        raise InterruptedError(delta)

    with Provider(in_turn(Reply("abcdef", "Hm.", gate=threading.Event()))) as provider:
        with pytest.raises(InterruptedError, match=r"^ab$"):
            AGENTS[protocol](provider.url, on_text=leave).say("Go.")
        assert provider.hung_up.wait(10)


@every_protocol
@streamed_or_not
@pytest.mark.parametrize("fault", [{"status": 429}, {"error_after": 2}, {"reset_after": 2}])
def test_a_fault_raises(protocol, stream, fault):
    with Provider(in_turn(Reply("Some text.", **fault))) as provider, pytest.raises(API_ERRORS) as raised:
        AGENTS[protocol](provider.url, stream=stream).say("Go.")
    assert (status_of(raised.value) == 429) == ("status" in fault)


@every_protocol
@pytest.mark.parametrize("fault", [{"cut_after": 3}, {"stop": "max_tokens"}])
def test_a_reply_cut_short_is_not_finished(protocol, fault):
    with Provider(in_turn(Reply("Some text.", calls=[LIST], **fault))) as provider:
        agent = AGENTS[protocol](provider.url)
        agent.say("Go.")
    assert not agent.turns[0].finished


@pytest.mark.parametrize(
    ("path", "wrap", "unwrap"),
    [
        ("/v1/projects/p/publishers/google/models/gemini-4:streamGenerateContent", dict, dict),
        ("/v1internal:streamGenerateContent", lambda r: {"model": "gemini-4", "request": r}, lambda c: c["response"]),
    ],
)
def test_gemini_streams_an_array_without_alt_sse(path, wrap, unwrap):
    with Provider(needs_key=False) as provider:
        body = wrap({"contents": [{"role": "user", "parts": [{"text": "Hi."}]}]})
        chunks = json.loads(httpx2.post(provider.url + path, json=body, trust_env=False).content)
    assert "".join(unwrap(chunk)["candidates"][0]["content"]["parts"][0]["text"] for chunk in chunks) == "Hello."


def test_tokens_are_counted_without_calling_the_model():
    text = "x" * 28
    with Provider() as provider:
        claude, gpt, gemini = (AGENTS[name](provider.url) for name in ("anthropic", "responses", "gemini"))
        assert claude.sdk.messages.count_tokens(model="m", messages=[claude.user(text)]).input_tokens == 10
        assert gpt.sdk.responses.input_tokens.count(model="m", input=text).input_tokens == 10
        assert gemini.sdk.models.count_tokens(model="m", contents=text).total_tokens == 10
    assert (len(provider.counts), provider.prompts) == (3, [])


def test_an_assertion_in_the_model_fails_the_test():
    def model(prompt):
        assert "expected" in prompt.text

    with pytest.raises(AssertionError), Provider(model) as provider, pytest.raises(API_ERRORS):
        AGENTS["chat"](provider.url).say("Something else.")
