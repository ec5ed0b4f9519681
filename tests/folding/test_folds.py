"""What a fold keeps, what it removes and when it happens."""

import json
import threading
import time
from dataclasses import replace

import pytest

from tests.folding.rig import OUR_TOOLS, WINDOW, bulk
from tests.mock import SUMMARY, Call, Reply, deaf, summarise
from tests.mock.agents import Image
from tests.proxy import Proxy, wait_for


def test_a_conversation_five_times_the_window_is_folded_rarely_and_only_grows_between(rig_for, protocol, stream):
    rig = rig_for(protocol, stream=stream)
    rig.lines = 90
    rig.work(135)
    assert sum(len(item.text) for prompt in rig.prompts for item in prompt.news) / 2.8 > 5 * WINDOW
    assert 3 <= len(rig.folds()) <= len(rig.prompts) / 6
    assert all(prompt.tools[-4:] == OUR_TOOLS for prompt in rig.prompts)
    assert SUMMARY in rig.prompts[-1].text
    assert rig.agent.usage.input == rig.prompts[-1].usage.input
    assert not any("Compressible" in prompt.text for prompt in rig.prompts)
    assert not any(mark in json.dumps(rig.agent.history) for mark in ("m000", "Folded", SUMMARY, *OUR_TOOLS))


def test_a_short_conversation_is_left_alone(rig_for, protocol, default_proxy):
    rig = rig_for(protocol, default_proxy)
    rig.lines = 90
    rig.work(22)
    assert 30_000 < rig.prompts[-1].tokens < 40_000
    assert (rig.folds(), rig.summaries) == ([], [])


def test_the_summary_is_asked_for_on_a_copy_of_a_cached_request(rig):
    rig.work_until_folded()
    fork = rig.summaries[0]
    assert any(fork.extends(prompt) and fork.usage.cached >= 0.9 * prompt.tokens for prompt in rig.prompts[5:])
    assert all(words in fork.items[-1].text for words in ("failed", "line ranges", "open work", "decisions"))


def test_a_fold_leaves_earlier_summaries_in_the_cache(rig_for):
    rig = rig_for("anthropic", system=bulk("system", 100))
    rig.work_until_folded(2)
    first, second = rig.folds()[:2]
    place = next(number for number, item in enumerate(first.items) if "[Summary b1" in item.text)
    assert second.items[: place + 1] == first.items[: place + 1]
    assert second.usage.cached >= sum(item.tokens for item in first.definitions + first.items[: place + 1])


def test_the_task_the_users_words_the_plan_and_the_newest_turns_stay(rig):
    rig.step(Reply(calls=[Call("todowrite", {"todos": [{"step": "an old plan"}]})]))
    rig.step(Reply(calls=[Call("todowrite", {"todos": [{"step": "the newest plan " + bulk(1, 20)}]})]))
    rig.say("Never touch the 配置 folder.\n<system-reminder>The weather is fine.</system-reminder>")
    rig.work_until_folded(4)
    folded = rig.prompts[-1]
    assert f"Work on task {rig.name}." in folded.text
    assert "Never touch the 配置 folder." in folded.text
    assert "The weather is fine" not in folded.text
    assert [json.loads(call.text) for call in folded.calls if call.name == "todowrite"] == [
        {"todos": [{"step": "the newest plan " + bulk(1, 20)}]}
    ]
    assert [item.text for item in folded.results[-5:]] == [rig.output(call) for call in rig.agent.calls[-6:-1]]


def test_code_that_is_being_edited_stays_and_code_that_was_replaced_goes(rig):
    draft, final = "def first_draft():\n" + bulk("draft", 8), "def final_form():\n" + bulk("final", 8)
    rig.step(Reply(calls=[Call("write", {"path": "src/app.py", "content": draft})]))
    rig.step(Reply(calls=[Call("edit", {"path": "src/app.py", "old": draft, "new": final})]))
    rig.work_until_folded()
    assert final in rig.prompts[-1].text
    assert draft not in rig.prompts[-1].text
    assert "src/app.py (written m0" in rig.prompts[-1].text


def test_protected_tools_and_skills_are_never_folded(rig_for):
    with Proxy({"compress": {"modelContextLimit": WINDOW, "protectedTools": ["REA*"]}}) as proxy:
        rig = rig_for("chat", proxy)
        rig.step(Reply(calls=[Call("read", {"path": "rules.md"})]))
        rig.step(Reply(calls=[Call("skill", {"name": "review", "command": "the skill"})]))
        rig.work_until_folded(5)
        assert all(rig.output(call) in rig.prompts[-1].text for call in rig.agent.calls[:2])


