"""The mock refuses what the real providers refuse."""

import json

import httpx2
import pytest
import zstandard

from tests.mock import Call, Provider, Reply, Script
from tests.mock.agents import AGENTS, API_ERRORS
from tests.mock.anthropic_rules import BINDING_BETA
from tests.mock.responses import encrypt

STEPS = [Reply(thinking=f"Thought {n}.", calls=[Call("bash", {"command": f"echo {n}"})]) for n in range(3)]
MARK = {"cache_control": {"type": "ephemeral"}}
SYSTEM = {"role": "system", "content": "Be brief."}
USER = {"role": "user", "content": "And?"}
CITING = {"type": "text", "text": "So.", "citations": [{"document_index": 0, "document_title": "Gone"}]}
BREAKPOINT = {"type": "text", "text": "Go.", "prompt_cache_breakpoint": {"mode": "explicit"}}
HISTORY = {"anthropic": "messages", "chat": "messages", "responses": "input", "gemini": "contents"}


def resend(protocol, edit, settings=None, headers=None, path=None, **rules):
    """Make three tool calls, then send the last request again, with its history edited."""
    with Provider(Script(STEPS), **rules) as provider:
        AGENTS[protocol](provider.url, stream=False).say("Go.")
        last = provider.prompts[-1]
        body = last.body | (settings or {})
        edit(body[HISTORY[protocol]])
        usual = {"authorization": "Bearer key", "anthropic-version": "2023-06-01", "content-encoding": "zstd"}
        content, url = zstandard.compress(json.dumps(body).encode()), provider.url + (path or last.path)
        response = httpx2.post(url, content=content, headers=usual | (headers or {}), trust_env=False)
    assert len(provider.rejections) == response.is_error
    return response


def shorten_first_result(messages):
    messages[2]["content"][0]["content"] = "shorter"


def mark_results(messages):
    messages[0]["content"][0].update(MARK)
    for message in messages[2::2]:
        message["content"][0].update(MARK)


@pytest.mark.parametrize(
    ("protocol", "edit", "message"),
    [
        ("anthropic", lambda m: m.pop(), "prefill"),
        ("anthropic", lambda m: m[6]["content"].insert(0, {"type": "text", "text": "Hi."}), "without `tool_result`"),
        ("anthropic", lambda m: m.pop(5), "unexpected `tool_use_id`"),
        ("anthropic", lambda m: m.append({"role": "user", "content": " "}), "non-whitespace"),
        ("anthropic", lambda m: m.extend([SYSTEM, USER]), "system message must"),
        ("anthropic", shorten_first_result, "messages.3.content.0: Invalid `signature`"),
        ("anthropic", lambda m: m[3]["content"].pop(0), "bound to a different conversation"),
        ("anthropic", lambda m: m[5]["content"][0].update(thinking="Forged."), "Invalid `signature`"),
        ("anthropic", mark_results, "maximum of 4"),
        ("anthropic", lambda m: m[6]["content"][0]["cache_control"].update(ttl="1h"), "ttl='1h'"),
        ("anthropic", lambda m: m[1]["content"].insert(1, CITING), "invalid document index"),
        ("anthropic", lambda m: [m[at]["content"].pop(0) for at in (1, 3, 5)], "must be passed back"),
        ("chat", lambda m: m[1].update(content=[BREAKPOINT]), "prompt_cache_breakpoint"),
        ("responses", lambda m: m[2].update(arguments=json.dumps({"a": encrypt("Hello.")[:-3]})), "decrypted"),
        ("chat", lambda m: m.pop(3), "must be followed by tool messages"),
        ("chat", lambda m: m.pop(2), "must be a response"),
        ("chat", lambda m: m[2].pop("reasoning_content"), "missing in assistant tool call message at index 2"),
        ("chat", lambda m: m.append(SYSTEM), "must be at the beginning"),
        ("chat", lambda m: m.insert(1, USER), "must alternate"),
        ("responses", lambda m: m.pop(), "No tool output found"),
        ("responses", lambda m: m.pop(1), "without its required 'reasoning' item"),
        ("responses", lambda m: m.insert(2, USER), "without its required following item"),
        ("responses", lambda m: m[1].pop("encrypted_content"), "not persisted"),
        ("responses", lambda m: m[1].update(encrypted_content="forged"), "invalid_encrypted_content"),
        ("responses", lambda m: m.extend([{"type": "compaction_trigger"}, USER]), "must be the last"),
        ("gemini", lambda m: m.pop(), "ending with a model turn"),
        ("gemini", lambda m: m.pop(2), "number of function response parts"),
        ("gemini", lambda m: m[3]["parts"][0].pop("thoughtSignature"), "missing a thought_signature"),
        ("gemini", lambda m: m[3]["parts"][0].update(thoughtSignature="AAAA"), "Corrupted"),
    ],
)
def test_a_broken_history_is_refused(protocol, edit, message):
    assert message in resend(protocol, edit, needs_reasoning=True, alternation=True).text


