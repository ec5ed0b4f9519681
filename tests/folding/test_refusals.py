"""Requests that a provider could refuse because of something that we added or hid."""

from itertools import pairwise

import httpx2
import pytest

from tests.folding.rig import PLAN, bulk
from tests.mock import Call, Reply
from tests.mock.agents import API_ERRORS, Image
from tests.mock.agents import agent as agent_module
from tests.mock.chat import Chat
from tests.proxy import Proxy

ROOMY = {"window": 10**6}


def test_an_error_that_quotes_the_request_teaches_no_window(rig_for):
    with Proxy() as proxy:
        rig = rig_for("chat", proxy, rules=ROOMY)
        logged = "ERROR: This model's maximum context length is 4096 tokens."
        rig.outputs["step 7"] = logged
        rig.work(8)
        quoting = Reply(status=400, error=f"1 validation error: Input should be a valid string, input: {logged!r}")
        with pytest.raises(API_ERRORS):
            rig.step(*[quoting] * 5)
        proxy.restart()
        other = rig.new_agent(session="another")
        other.tell("Another task.")
        rig.work(8, other)
        assert rig.prompts[-1].tokens > 8000


def test_codex_can_retry_after_a_failed_hidden_round(rig_for):
    rig = rig_for("responses", refusals=True)
    rig.step()
    look = Reply(thinking="Where was it?", calls=[Call("search_context", {"query": "cursor"})])
    done = []
    request = {"model": rig.agent.model, "store": False, "input": [], "stream": True, "instructions": rig.agent.system}
    tools = rig.agent.declarations("parameters", type="function")
    rig.queue(look, Reply(status=529))
    with pytest.raises(API_ERRORS):
        for event in rig.agent.sdk.responses.create(
            **request, extra_body={"input": rig.agent.history, "tools": tools}, extra_headers={"thread-id": rig.name}
        ):
            if event.type == "response.output_item.done":  # Codex keeps each item as it finishes
                done.append(event.item.model_dump(exclude_none=True))
    rig.agent.history += done
    assert rig.step().finished


def test_a_kept_turn_on_responses_holds_no_reasoning_without_its_call(rig_for):
    rig = rig_for("responses")
    rig.step(Reply(thinking="Look.", calls=[Call("acp_status")]), Reply(thinking="Plan.", calls=[PLAN]))
    rig.work_until_folded()
    kinds = [item.get("type") for item in rig.prompts[-1].body["input"]]
    assert ("reasoning", "reasoning") not in pairwise(kinds)


def test_a_413_frees_the_images_that_decompress_brought_back(rig_for):
    rig = rig_for("anthropic")
    rig.outputs["step 0"] = Image(300, 300)
    rig.work(2)
    rig.use("decompress", {"blockId": "m00004"})

    def limited(prompt):
        heavy = any(item.kind == "image" for item in prompt.items)
        return Reply(status=413, error="Request exceeds the maximum size") if heavy else Reply("Fine.")

    assert rig.step(*[limited] * 6).text == "Fine."


def test_the_summary_call_after_a_refused_signature_is_accepted(rig_for):
    rig = rig_for("anthropic", refusals=True)
    for day in range(30):
        rig.agent.system = f"Today is day {day}."
        rig.step()
    assert not [r for r in rig.provider.rejections if b"Compressible ranges" in r.raw]


def test_a_restored_image_keeps_roles_alternating(rig_for):
    rig = rig_for("chat", rules={"alternation": True})
    rig.outputs = {"step 0": Image(), "shot": Image(320, 200)}
    rig.work(1)
    rig.step(Reply(calls=[Call("decompress", {"blockId": "m00005"}), Call("bash", {"command": "shot"})]))
    assert rig.step().finished


@pytest.mark.parametrize("comment", [False, True])
def test_an_overflow_after_openrouters_comment_is_recovered(rig_for, default_proxy, monkeypatch, comment):
    frames = Chat.frames
    monkeypatch.setattr(Chat, "refusal_events", lambda self, refusal: [self.error_event(refusal)])
    monkeypatch.setattr(
        Chat, "frames", lambda self, events: [": OPENROUTER PROCESSING\n\n"] * comment + [*frames(self, events)]
    )
    rig = rig_for("chat", default_proxy, refusals=True, rules={"window": 20_000, "overflow": "openrouter"})
    for _ in range(30):
        rig.step()
    assert len(rig.provider.rejections) <= 2


