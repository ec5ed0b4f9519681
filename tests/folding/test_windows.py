"""Finding the window, and getting back under it."""

import json

import pytest

from tests.folding.rig import WINDOW, bili, bulk
from tests.mock import Call, Reply
from tests.mock.agents import API_ERRORS, Image
from tests.mock.overflow import WORDINGS
from tests.proxy import Proxy, wait_for


def window_of(rig):
    def listed():
        sessions = rig.proxy.get("stats")["sessions"]
        return max(sessions, key=lambda session: session["lastSeen"]) if sessions else None

    rig.use("acp_status", {})  # a hidden round is stored before its reply ends
    return wait_for(listed)["contextWindow"]


@pytest.mark.parametrize("wording", WORDINGS)
def test_every_providers_overflow_is_understood_and_not_run_into_again(rig_for, default_proxy, wording):
    rig = rig_for("chat", default_proxy, refusals=True, rules={"window": 20_000, "overflow": wording})
    rig.work(60)
    assert 1 <= len(rig.provider.rejections) <= 2


def test_an_overflow_is_retried_on_every_protocol(rig_for, protocol, default_proxy, stream):
    rules = {"window": 20_000, "late_overflow": stream}
    rig = rig_for(protocol, default_proxy, refusals=True, rules=rules, stream=stream)
    rig.work(40)
    assert len(rig.provider.rejections) == 1


def test_a_learned_window_outlives_the_proxy_but_binds_no_other_model(rig_for):
    with Proxy() as proxy:
        rig = rig_for("anthropic", proxy, refusals=True, rules={"window": 20_000})
        rig.work(20)
        proxy.restart()
        assert window_of(rig) == 20_000
        rig.agent.model = "claude-haiku-4-5"
        assert window_of(rig) == 200_000


def test_throttling_that_mentions_tokens_teaches_nothing(rig_for, default_proxy):
    rig = rig_for("anthropic", default_proxy, model="claude-haiku-4-5")
    with pytest.raises(API_ERRORS):
        rig.step(Reply(status=429, error="prompt is too long: 5000 tokens > 4000 maximum per minute"))
    assert window_of(rig) == 200_000


@pytest.mark.parametrize(
    ("pages", "window"),
    [
        ({"/v1/models": {"data": [{"id": "local", "max_model_len": 9000}]}}, 9000),
        ({"/props": {"default_generation_settings": {"n_ctx": 8192}, "total_slots": 4}}, 8192),
        ({"/api/ps": {"models": [{"name": "local:latest", "context_length": 4096}]}}, 4096),
        ({"/v1/models": ["nonsense"]}, 128_000),
    ],
    ids=["vllm", "llama.cpp", "ollama", "unknown"],
)
def test_a_local_server_is_asked_for_its_window(rig_for, default_proxy, pages, window):
    rig = rig_for("chat", default_proxy, model="local")
    rig.provider.pages = pages
    assert window_of(rig) == window


def test_a_long_context_header_widens_the_window_and_status_names_the_source(rig_for, default_proxy):
    rig = rig_for("anthropic", default_proxy, model="claude-sonnet-4-5")
    assert window_of(rig) == 200_000
    assert "price table" in bili(default_proxy, "status", "--json")
    rig.agent.headers = {"anthropic-beta": "context-1m-2025-08-07"}
    assert window_of(rig) == 1_000_000


def test_many_large_results_in_one_turn_are_cut_to_restorable_excerpts(rig):
    rig.lines = 400
    rig.step(Reply(calls=[Call("bash", {"command": f"part {number}"}) for number in range(12)]))
    assert (
        rig.use("decompress", {"blockId": "m00003", "lines": "200"}).text
        == (rig.output(rig.agent.calls[0]).split("\n")[199])
    )


def test_a_pasted_message_larger_than_the_window_can_be_paged(rig):
    rig.say(bulk("paste", 4000))
    assert bulk("paste", 4000).split("\n")[2000] in rig.use("decompress", {"blockId": "m3", "lines": "2001"}).text


def test_what_cannot_fit_gets_the_providers_own_error(rig_for, protocol):
    rig = rig_for(protocol, refusals=True, system=bulk("system", WINDOW // 15))
    with pytest.raises(API_ERRORS, match=r"(?i)too long|exceed"):
        rig.step()
    assert len(rig.provider.rejections) <= 5


def test_when_the_body_is_too_many_bytes_the_old_images_go_in_one_batch(rig):
    rig.outputs = {f"step {number}": Image(100 + number, 100) for number in range(4)}
    rig.work(4)
    rig.step(Reply(status=413, error="Request exceeds the maximum size"))
    assert [sum(item.kind == "image" for item in prompt.items) for prompt in rig.prompts[-2:]] == [4, 1]
    assert "image/png" in rig.prompts[-1].text


def test_an_output_limit_starved_by_folded_history_is_restored(rig_for):
    rig = rig_for("chat")
    create, limit = rig.agent.sdk.chat.completions.create, 4000
    rig.agent.sdk.chat.completions.create = lambda **request: create(**request, max_completion_tokens=limit)
    rig.work(60)
    limit = 1
    rig.step()
    assert json.loads(rig.prompts[-1].raw)["max_completion_tokens"] == 4000
