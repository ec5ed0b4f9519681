"""Our tools, and the one reply that the client gets."""

import json
import threading
from dataclasses import replace

import pytest

from tests.folding.rig import OUR_TOOLS, SMALL, bulk
from tests.mock import Call, Reply
from tests.mock.agents import API_ERRORS, status_of
from tests.proxy import Proxy, wait_for

SEARCH = Call("search_context", {"query": "anything"})
LOOK = Reply("Let me look.", "Where was it?", [SEARCH])


def test_the_sdk_assembles_several_rounds_into_one_reply(rig_for, protocol, stream):
    rig = rig_for(protocol, stream=stream)
    calls = [Call("bash", {"command": "a"}), Call("bash", {"command": "b"})]
    turn = rig.step(LOOK, Reply(calls=[Call("acp_status")]), Reply("Found it 好 🎉.", "Now I know.", calls))
    assert turn.finished
    assert turn.text.replace("\n", "") == "Let me look.Found it 好 🎉."
    assert turn.calls == calls
    assert turn.usage.input == rig.prompts[-1].tokens
    rig.work(2)
    assert not rig.folds()
    assert [call.name for call in rig.prompts[-1].calls][:4] == ["search_context", "acp_status", "bash", "bash"]


@pytest.mark.parametrize("place", [0, 1, 2])
def test_our_call_beside_the_clients_gets_its_answer_with_theirs(rig_for, protocol, stream, place):
    rig = rig_for(protocol, stream=stream)
    rig.work(1)
    theirs = [Call("bash", {"command": "a"}), Call("bash", {"command": "b"})]
    ours = Call("decompress", {"blockId": "m00004"})
    assert rig.step(Reply("Both.", "Hm.", [*theirs[:place], ours, *theirs[place:]])).calls == theirs
    rig.work(3)
    results = sorted(item.text for item in rig.prompts[2].news if item.kind == "result")
    assert results == sorted([rig.first_output(), *map(rig.output, theirs)])
    assert not rig.folds()


def test_each_delta_reaches_the_client_before_the_next_is_sent_in_every_round(rig_for, protocol):
    gates = [threading.Event(), threading.Event()]

    def seen(delta):
        gates["Second" in delta].set()

    rig = rig_for(protocol, on_text=seen)
    first = Reply("First and more and more", calls=[SEARCH], gate=gates[0])
    assert rig.step(first, Reply("Second and more and more", gate=gates[1])).finished


@pytest.mark.parametrize("framing", [{"chunk_size": 1}, {"chunk_size": 7, "crlf": True}, {"gzip": True}], ids=str)
def test_framing_makes_no_difference(rig, framing):
    write = Call("write", {"path": "文.txt", "content": "汉字 🎉 <acp>m00001</acp>"})
    turn = rig.step(replace(LOOK, **framing), Reply("好 [Folded m00001: x]", calls=[write], **framing))
    assert turn.calls == [write]
    assert turn.text.endswith("好 [Folded m00001: x]")


def test_silence_in_a_hidden_round_is_filled_with_what_the_sdk_ignores(rig_for, protocol):
    with Proxy(SMALL | {"network": {"streamKeepAliveMs": 20}}) as proxy:
        rig = rig_for(protocol, proxy)
        assert rig.step(LOOK, Reply("Done.", delay=0.3)).text.endswith("Done.")


@pytest.mark.parametrize(
    ("needle", "query"),
    [
        ("raise QuotaExceededError(tenant_limit_42)", "tenant_limit_42"),
        ("raise QuotaExceededError(tenant_limit_42)", "ExceededError"),
        ("see src/billing/invoice-totals.ts:88", "billing/invoice-totals.ts"),
        ("错误：数据库连接池已经耗尽，请重试", "连接池"),
        ('the "quoted" OR NEAR(x) * column:thing', '"quoted" OR NEAR(x) * column:thing'),
    ],
)
def test_search_finds_a_line_that_only_a_folded_result_holds(rig_for, needle, query):
    rig = rig_for("anthropic")
    rig.outputs["step 0"] = f"{bulk(1, 30)}\n{needle}\n{bulk(2, 30)}"
    rig.work_until_folded()
    assert needle not in rig.prompts[-1].text
    found = rig.use("search_context", {"query": query}).text
    assert found.startswith("m00004 result bash step 0")
    assert f"\n  31: {needle}" in found


def test_summaries_are_searchable_too(rig):
    rig.work_until_folded()
    assert "b1 summary" in rig.use("search_context", {"query": "went well"}).text


def test_a_block_is_restored_in_pages_that_join_up(rig):
    rig.work_until_folded()
    first = rig.use("decompress", {"blockId": "b1"}).text
    assert rig.first_output() in first
    assert first.endswith('call again with "page": 2]')
    assert rig.use("decompress", {"blockId": "b1"}).text == first
    assert rig.use("decompress", {"blockId": "b1", "page": 2}).text != first
    assert first in rig.prompts[-1].text


def test_a_pattern_restores_matching_lines_with_their_neighbours(rig):
    rig.outputs["step 0"] = f"{bulk(1, 30)}\ndef wanted(x[0]):\n{bulk(2, 30)}"
    rig.work(1)
    for pattern in ("WANTED(x[0])", "def .*wanted|nothing"):
        lines = rig.use("decompress", {"blockId": "m00004", "pattern": pattern}).text.split("\n")
        assert (len(lines), lines[2]) == (5, "31: def wanted(x[0]):")


