"""Requests that a provider could refuse because of something that we added or hid."""

from itertools import pairwise

import pytest

from tests.folding.rig import PLAN
from tests.mock import Call, Reply
from tests.mock.agents import API_ERRORS, Image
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
