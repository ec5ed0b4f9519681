"""Each client's kind of request, through the real proxy to a provider that refuses what real ones refuse."""

import copy
import json
import re

import pytest

from tests.mock import Call, Reply
from tests.mock.content import without
from tests.wire import shapes
from tests.wire.samples import history, text
from tests.wire.shapes import UNKNOWN, at_path, encoded, with_fields

VERTEX = "/v1/projects/p/locations/l/publishers"
CLIENTS = {
    "claude code": ("anthropic", shapes.claude_code, encoded("gzip")),
    "pi": ("anthropic", shapes.pi, encoded("br")),
    "crush": ("anthropic", shapes.crush),
    "vertex claude": (
        "anthropic",
        at_path("/v1/messages", VERTEX + "/anthropic/models/{model}:streamRawPredict", True),
    ),
    "kimi": ("chat", shapes.kimi, encoded("deflate")),
    "azure": ("chat", at_path("/v1/chat/completions", "/openai/deployments/d/chat/completions?api-version=1", True)),
    "codex": ("responses", shapes.codex),
    "codex login": ("responses", shapes.codex, at_path("/v1/", "/backend-api/codex/"), encoded("zstd")),
    "opencode": ("responses", shapes.opencode),
    "gemini cli": ("gemini", shapes.call_ids(lambda id: {"id": f"made_up_{id}"}), shapes.replaced_signatures),
    "code assist": ("gemini", shapes.call_ids(lambda id: {}), shapes.code_assist),
    "vertex gemini": ("gemini", shapes.snake_case, shapes.json_array, at_path("/v1/", VERTEX + "/google/")),
}


def bash(command):
    return Call("bash", {"command": command})


def fold(rig):
    rig.step(Reply("Two at once.", "Hm.", [bash("step 0"), bash("other")]))
    rig.work_until_folded()
    assert needle(rig) not in rig.prompts[-1].text


def needle(rig):
    return rig.first_output().split("\n")[30]


def recall(rig, tool="search_context"):
    """A hidden round, then one of our calls beside one of the client's. Both must be replayed on the next call."""
    search = Call(tool, {"query": needle(rig).split()[-1]})
    rig.lines = 2
    assert [call.name for call in rig.step(Reply(thinking="Hm.", calls=[search])).calls] == ["bash"]
    assert [call.name for call in rig.step(Reply("Both.", "Hm.", [search, bash("last")])).calls] == ["bash"]
    rig.work(1)
    rig.lines = 60
    assert [needle(rig) in result.text for result in rig.prompts[-1].results].count(True) == 2


def marks(prompt):
    return [item.mark for item in prompt.definitions + prompt.items if item.mark]


def again(rig, path=("", ""), **fields):
    """The client's last request, changed, and not yet sent."""
    out = copy.deepcopy(rig.client.sent[-1])
    out.url, out.body = out.url.replace(*path), out.body | fields
    return out


@pytest.mark.parametrize("client", CLIENTS)
def test_each_clients_requests_are_accepted_through_a_fold_and_hidden_rounds(rig_for, client):
    rig = rig_for(*CLIENTS[client])
    fold(rig)
    recall(rig)
    rig.say("And now the tests.")
    assert rig.prompts[-1].extends(rig.prompts[-2])
    assert rig.prompts[-1].headers.get("content-encoding") == rig.client.sent[-1].headers.get("content-encoding")
    assert rig.client.sent[-1].url.endswith(rig.prompts[-1].path)


def test_odd_but_legal_json_is_folded_and_what_we_do_not_know_stays_in_place(rig_for, protocol):
    rig = rig_for(protocol, shapes.unknown_fields, shapes.pdf_in_the_task, shapes.decoys, shapes.pretty)
    fold(rig)
    recall(rig)
    prompt, sent = rig.prompts[-1], rig.client.sent[-1]
    edited = ("messages", "input", "contents", "tools")
    assert without(prompt.body, *edited) == without(sent.body, *edited)
    assert json.dumps(UNKNOWN)[1:-1] in json.dumps(history(prompt.body))
    assert [item.kind for item in prompt.items].count("document") == 1
    assert prompt.headers["x-vendor"] == "1"
    assert sent.url.endswith("x-vendor=a%2Fb")
    assert "x-vendor=a" in prompt.path