@pytest.mark.parametrize(
    "answer",
    [
        deaf,
        lambda _: Reply(calls=[Call("bash", {"command": "rm -rf ."})]),
        lambda _: Reply(status=500),
        lambda prompt: replace(summarise(prompt), stop="max_tokens"),
        lambda prompt: replace(summarise(prompt), cut_after=-4),
        lambda prompt: replace(summarise(prompt), reset_after=1),
        lambda prompt: Reply(
            calls=[
                Call("compress", {"content": [{"startId": a, "endId": b, "summary": " "} for a, b in prompt.ranges]})
            ]
        ),
    ],
    ids=["prose", "a client's tool", "an error", "cut off", "cut stream", "reset", "blank"],
)
def test_with_no_usable_summary_the_conversation_still_fits_and_we_back_off(rig, answer):
    rig.summary = answer
    rig.lines = 100
    rig.work(40)
    assert "[Summary" not in rig.prompts[-1].text
    assert "[Folded m0" in rig.prompts[-1].text
    assert 1 <= len(rig.summaries) <= 5
    assert not any("rm -rf" in call.text for call in rig.agent.calls)


def test_a_model_that_never_summarises_gets_through_ten_windows(rig_for):
    rig = rig_for("anthropic")
    rig.summary = deaf
    rig.lines = 120
    rig.work(200)
    assert max(prompt.tokens for prompt in rig.prompts) < 0.8 * WINDOW
    assert rig.use("decompress", {"blockId": "m00004"}).text == rig.first_output()


def test_a_stub_says_what_it_stands_for(rig):
    rig.summary = deaf
    rig.outputs["pytest -x"] = f"collected 9 items\n{bulk(1)}\nValueError: no such cursor\n{bulk(2)}\n1 failed in 2s"
    rig.step(Reply(calls=[Call("bash", {"command": "pytest -x"})]))
    while not rig.folds():
        rig.step()
    stub = rig.prompts[-1].results[0].text
    assert all(part in stub for part in ("m00003", "pytest -x", "123 lines", "collected 9", "ValueError", "in 2s"))
    assert len(stub) < 400


def test_the_user_never_waits_for_a_slow_summary(rig):
    gate = threading.Event()
    rig.summary = lambda prompt: replace(summarise(prompt), gate=gate, gate_after=0)
    rig.work(40)
    assert len(rig.summaries) == 1
    gate.set()
    rig.work_until_folded()
    assert "[Summary b1" in rig.prompts[-1].text


def test_over_a_hundred_folds_the_context_stays_level_and_the_first_original_is_there(rig_for):
    with Proxy({"compress": {"modelContextLimit": 12_000, "preserveRecentMessages": 2}}) as proxy:
        rig = rig_for("anthropic", proxy, rules={"window": 12_000})
        rig.lines = 50
        for number in range(24):
            rig.work(25)
            rig.say(f"Message {number}: {bulk(number, 2)}")
        assert len(rig.folds()) > 100
        middle, end = (max(prompt.tokens for prompt in rig.prompts[start : start + 150]) for start in (200, 490))
        assert end < 1.1 * middle
        assert any(first.startswith("b") for prompt in rig.summaries for first, _ in prompt.ranges)
        assert rig.use("decompress", {"blockId": "m00004"}).text == rig.first_output()
        assert "m00002" in rig.use("decompress", {"blockId": "b1"}).text


def test_a_fixed_growth_step_replaces_the_priced_gate(rig_for):
    with Proxy({"compress": {"nudgeGrowthTokens": 8000}}) as proxy:
        rig = rig_for("chat", proxy)
        rig.work_until_folded()
        assert max(prompt.tokens for prompt in rig.prompts) < 22_000


def test_a_chosen_budget_is_a_ceiling_even_while_the_summary_is_late(rig_for, protocol):
    with Proxy(flags=["--budget", "20k"]) as proxy:
        rig = rig_for(protocol, proxy)
        rig.summary = lambda prompt: replace(summarise(prompt), delay=0.3)
        rig.work(70)
        assert max(prompt.tokens for prompt in rig.prompts) <= 20_000 * 1.02


def test_after_throttling_no_summary_competes_with_the_user(rig):
    rig.summary = lambda _: Reply(status=429, error="Too many tokens per minute.")
    rig.work(60)
    assert len(rig.summaries) == 1


