"""Providers' rules for what bili itself writes into a request, through the real proxy to a mock that enforces them."""

import copy
import json
import threading

import httpx2
import pytest

from tests.mock import Call, Reply, deaf, in_turn, summarise
from tests.mock.responses import encrypt
from tests.wire import shapes
from tests.wire.samples import text
from tests.wire.shapes import with_fields
from tests.wire.test_shapes import again, bash, fold, needle

SEARCH = Call("search_context", {"query": "anything"})
LOOK = Reply(thinking="Where was it?", calls=[SEARCH])
SCHEMA = {"type": "object", "properties": {"move": {"type": "string"}}}
BINDING = {
    "anthropic": {"output_config": {"effort": "low", "format": {"schema": SCHEMA}}, "stop_sequences": ["halt"]},
    "chat": {"response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}, "stop": ["halt"]},
    "responses": {"text": {"verbosity": "low", "format": {"type": "json_schema", "schema": SCHEMA}}},
    "gemini": {"generationConfig": {"seed": "low", "response_schema": SCHEMA, "stopSequences": ["halt"]}},
}


def before(rig, summary):
    """The request that a summary call repeats."""
    return max((each for each in rig.prompts if len(each.items) <= len(summary.items)), key=lambda each: each.tokens)


def test_what_binds_the_clients_answer_is_left_out_of_the_summary_call_and_nothing_else(rig_for, protocol):
    rig = rig_for(protocol, with_fields(**BINDING[protocol]))
    fold(rig)
    assert all(prompt.body.items() >= BINDING[protocol].items() for prompt in rig.prompts)
    settings = json.dumps([rig.summaries[0].body.get(key) for key in BINDING[protocol]])
    assert "move" not in settings
    assert "halt" not in settings
    assert protocol == "chat" or '"low"' in settings


def test_a_small_output_limit_does_not_cut_the_summary_off(rig_for):
    rig = rig_for("chat", with_fields(max_tokens=200))
    fold(rig)
    assert (rig.prompts[0].body["max_tokens"], rig.summaries[0].body["max_tokens"]) == (200, 4096)


@pytest.mark.parametrize(
    ("protocol", "model", "rules"),
    [
        ("chat", "glm-4.7", {"drops_reasoning": True}),
        ("chat", "devstral", {"user_after_result": False}),
        ("anthropic", "claude-haiku-4-5", {}),
        ("anthropic", "minimax-m2", {"drops_reasoning": True}),
        ("responses", "qwen3.5", {"drops_reasoning": True}),
    ],
)
def test_the_summary_instruction_and_notices_keep_the_turns_reasoning_and_its_cache(rig_for, protocol, model, rules):
    rig = rig_for(protocol, model=model, rules=rules)
    fold(rig)
    asked = rig.summaries[0]
    assert [item.kind for item in asked.news] == ["result"]
    assert asked.usage.input == asked.tokens
    assert asked.usage.cached >= asked.tokens - 2 * asked.news[0].tokens

    rig.lines = 2
    for _ in range(5):
        rig.step(Reply(thinking="Again.", calls=[bash("the same")]))
    noticed = [prompt for prompt in rig.prompts if "context manager" in prompt.news[-1].text]
    assert noticed
    assert {prompt.news[-1].kind for prompt in noticed} == {"result"}


def test_a_model_that_keeps_its_thinking_gets_the_instruction_as_a_message(rig_for):
    rig = rig_for("anthropic")
    fold(rig)
    assert rig.summaries[0].extends(before(rig, rig.summaries[0]))
    assert rig.summaries[0].news[-1].kind == "text"


def test_an_older_claude_that_has_not_thought_gets_the_instruction_as_a_message_after_the_cached_result(rig_for):
    rig = rig_for("anthropic", model="claude-haiku-4-5")
    for number in range(40):
        rig.step(Reply(calls=[bash(f"step {number}")]))
    asked = rig.summaries[0]
    assert asked.news[-1].kind == "text"
    assert asked.usage.cached == before(rig, asked).tokens


def test_an_instruction_that_was_ignored_in_a_result_is_next_sent_as_a_message(rig_for):
    rig = rig_for("chat")
    rig.summary = lambda prompt: (summarise if prompt.news[-1].kind == "text" else deaf)(prompt)
    fold(rig)
    assert [asked.news[-1].kind for asked in rig.summaries[:2]] == ["result", "text"]


def test_half_a_surrogate_pair_from_the_model_is_in_no_request_of_ours(rig_for, protocol):
    def with_a_half(prompt):
        (call,) = summarise(prompt).calls
        return Reply(calls=[Call("compress", json.dumps(call.parsed).replace("went well", "went \\ud83d well"))])

    rig = rig_for(protocol, rules={"whole_pairs": True}, stream=False)
    rig.summary = with_a_half
    fold(rig)
    assert "went \ufffd well" in rig.prompts[-1].text
    assert "went \ufffd well" in rig.use("decompress", {"blockId": "b1"}).text


@pytest.mark.parametrize(
    ("protocol", "shape"), [("anthropic", with_fields()), ("anthropic", shapes.crush), ("chat", shapes.qwen)]
)
def test_each_hidden_round_reads_the_one_before_from_the_cache_and_so_does_the_next_call(rig_for, protocol, shape):
    rig = rig_for(protocol, shape)
    rig.lines = 2
    rig.work(1)
    rig.step(*[Reply(f"Look {n}.", "Hm.", [Call("search_context", {"query": f"word{n}"})]) for n in range(7)])
    rig.work(1)
    assert [later.usage.cached for later in rig.prompts[1:]] == [earlier.tokens for earlier in rig.prompts[:-1]]


@pytest.mark.parametrize(
    ("protocol", "shape"), [("chat", with_fields()), ("responses", with_fields()), ("chat", shapes.qwen)]
)
def test_after_a_fold_the_earlier_head_is_read_from_the_cache(rig_for, protocol, shape):
    explicit = shape is not shapes.qwen
    rig = rig_for(protocol, shape, model="gpt-5.6" if explicit else "qwen3-max", rules={"breakpoints": explicit})
    rig.work_until_folded(4)
    after = rig.folds()[-1]
    head = next(at for at, item in enumerate(after.items) if "[Summary b1" in item.text)
    assert after.usage.cached >= sum(item.tokens for item in after.definitions + after.items[: head + 1])
    assert (b"prompt_cache_breakpoint" in after.raw) is explicit


def test_claude_codes_global_scope_goes_and_its_classifier_is_kept_but_not_run_on_a_summary(rig_for):
    rig = rig_for("anthropic", shapes.claude_code, with_fields(safeguards=[{"type": "dangerous_tool_use"}]))
    fold(rig)
    rig.step(LOOK)
    assert rig.prompts[-1].body["system"][0] == rig.client.sent[-1].body["system"][0]
    assert rig.prompts[-1].body["system"][1]["cache_control"] == {"type": "ephemeral"}
    assert all("safeguards" in prompt.body for prompt in rig.prompts)
    assert not any("safeguards" in prompt.body for prompt in rig.summaries)
    in_the_users_role = "\n".join(item.text for item in rig.prompts[-1].items if item.role == "user")
    assert not any(line in in_the_users_role for line in rig.first_output().split("\n"))


def test_beside_strict_tools_ours_are_strict_and_take_nulls(rig_for):
    def with_nulls(prompt):
        (call,) = summarise(prompt).calls
        schema = next(tool["function"] for tool in prompt.body["tools"] if tool["function"]["name"] == "compress")
        return Reply(calls=[Call("compress", dict.fromkeys(schema["parameters"]["required"]) | call.parsed)])

    rig = rig_for("chat", shapes.strict_tools, rules={"mixed_strictness": False})
    rig.summary = with_nulls
    fold(rig)
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in rig.prompts[-1].body["tools"]}
    for tool, given in (("decompress", {"blockId": "m00004"}), ("search_context", {"query": needle(rig)})):
        assert needle(rig) in rig.use(tool, dict.fromkeys(schemas[tool]["required"]) | given).text