def test_half_a_surrogate_pair_is_sent_as_it_came_but_never_written_by_us(rig_for, protocol):
    def halves(out):
        out.body = json.loads(json.dumps(out.body).replace("cursor", "cursor\\ud83d"))

    rig = rig_for(protocol, halves)
    fold(rig)
    assert "cursor\ud83d" in rig.prompts[-1].results[-1].text
    assert "cursor\ufffd" in rig.use("decompress", {"blockId": "m00004"}).text


def test_a_clients_tool_keeps_its_name_and_ours_takes_another(rig_for, protocol):
    rig = rig_for(protocol, shapes.declaring("search_context"))
    fold(rig)
    recall(rig, "bili_search_context")
    assert rig.step(Reply(calls=[Call("search_context", {"command": "x"})])).calls[0].name == "search_context"


def test_claude_codes_billing_line_stays_first_and_counting_sees_the_fold_but_changes_nothing(rig_for):
    rig = rig_for("anthropic", shapes.claude_code, encoded("zstd"))
    fold(rig)
    assert [block["text"] for block in rig.prompts[-1].body["system"]] == [
        block["text"] for block in rig.client.sent[-1].body["system"]
    ]
    assert "The folder is /src." in rig.prompts[-1].text
    calls = len(rig.provider.prompts) - len(rig.summaries)
    counted = again(rig, ("/messages", "/messages/count_tokens")).send().json()
    assert counted == {"input_tokens": rig.prompts[-1].tokens}
    assert len(rig.provider.prompts) - len(rig.summaries) == calls
    rig.work(1)
    assert rig.prompts[-1].extends(rig.prompts[-2])


def test_a_thread_is_neither_begun_nor_continued(rig_for):
    rig = rig_for("anthropic", shapes.pi)
    rig.work(1)
    assert "thread" not in rig.prompts[-1].body
    reply = again(rig, thread={"type": "continue", "previous_message_id": "msg_1"}).send()
    assert (reply.status_code, reply.json()["error"]["details"]) == (400, {"error_code": "thread_unsupported_request"})
    assert len(rig.provider.prompts) == 1


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (shapes.hourly("system"), ["1h", "5m", "5m"]),
        (shapes.hourly("system", "tail"), ["1h", "1h", "1h"]),
        (shapes.marks_in_the_task, ["1h", "5m", "5m"]),
        (shapes.automatic_mark, ["5m", "5m"]),
        (lambda out: (shapes.automatic_mark(out), shapes.hourly("system", "request")(out)), ["1h", "1h"]),
    ],
    ids=["hour then minutes", "hours", "both in the task", "automatic", "automatic hour"],
)
def test_the_mark_on_the_summaries_keeps_the_order_of_lifetimes(rig_for, shape, expected):
    rig = rig_for("anthropic", shape)
    fold(rig)
    assert marks(rig.prompts[-1]) == expected


def test_qwens_marks_survive_an_edit_and_its_folds_survive_a_reminder_that_disappears(rig_for):
    rig = rig_for("chat", shapes.qwen, shapes.date_reminder)
    fold(rig)
    recall(rig)
    rig.outputs["colours"] = "\x1b[31mred\x1b[0m"
    rig.step(Reply(calls=[bash("colours")]))
    rig.client.shapes.remove(shapes.date_reminder)
    rig.work(1)
    assert rig.prompts[-1].results[-1].text == "red"
    assert rig.prompts[-1].raw.count(b'"cache_control"') == 4  # its own three, and the head's
    assert "[Summary b1" in rig.prompts[-1].text
    assert "Monday" not in rig.prompts[-1].text