def test_on_a_single_slot_server_a_summary_gives_way(rig_for, default_proxy):
    rig = rig_for("chat", default_proxy, model="local-model")
    rig.provider.pages["/props"] = {"default_generation_settings": {"n_ctx": WINDOW}, "total_slots": 1}
    rig.summary = lambda prompt: replace(summarise(prompt), delay=30)
    while not rig.summaries:
        rig.step()
        time.sleep(0.02)
    rig.step()
    wait_for(lambda: rig.summaries[0].hung_up)


def test_thinking_goes_at_a_fold_only_where_the_model_binds_it(rig_for):
    bound, older = rig_for("anthropic"), rig_for("anthropic", model="claude-sonnet-4-5")
    for rig in (bound, older):
        rig.work_until_folded()
        rig.work(3)
    assert sum(item.kind == "thinking" for item in bound.prompts[-1].items) == 3
    assert sum(item.kind == "thinking" for item in older.prompts[-1].items) >= 8


def test_a_refused_signature_is_removed_once_and_stays_out(rig_for):
    rig = rig_for("anthropic", refusals=True)
    rig.work(3)
    rig.agent.system = "Another day, another system prompt."
    rig.work(4)
    assert len(rig.provider.rejections) == 1
    assert sum(item.kind == "thinking" for item in rig.prompts[-1].items) == 3


def test_colours_and_repeats_are_dropped_on_arrival_but_a_file_is_never_altered(rig):
    rig.outputs = {"make": "\x1b[31mfailed\x1b[0m", "a.txt": "\x1b[31mred\x1b[0m", "one": bulk(1), "two": bulk(1)}
    calls = [Call("bash", {"command": "make"}), Call("read", {"path": "a.txt"}), Call("bash", {"command": "one"})]
    rig.step(Reply(calls=calls))
    rig.step(Reply(calls=[Call("bash", {"command": "two"})]))
    rig.step()
    made, read, one, two = (item.text for item in rig.prompts[-1].results)
    assert (made, read, one) == ("failed", "\x1b[31mred\x1b[0m", bulk(1))
    assert "same output as the earlier call `bash one`" in two
    assert not rig.folds()


def test_a_repeat_comes_back_when_its_twin_is_folded(rig):
    rig.outputs = {f"step {number}": bulk("same") for number in range(0, 200, 4)}
    rig.work_until_folded(2)
    assert bulk("same") in [item.text for item in rig.prompts[-1].results]


def test_a_result_too_large_for_the_budget_arrives_in_part_and_can_be_paged(rig):
    whole = rig.outputs["build"] = f"{bulk(1, 2000)}\nerror: linker failed on libfoo\n{bulk(2, 2000)}"
    rig.step(Reply(calls=[Call("bash", {"command": "build"})]))
    assert rig.use("decompress", {"blockId": "m00003", "lines": "2001-2002"}).text == "\n".join(
        whole.split("\n")[2000:2002]
    )
    shown = rig.prompts[-1].results[0].text
    assert shown.startswith(whole[:200])
    assert shown.endswith(whole[-200:])
    assert "Line 2001: error: linker failed on libfoo" in shown
    assert '"blockId": "m00003"' in shown


def test_an_image_counts_by_its_pixels_and_comes_back_as_an_image(rig):
    rig.outputs["shot"] = Image(1600, 1200)
    rig.step(Reply(calls=[Call("bash", {"command": "shot"})]))
    rig.work(3)
    assert not rig.folds()
    [original] = [item for item in rig.prompts[-1].items if item.kind == "image"]
    rig.work_until_folded()
    assert not any(item.kind == "image" for item in rig.prompts[-1].items)
    rig.use("decompress", {"blockId": "m00004" if rig.protocol == "chat" else "m00003"})
    assert [item.opaque for item in rig.prompts[-1].items if item.kind == "image"] == [original.opaque]
    rig.work(2)


@pytest.mark.parametrize(
    "rules",
    [
        {"needs_reasoning": True, "usage": "choice", "unique_ids": False},
        {"alternation": True, "reasoning_field": "reasoning", "usage": "absent"},
        {"usage": "always"},
    ],
    ids=["kimi and deepseek", "local templates", "openrouter"],
)
def test_chat_dialects_accept_folds_and_hidden_rounds(rig_for, rules, stream):
    rig = rig_for("chat", rules=rules, stream=stream)
    rig.work_until_folded(2)
    rig.say("Go on.")
    assert rig.use("decompress", {"blockId": "m00004"}).text == rig.first_output()
    rig.work(3)
    assert rig.prompts[-1].extends(rig.prompts[-5])