def test_our_own_calls_are_not_billed_as_the_users_and_have_new_request_ids(rig_for, protocol):
    def copilot(out):
        out.headers.update({"x-initiator": "user", "x-request-id": "r", "x-client-request-id": "s", "session-id": "s"})

    rig = rig_for(protocol, copilot)
    fold(rig)
    rig.step(LOOK)
    theirs, *ours = (each.headers for each in (rig.prompts[-2], rig.prompts[-1], rig.summaries[0]))
    assert [headers["x-initiator"] for headers in (theirs, *ours)] == ["user", "agent", "agent"]
    assert len({headers["x-request-id"] for headers in (theirs, *ours)}) == 3
    assert {headers["x-client-request-id"] for headers in ours} == {"s"}


def test_the_user_is_told_when_a_subscriptions_call_is_billed_as_extra_usage(rig_for, eager_proxy):
    rig_for("anthropic").step(Reply("Hello.", headers={"anthropic-ratelimit-unified-overage-in-use": "true"}))
    assert "outside your subscription" in "".join(eager_proxy.get("stats")["warnings"])


def refused_for_credit(rig, *rounds):
    rig.queue(*rounds, Reply("I would rather not.", stop="refusal"))
    rig.agent.tell("Do it.")
    out = again(rig, messages=copy.deepcopy(rig.agent.history))
    return out, out.send().json()["stop_details"]["fallback_credit_token"]