def test_folds_survive_a_resume_that_writes_old_messages_anew(rig_for):
    rig = rig_for("chat", shapes.anonymous)
    fold(rig)
    rig.client.shapes.append(shapes.copilot_resumed)
    recall(rig)
    assert "[Summary b1" in rig.prompts[-1].text


def test_a_kimi_sub_agent_under_its_parents_key_sees_none_of_its_folds(rig_for):
    rig = rig_for("chat", shapes.kimi, rules={"needs_reasoning": True})
    fold(rig)
    helper = rig.agent.fork(history=[], headers={"x-msh-client-metadata": '{"agent_role":"subagent"}'})
    helper.tell("Look around.")
    search = Call("search_context", {"query": needle(rig).split()[-1]})
    rig.step(Reply(thinking="Hm.", calls=[search]), agent=helper)
    assert "[Summary b1" not in rig.prompts[-1].text
    assert rig.prompts[-1].results[-1].text.startswith("[From other conversations")
    recall(rig)


def test_a_prompt_that_is_rebuilt_each_time_with_no_tools_goes_byte_for_byte(rig_for):
    rig = rig_for("chat", shapes.anonymous, shapes.aider, tools=None)
    for number in range(3):
        rig.step(Reply(f"Edit {number}."))
        rig.agent.tell("Go on.")
    assert [prompt.raw for prompt in rig.prompts] == [out.raw for out in rig.client.sent]


def test_codexs_compaction_goes_out_folded_and_returns_one_item_that_is_never_folded(rig_for):
    rig = rig_for("responses", shapes.codex, stream=False)
    fold(rig)
    rig.work(1)
    items = rig.client.sent[-1].body["input"]
    for out in (
        again(rig, ("/responses", "/responses/compact")),
        again(rig, input=[*items, {"type": "compaction_trigger"}]),
    ):
        output = out.send().json()["output"]
        assert [item["type"] for item in output].count("compaction") == 1
        assert rig.prompts[-1].items[-1].kind == "compaction_trigger"
        assert "[Summary b1" in rig.prompts[-1].text
    rig.agent.history[1:] = output
    rig.work_until_folded(2)
    assert output[-1]["encrypted_content"].encode() in rig.prompts[-1].raw


def test_a_codex_sub_agents_task_stays_through_folds(rig_for):
    rig = rig_for("responses", shapes.codex)
    rig.work(1)
    content = [text("From your parent:", "input_text"), {"type": "encrypted_content", "encrypted_content": "sealed"}]
    rig.agent.history.append({"type": "agent_message", "author": "/root", "recipient": "/root/a", "content": content})
    rig.work_until_folded(2)
    assert [item["content"] for item in rig.prompts[-1].body["input"] if "author" in item] == [content]


def test_a_server_call_is_never_parted_from_its_result_nor_a_loaded_tool_from_its_reference(rig_for):
    rig = rig_for("anthropic", shapes.deferred_tools, rules={"signatures": False})
    rig.work(1)
    reference = [{"type": "tool_reference", "tool_name": "deploy"}, text("Loaded. " * 99)]
    rig.agent.history[-1]["content"][0]["content"] = reference
    rig.work(2)
    call = {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"query": "x"}}
    result = {"type": "web_search_tool_result", "tool_use_id": "srv_1", "content": []}
    rig.agent.history[-4]["content"].insert(1, call)
    rig.agent.history[-2]["content"].insert(0, result)
    rig.work_until_folded(2)
    blocks = [block for message in rig.prompts[-1].body["messages"] for block in message["content"]]
    assert call in blocks
    assert result in blocks
    assert reference in [block.get("content") for block in blocks]