@pytest.mark.parametrize(
    ("tool", "arguments", "defect"),
    [
        ("decompress", {"blockId": "m09999"}, "has no m09999"),
        ("decompress", {"blockId": "b7"}, "no summary b7"),
        ("decompress", {"blockId": "../../etc/passwd", "toFile": "/tmp/x"}, "is not a ref"),
        ("decompress", {"blockId": "m00004", "page": "two"}, "`page` must be a whole number"),
        ("search_context", {}, "`query`"),
        ("compress", {"content": [{"startId": "m00009", "endId": "m00002", "summary": "x"}]}, "comes after"),
        ("compress", {"content": [{"startId": "m00003", "endId": "m00009", "summary": "x"}]}, "must begin at m00002"),
        ("compress", {"content": [{"startId": "m00002", "endId": "m00900", "summary": "x"}]}, "ranges\nm00002–m00019"),
        ("compress", {"content": [{"startId": "m00002", "endId": "m00003", "summary": "x"}]}, "smaller"),
    ],
)
def test_a_bad_call_changes_nothing_and_is_told_why(rig_for, tool, arguments, defect):
    rig = rig_for("anthropic")
    rig.work(6)
    answer = rig.use(tool, arguments)
    assert answer.failed
    assert defect in answer.text
    rig.work(2)
    assert not rig.folds()


ENTRY = {"startId": "m00002", "endId": "m00031", "summary": "All about\nthe cursor."}


@pytest.mark.parametrize(
    "arguments",
    [
        {"content": [ENTRY]},
        ENTRY,
        {"content": json.dumps([ENTRY])},
        f"```json\n{json.dumps({'content': [ENTRY]})}\n```",
        str({"content": [ENTRY]}),
        json.dumps({"content": [ENTRY]}).replace("\\n", "\n"),
        json.dumps({"content": [ENTRY]})[:-1],
    ],
    ids=["clean", "bare", "list as text", "fenced", "single quotes", "raw newline", "missing brace"],
)
def test_the_model_may_fold_by_itself_and_its_slips_are_repaired(rig_for, arguments):
    rig = rig_for("chat")
    rig.work(12)
    assert "Stored" in rig.use("compress", arguments).text
    rig.work(1)
    assert "[Summary b1 of m00002–m00031]\nAll about\nthe cursor." in rig.prompts[-1].text
    assert rig.first_output() not in rig.prompts[-1].text


@pytest.mark.parametrize("stop", [None, "max_tokens"])
def test_a_call_cut_off_by_the_output_limit_is_not_run(rig, stop):
    """The summary looks whole, but a second entry for it was lost. With no cut, the same reply is stored."""
    rig.work(12)
    rig.step(Reply("Let me.", calls=[Call("compress", {"content": [ENTRY]}), SEARCH], stop=stop), Reply("So."))
    answer = next(item for item in rig.prompts[-1].news if item.kind == "result")
    assert ("cut off by the output limit" in answer.text) is bool(stop)
    rig.agent.tell("Next.")
    rig.work(2)
    assert ("[Summary b1" in rig.prompts[-1].text) is not bool(stop)


def test_status_shows_the_ledgers_and_the_ranges(rig):
    rig.work(8)
    status = rig.use("acp_status", {}).text
    assert all(word in status for word in ("static", "dynamic", "working", "reserve", "margin", "m00002–m00025"))


def test_a_model_that_repeats_a_failed_call_is_stopped_and_the_client_gets_a_turn(rig):
    def stubborn(prompt):
        forbidden = "none" in json.dumps([prompt.body.get("tool_choice"), prompt.body.get("toolConfig")]).lower()
        return Reply("Very well.") if forbidden else Reply(calls=[Call("decompress", {"blockId": "b99"})])

    assert rig.step(*[stubborn] * 20).text == "Very well."
    assert len(rig.prompts) == 4


def test_hidden_rounds_are_capped_and_never_end_in_an_empty_success(rig_for, protocol, stream):
    rig = rig_for(protocol, stream=stream)
    with pytest.raises(API_ERRORS, match="kept calling"):
        rig.step(*[Reply(calls=[Call("search_context", {"query": f"word{n}"})]) for n in range(50)])
    assert len(rig.prompts) <= 12
    assert rig.step().finished


def test_an_upstream_error_keeps_its_status_body_and_retry_header(rig_for, protocol, stream):
    rig = rig_for(protocol, stream=stream)
    with pytest.raises(API_ERRORS, match="Slow down") as raised:
        rig.step(Reply(status=429, error="Slow down.", headers={"retry-after": "7"}))
    assert (status_of(raised.value), raised.value.response.headers["retry-after"]) == (429, "7")
    rig.step()
    assert rig.prompts[0].raw == rig.prompts[1].raw


@pytest.mark.parametrize("rounds", [[], [LOOK]], ids=["first round", "hidden round"])
@pytest.mark.parametrize(
    "fault", [{"status": 529}, {"error_after": 3}, {"cut_after": 3}, {"reset_after": 3}, {"cut_after": 0}], ids=str
)
def test_a_failure_never_looks_like_a_finished_reply_and_the_retry_works(rig, rounds, fault):
    rig.work(1)
    with pytest.raises(API_ERRORS):
        rig.step(*rounds, Reply("Half of an answer, and more.", "Hm.", [Call("bash", {"command": "x"})], **fault))
    rig.work(3)
    assert not any(call.name in OUR_TOOLS for call in rig.prompts[-1].calls)


def test_hanging_up_in_a_hidden_round_closes_the_upstream_request(rig_for, protocol):
    def leave(delta):
        if "Second" in delta:
            raise KeyboardInterrupt

    rig = rig_for(protocol, on_text=leave)
    with pytest.raises(KeyboardInterrupt):
        rig.step(LOOK, Reply("Second and more and more", gate=threading.Event()))
    wait_for(rig.provider.hung_up.is_set)
    assert rig.step().finished