@pytest.mark.parametrize("field", ["fallback_credit_token", "resumption"])
def test_a_one_use_token_goes_with_the_body_that_it_was_issued_for_and_no_other(rig_for, field):
    rig = rig_for("anthropic", stream=False)
    fold(rig)
    out, token = refused_for_credit(rig)
    out.body[field] = token if field == "fallback_credit_token" else {"type": "enabled", "token": token}
    out.body["messages"].append({"role": "assistant", "content": [text("I would")]})
    rig.queue(LOOK, Reply("Done."))
    assert out.send().status_code == 200
    assert [token.encode() in prompt.raw for prompt in rig.prompts[-2:]] == [True, False]


def test_a_token_that_was_issued_for_a_hidden_round_costs_a_retry_and_not_the_call(rig_for):
    rig = rig_for("anthropic", stream=False)
    rig.work(1)
    out, token = refused_for_credit(rig, LOOK)
    out.body["fallback_credit_token"] = token
    assert out.send().status_code == 200
    assert "fallback_credit_token" in rig.provider.rejections.pop().message


def test_usage_that_sums_the_providers_own_rounds_folds_nothing(rig_for, protocol):
    rig = rig_for(protocol, rules={"signatures": False}, stream=protocol != "chat")
    rig.work(2)
    rig.step(Reply("Nothing useful.", searches=30))
    rig.agent.tell("Go on without it.")
    rig.work(1)
    assert not rig.folds()


@pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])
@pytest.mark.parametrize("content_type", ["application/octet-stream", "text/plain"])
def test_a_reply_with_no_useful_content_type_is_told_by_its_first_bytes(rig_for, protocol, stream, content_type):
    def typed_again(out):
        out.content_type = "text/event-stream" if stream else "application/json"

    rig = rig_for(protocol, typed_again, stream=stream)
    framing = {"headers": {"Content-Type": content_type}, "chunk_size": 3}
    turn = rig.step(Reply(calls=[SEARCH], **framing), Reply("All is well.", **framing))
    assert (turn.text, turn.calls) == ("All is well.", [])


def document(title):
    source = {"type": "text", "media_type": "text/plain", "data": f"The {title} runs for nine years. " * 20}
    return {"type": "document", "source": source, "title": title, "citations": {"enabled": True}}


def citation(index, title):
    cited = {"cited_text": f"The {title} runs", "document_index": index, "document_title": title}
    return {"type": "char_location", **cited, "start_char_index": 0, "end_char_index": 14}


def test_after_a_fold_a_citation_points_at_its_own_document_or_is_gone(rig_for):
    rig = rig_for("anthropic", rules={"signatures": False})
    rig.work(1)
    rig.agent.history[-1]["content"].append(document("lease"))
    rig.work_until_folded(2)
    rig.agent.history[-1]["content"].append(document("loan"))
    cited = text("Nine years.") | {"citations": [citation(0, "lease"), citation(1, "loan")]}
    rig.agent.history.append({"role": "assistant", "content": [cited]})
    rig.agent.tell("Go on.")
    rig.work(1)
    blocks = [block for message in rig.prompts[-1].body["messages"] for block in message["content"]]
    assert text("Nine years.") | {"citations": [citation(0, "loan")]} in blocks


def built_in(tool, number, output):
    """A call and its result, as the items of one of the built-in tools."""
    asked, answered = {
        "shell": (
            {"action": {"commands": [f"check {number}"]}},
            {"output": [{"stdout": output, "stderr": "", "outcome": {"type": "exit", "exit_code": 3}}]},
        ),
        "local_shell": ({"action": {"type": "exec", "command": ["check", str(number)], "env": {}}}, {"output": output}),
        "apply_patch": (
            {"operation": {"type": "create_file", "path": f"{number}.py", "diff": "+pass\n" * 200}},
            {"status": "failed", "output": output},
        ),
    }[tool]
    named = {"call_id": f"call_{number}"}
    return [{"type": f"{tool}_call", **named, **asked}, {"type": f"{tool}_call_output", **named, **answered}]


@pytest.mark.parametrize("tool", ["shell", "local_shell", "apply_patch"])
def test_the_built_in_tools_output_is_cut_folded_and_found(rig_for, tool):
    rig = rig_for("responses", shapes.with_tools({"type": tool}), rules={"signatures": False})
    lines = "\n".join(f"row {number} of a very long output" for number in range(9000))
    rig.step(Reply("Ready."))
    rig.agent.tell("Check it.")
    rig.agent.history += built_in(tool, 1, lines)
    rig.work(1)
    assert "Too large to show whole" in rig.prompts[-1].results[-1].text
    assert tool != "shell" or rig.prompts[-1].body["input"][-1]["output"][0]["outcome"]["exit_code"] == 3
    rig.work_until_folded(2)
    assert "row 4321 of a very long output" in rig.use("search_context", {"query": "4321"}).text