def test_a_paused_turn_goes_back_as_it_is(rig_for):
    rig = rig_for("anthropic", shapes.deferred_tools, model="claude-sonnet-4-5")
    fold(rig)
    call = {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"query": "x"}}
    rig.agent.history.append({"role": "assistant", "content": [text("Searching."), call]})
    rig.work(1)
    assert rig.prompts[-1].body["messages"][-1] == rig.client.sent[-1].body["messages"][-1]
    assert "[Summary b1" in rig.prompts[-1].text


def test_a_compaction_block_leads_every_later_request_unchanged(rig_for):
    rig = rig_for("anthropic", rules={"signatures": False})
    rig.work(2)
    block = {"type": "compaction", "content": "What was done.", "signature": "sealed"}
    rig.agent.history[-2]["content"].insert(0, block)
    rig.work(1)
    rig.work_until_folded(2)
    assert rig.prompts[-1].body["messages"][0]["content"][0] == block


FORCED = {
    "anthropic": {"tool_choice": {"type": "tool", "name": "bash"}},
    "chat": {"tool_choice": {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": []}}},
    "responses": {"tool_choice": "required"},
    "gemini": {"toolConfig": {"functionCallingConfig": {"mode": "VALIDATED", "allowedFunctionNames": ["bash"]}}},
}


def test_a_forced_choice_of_tool_is_kept_and_does_not_bind_the_summary(rig_for, protocol):
    rig = rig_for(protocol, with_fields(**FORCED[protocol]))
    rig.lines = 200
    rig.work(10)
    assert all(prompt.body.items() >= FORCED[protocol].items() for prompt in rig.prompts)
    assert "[Summary b1" in rig.prompts[-1].text
    assert not any(re.search(rb'"type":"tool"|allowed_tools|allowedFunctionNames', each.raw) for each in rig.summaries)


@pytest.mark.parametrize(
    ("protocol", "shape"),
    [
        ("chat", with_fields(n=2)),
        ("gemini", with_fields(generation_config={"candidate_count": 2})),
        ("responses", with_fields(previous_response_id="resp_0")),
        ("responses", with_fields(input="Only a string.")),
        ("anthropic", lambda out: out.headers.update({"authorization": "AWS4-HMAC-SHA256 Signature=1"})),
        ("chat", lambda out: out.headers.update({"content-digest": "sha-256=:1:"})),
        *((name, shapes.declaring("compress", "decompress", "acp_status")) for name in FORCED),
    ],
    ids=["n", "candidates", "previous response", "string", "signed", "digest", *(f"managed {name}" for name in FORCED)],
)
def test_what_cannot_be_folded_goes_byte_for_byte(rig_for, protocol, shape):
    rig = rig_for(protocol, shape, shapes.pretty)
    rig.work(2)
    assert [prompt.raw for prompt in rig.prompts] == [out.raw for out in rig.client.sent]


def test_after_a_hidden_round_a_previous_response_is_the_last_round(rig_for):
    rig = rig_for("responses")
    rig.use("acp_status", {})
    again(rig, previous_response_id="resp_1").send()
    assert rig.prompts[-1].body["previous_response_id"] == "resp_2"


def test_a_call_of_ours_beside_the_clients_is_answered_after_a_previous_response(rig_for):
    rig = rig_for("responses")
    rig.step(Reply(calls=[Call("acp_status"), bash("step 0")]))
    rig.provider.model = lambda prompt: Reply("Fine.")
    again(rig, previous_response_id="resp_1", input=rig.agent.history[-1:]).send()
    sent = (rig.provider.rejections or rig.provider.prompts).pop().raw
    ours, theirs = json.loads(sent)["input"]
    assert ours["output"].startswith("Budget")
    assert theirs == rig.agent.history[-1]


def test_the_first_gemini_call_that_the_client_sees_is_signed_though_ours_came_before_it(rig_for):
    rig = rig_for("gemini")
    rig.step(Reply(calls=[Call("acp_status"), bash("step 0")]))
    assert "thoughtSignature" in rig.agent.history[1]["parts"][0]