def test_a_lowered_output_limit_stays_above_the_thinking_budget(rig_for, default_proxy):
    rig = rig_for("anthropic", default_proxy, refusals=True, model="claude-sonnet-4-0", rules={"window": 10**6})
    stream = rig.agent.sdk.messages.stream
    big = {"max_tokens": 64000, "thinking": {"type": "enabled", "budget_tokens": 63999}}
    rig.agent.sdk.messages.stream = lambda **request: stream(**request | big)
    rig.work(10)

    def strict(prompt):
        if prompt.body["max_tokens"] <= prompt.body["thinking"]["budget_tokens"]:
            return Reply(status=400, error="`max_tokens` must be greater than `thinking.budget_tokens`")
        return Reply("Fine.")

    over = Reply(status=400, error="input length and `max_tokens` exceed context limit: 140000 + 64000 > 200000")
    assert rig.step(over, strict).finished


def test_a_client_at_the_limit_of_128_tools_still_works(rig_for, monkeypatch):
    monkeypatch.setattr(agent_module, "PARAMETERS", {f"mcp_{n}": {} for n in range(126)})
    rig = rig_for("chat")

    def limited(prompt):
        error = f"Invalid 'tools': array too long. Expected at most 128, but got {len(prompt.tools)}"
        return Reply(status=400, error=error) if len(prompt.tools) > 128 else Reply("Fine.")

    assert rig.step(*[limited] * 6).finished


def test_a_fold_does_not_move_an_unsigned_gemini_call_into_the_current_turn(rig_for):
    rig = rig_for("gemini", refusals=True)
    rig.step(Reply(calls=[PLAN]))
    rig.step(Reply("Planned."))
    for message in rig.agent.history:  # written by another model, or signatures were dropped at a resume
        for part in message["parts"]:
            part.pop("thoughtSignature", None)
    rig.agent.tell("Go on.")
    rig.work(3)
    rig.work_until_folded(2)
    assert len(rig.provider.rejections) <= 1


def test_geminis_compatible_endpoint_keeps_a_signature_when_ours_came_first(rig_for, monkeypatch):
    answer = Chat.answer

    def signed(self, prompt, reply):
        body = answer(self, prompt, reply)
        for call in (body["choices"][0]["message"].get("tool_calls") or [])[:1]:
            call["extra_content"] = {"google": {"thought_signature": "c2ln"}}
        return body

    monkeypatch.setattr(Chat, "answer", signed)
    rig = rig_for("chat", stream=False, model="gemini-3.1-pro")
    create, ask, seen = rig.agent.sdk.chat.completions.create, rig.agent.ask, []
    rig.agent.sdk.chat.completions.create = lambda **request: seen.append(create(**request)) or seen[-1]
    rig.agent.ask = lambda: (ask()[0], [seen[-1].choices[0].message.model_dump(exclude_none=True)])
    rig.step(Reply(calls=[Call("acp_status"), PLAN]))
    rig.work_until_folded()
    firsts = [m["tool_calls"][0] for m in rig.prompts[-1].body["messages"] if m.get("tool_calls")]
    assert [call["function"]["name"] for call in firsts if "extra_content" not in call] == []


def test_a_provider_that_cannot_forbid_tools_is_asked_again_without_that(rig_for):
    rig = rig_for("chat", model="glm-5")

    def stubborn(prompt):
        if prompt.body.get("tool_choice", "auto") != "auto":
            return Reply(status=400, error="tool_choice: only auto is supported")
        return Reply(calls=[Call("decompress", {"blockId": "b99"})])

    assert rig.step(*[stubborn] * 4, Reply("Very well.")).finished


def test_a_compact_request_over_the_window_is_made_to_fit(rig_for):
    rig = rig_for("responses", refusals=True)
    rig.work(30)
    rig.lines = 400
    rig.step(Reply(calls=[Call("bash", {"command": f"part {n}"}) for n in range(5)]))
    body = {
        "model": rig.agent.model,
        "instructions": rig.agent.system,
        "input": rig.agent.history,
        "tools": rig.agent.declarations("parameters", type="function"),
    }
    reply = httpx2.post(
        f"{rig.url}/v1/responses/compact",
        json=body,
        trust_env=False,
        headers={"thread-id": rig.name, "authorization": "Bearer x"},
    )
    assert reply.status_code == 200, reply.text


def test_an_overflow_caused_by_our_own_answers_is_recovered(rig_for, default_proxy):
    rig = rig_for("chat", default_proxy, refusals=True, model="local", rules={"window": 16_000})
    rig.outputs |= {f"step {n}": bulk(n, 280) for n in range(3)}
    rig.work(3)  # the third result is the last that fits
    look = Reply(calls=[Call("decompress", {"blockId": ref}) for ref in ("m00004", "m00007", "m00010")])
    assert rig.step(look, Reply("Done.")).finished