def test_encrypted_arguments_are_never_cut(rig_for):
    sealed = {"type": "object", "properties": {"message": {"type": "string", "encrypted": True}}}
    rig = rig_for("responses", more_tools=[{"name": "spawn_agent", "parameters": sealed}])
    rig.summary = deaf
    ciphertext = encrypt("Look at the parser. " * 30)
    rig.lines = 400
    rig.step(Reply(calls=[Call("spawn_agent", {"message": ciphertext, "notes": "plain " * 200})]))
    rig.lines = 200
    rig.work(14)  # stubs come a little later while a request for a summary is unanswered
    calls = [json.loads(call.text) for prompt in rig.prompts for call in prompt.calls if call.name == "spawn_agent"]
    assert {"message": ciphertext} in calls
    assert all(arguments["message"] == ciphertext for arguments in calls)


def test_an_agents_encrypted_message_is_stored_whole_and_restored_for_the_provider_to_read(rig_for):
    rig, words = rig_for("responses", shapes.codex), "The bug is in the lexer. " * 100
    rig.work(1)
    content = [text("Message Type: FINAL_ANSWER", "input_text"), {"type": "encrypted_content"}]
    content[1]["encrypted_content"] = encrypt(words)
    rig.agent.history.append({"type": "agent_message", "author": "/root/a", "recipient": "/root", "content": content})
    rig.work_until_folded(2)
    assert words in rig.use("decompress", {"blockId": "m00004"}).text


def test_a_recording_is_the_users_message_and_can_be_restored(rig_for):
    rig, recording = rig_for("chat"), {"type": "input_audio", "input_audio": {"data": "UklG" * 9000, "format": "mp3"}}
    rig.step(Reply("Speak."))
    rig.agent.history.append({"role": "user", "content": [recording]})
    rig.work_until_folded(2)
    assert "m00003: audio/mp3" in rig.prompts[-1].text
    rig.use("decompress", {"blockId": "m00003"})
    assert recording in rig.prompts[-1].body["messages"][-1]["content"]


REPLIES = {
    "only reasoning": [LOOK, LOOK, Reply("Found.", "Now I know.", [bash("a")])],
    "no more reasoning": [LOOK, Reply(calls=[bash("a")])],
    "words first": [Reply("Let me look.", "Hm.", [SEARCH]), Reply("Found.", "Now I know.")],
    "beside the client's": [Reply(thinking="Both.", calls=[SEARCH, bash("a")])],
}


@pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])
@pytest.mark.parametrize("replies", REPLIES.values(), ids=REPLIES)
def test_a_responses_history_with_hidden_rounds_is_accepted_without_us(rig_for, stream, replies):
    rig = rig_for("responses", stream=stream)
    turn = rig.step(*replies)
    assert turn.thinking == "".join(each.thinking for each in replies if each is not LOOK)
    rig.agent.tell("Go on.")
    alone = rig.new_agent(url=rig.provider.url)
    alone.history = copy.deepcopy(rig.agent.history)
    assert alone.step().finished
    rig.work(1)
    assert not rig.prompts[-1].dropped
    assert len([item for item in rig.prompts[-1].items if item.kind == "thinking"]) == sum(
        bool(each.thinking) for each in replies
    )


def test_codex_is_streamed_reasoning_as_it_comes_and_keeps_none_that_led_only_to_us(rig_for):
    rig, gate = rig_for("responses"), threading.Event()
    rig.work(1)
    rig.provider.model = in_turn(Reply(thinking="Where?", calls=[SEARCH], gate=gate, gate_after=5), Reply("So.", "Ah."))
    out, events = again(rig, input=rig.agent.history), []
    headers = {**out.headers, "user-agent": "codex_exec/0.177.4"}
    with httpx2.stream("POST", out.url, headers=headers, content=out.raw, trust_env=False, timeout=60) as response:
        for line in response.iter_lines():
            events += [json.loads(line[5:])] if line.startswith("data:") else []
            if "reasoning_summary_text.delta" in line:
                gate.set()
    finished = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    assert [item["type"] for item in finished] == ["reasoning", "message"]
    assert finished == events[-1]["response"]["output"]
    assert not any(event["item"].get("encrypted_content") for event in events if event["type"].endswith("item.added"))