@pytest.mark.parametrize("omitted", [[1], [5], [1, 3, 5]])
def test_the_oldest_the_newest_or_all_thinking_may_be_left_out(omitted):
    assert resend("anthropic", lambda messages: [messages[at]["content"].pop(0) for at in omitted]).is_success


def test_an_older_claude_does_not_bind_its_thinking():
    assert resend("anthropic", shorten_first_result, {"model": "claude-opus-5"}).is_success


def test_drop_block_needs_its_beta_and_reports_what_it_dropped():
    settings = {"thinking": {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}}
    assert "block_binding" in resend("anthropic", shorten_first_result, settings).text
    answer = resend("anthropic", shorten_first_result, settings, {"anthropic-beta": BINDING_BETA}).json()
    assert [drop["path"] for drop in answer["input_transformations"]] == [f"messages.{n}.content.0" for n in (3, 5)]


def test_responses_drops_the_reasoning_after_an_edit():
    answer = resend("responses", lambda items: items[3].update(output="shorter")).json()
    assert [drop["reason"] for drop in answer["input_transformations"]] == ["prefix_mismatch"] * 2


def test_a_compaction_trigger_is_answered_by_one_compaction_item():
    answer = resend("responses", lambda items: items.append({"type": "compaction_trigger"})).json()
    assert [item["type"] for item in answer["output"]] == ["compaction"]


def test_the_chatgpt_backend_only_streams():
    assert resend("responses", list, path="/backend-api/codex/responses").json() == {
        "detail": "Stream must be set to true"
    }


@pytest.mark.parametrize(
    ("protocol", "rules", "message"),
    [
        ("anthropic", {}, r"prompt is too long: \d+ tokens > 1000 maximum"),
        ("chat", {}, "limit of 1000 tokens"),
        ("chat", {"overflow": "kimi"}, "token limit: 1000"),
        ("responses", {"late_overflow": True}, "^Your input exceeds the context window"),
        ("gemini", {}, r"tokens allowed \(1000\)"),
    ],
)
def test_an_overflow_is_reported_in_the_providers_words(protocol, rules, message):
    with Provider(window=1000, **rules) as provider, pytest.raises(API_ERRORS, match=message):
        AGENTS[protocol](provider.url).say("word " * 1000)


def function(name, **fields):
    return {"type": "function", "function": {"name": name, "parameters": {"type": "object"}, **fields}}


OPEN = {"type": "object", "properties": {"a": {"type": "string"}}}
GLOBAL = {"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral", "scope": "global"}}


@pytest.mark.parametrize(
    ("protocol", "settings", "rules", "message"),
    [
        ("anthropic", {"system": [GLOBAL]}, {}, "must not follow custom tools"),
        ("anthropic", {"fallback_credit_token": "token_1"}, {}, "does not match"),
        ("chat", {"tools": [function("a", strict=True), function("b")]}, {"mixed_strictness": False}, "mixed"),
        ("chat", {"tools": [function("a", strict=True, parameters=OPEN)]}, {}, "additionalProperties"),
        ("gemini", {"labels": {"a": "\ud83d"}}, {"whole_pairs": True}, "no low surrogate"),
    ],
)
def test_a_field_that_the_provider_does_not_allow_is_refused(protocol, settings, rules, message):
    assert message in resend(protocol, lambda messages: None, settings, **rules).text
