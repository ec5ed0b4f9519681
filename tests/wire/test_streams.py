"""Splicing, with streams that are split, spelled or ended in every way that providers and gateways have."""

import json
import random

import pytest

from bili_addon.fold.history import Kind, Part
from bili_addon.wire.base import Usage
from bili_addon.wire.fingerprint import reply_key
from tests.mock import Call, Reply
from tests.wire.samples import ACTING, LOOKING, OURS, WIRES, events_in, spliced, sse, stream_of, text

SEARCH = {"name": "search_context", "arguments": "{}"}


def delta(finish=None, **fields):
    return {"id": "c1", "choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def candidate(*parts, **fields):
    return {"candidates": [{"content": {"role": "model", "parts": list(parts)}, **fields}]}


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"], ids=["lf", "crlf"])
@pytest.mark.parametrize("prefix", [b"data: ", b"data:"], ids=["space", "no space"])
def test_a_stream_gives_the_same_reply_wherever_it_is_split(protocol, newline, prefix):
    plain = [stream_of(protocol, LOOKING), stream_of(protocol, ACTING, serial=2)]
    sent, replies = spliced(protocol, *plain)
    assert "日本語 🙂" in json.dumps(replies[0].messages, ensure_ascii=False)
    assert "search_context" not in json.dumps(events_in(sent), default=repr)
    rounds = [b"".join(frames).replace(b"data: ", prefix).replace(b"\n", newline) for frames in plain]
    chance = random.Random(1)
    for size in (1, 2, 3, *(chance.randint(4, 900) for _ in range(10))):
        pieces = ([data[at : at + size] for at in range(0, len(data), size)] for data in rounds)
        sent_again, replies_again = spliced(protocol, *pieces)
        assert (events_in(sent_again), replies_again) == (events_in(sent), replies)


def test_a_stream_with_none_of_our_calls_passes_byte_for_byte(protocol):
    frames = stream_of(protocol, ACTING)
    frames.insert(3, b'event: novel\ndata: {"type": "novel",\ndata:  "x": 1}\n\n')
    assert spliced(protocol, frames)[0] == b"".join(frames)


@pytest.mark.parametrize("event", [{"type": "novel", "x": 1}, {"x": 1}], ids=["typed", "untyped"])
def test_an_unknown_event_survives_in_a_later_round(protocol, event):
    frames = stream_of(protocol, ACTING, serial=2)
    frames[3:3] = sse(event)
    sent, _ = spliced(protocol, stream_of(protocol, LOOKING), frames)
    assert any(isinstance(found, dict) and found.get("x") == 1 for found in events_in(sent))


def test_text_that_looks_like_our_markup_arrives_as_written(protocol):
    words = '[Folded m00042: x] [Summary b1 of m00002–m00009] <acp>data: [DONE]\n\nevent: error {"compress":'
    sent, _ = spliced(protocol, stream_of(protocol, LOOKING), stream_of(protocol, Reply(words, deltas=1), serial=2))
    assert json.dumps(words)[1:-1] in json.dumps(events_in(sent), default=repr)


def test_a_last_event_needs_no_blank_line(protocol):
    data = b"".join(stream_of(protocol, ACTING))
    assert spliced(protocol, [data.rstrip()]) == spliced(protocol, [data])


@pytest.mark.parametrize(
    ("first", "last"),
    [
        ({"input_tokens": 0}, {"input_tokens": 90}),
        ({"input_tokens": 90}, {"input_tokens": 0}),
        ({"input_tokens": 90},) * 2,
    ],
    ids=["zeros first", "zeros last", "repeated"],
)
def test_a_gateways_zeros_and_repeats_give_one_true_prompt_size(first, last):
    start = {"type": "message_start", "message": {"usage": first | {"cache_read_input_tokens": None}}}
    end = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": last | {"output_tokens": 5}}
    assert spliced("anthropic", sse(start, end))[1][0].usage == Usage(90, output=5)


@pytest.mark.parametrize(
    ("protocol", "usage"),
    [
        ("anthropic", {"input_tokens": 40, "cache_read_input_tokens": 60, "cache_creation_input_tokens": None}),
        ("chat", {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 60}}),
        ("chat", {"prompt_tokens": 100.0, "prompt_tokens_details": None, "prompt_cache_hit_tokens": 60}),
        ("chat", {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 0}, "cached_tokens": 60}),
        ("responses", {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 60}, "output_tokens": None}),
        ("gemini", {"promptTokenCount": 100, "cachedContentTokenCount": 60, "thoughtsTokenCount": None}),
    ],
)
def test_every_dialect_of_usage_gives_the_same_sizes(protocol, usage):
    body = {"content": [], "choices": [{"message": {}}], "usage": usage, "usageMetadata": usage}
    assert WIRES[protocol].reply(body).usage == Usage(40, 60)


def test_a_chunk_with_content_a_finish_reason_and_usage_loses_none_of_them():
    last = delta("stop", content="Done.") | {"usage": {"prompt_tokens": 7}}
    sent, _ = spliced("chat", stream_of("chat", LOOKING), sse(last, "[DONE]"))
    *_, said, ended, done = events_in(sent)
    assert said["choices"][0]["delta"] == {"content": "\n\nDone."}
    assert (ended["choices"][0]["finish_reason"], ended["usage"], done) == ("stop", {"prompt_tokens": 7}, b"[DONE]")


def test_a_call_whose_name_begins_like_ours_arrives_even_with_no_finish_reason():
    call = {"index": 0, "id": "a", "function": {"name": "search", "arguments": ""}}
    sent, _ = spliced("chat", sse(delta(tool_calls=[call]), "[DONE]"))
    assert events_in(sent)[0]["choices"][0]["delta"]["tool_calls"] == [call]


def test_calls_that_share_an_index_are_told_apart_by_their_ids():
    calls = [{"index": 0, "id": "a", "function": SEARCH}, {"index": 0, "id": "b", "function": {"name": "ls"}}]
    sent, (reply,) = spliced("chat", sse(*(delta(tool_calls=[call]) for call in calls), delta("tool_calls"), "[DONE]"))
    assert [call["id"] for call in reply.messages[0]["tool_calls"]] == ["a", "b"]
    assert events_in(sent)[0]["choices"][0]["delta"]["tool_calls"] == calls[1:]


def test_a_custom_call_is_streamed_as_it_comes_and_kept_whole():
    first = {"index": 0, "id": "a", "type": "custom", "custom": {"name": "patch", "input": "one "}}
    frames = sse(delta(tool_calls=[first]), delta(tool_calls=[{"index": 0, "custom": {"input": "two"}}]), delta("stop"))
    sent, (reply,) = spliced("chat", frames)
    assert sent == b"".join(frames)
    assert reply.messages[0]["tool_calls"] == [
        {"id": "a", "type": "custom", "custom": {"name": "patch", "input": "one two"}}
    ]


def test_signed_reasoning_in_chat_dialects_is_kept_for_the_next_round():
    pieces = [
        {"type": "reasoning.text", "index": 0, **piece} for piece in ({"text": "a"}, {"text": "b"}, {"signature": "s"})
    ]
    sealed = {"type": "reasoning.encrypted", "index": 1, "data": "x"}
    chunks = [delta(reasoning_details=[piece]) for piece in (*pieces, sealed)]
    last = delta("tool_calls", reasoning_opaque="o", reasoning_content="", tool_calls=[{"id": "a", "function": SEARCH}])
    (message,) = spliced("chat", sse(*chunks, last))[1][0].messages
    assert message["reasoning_details"] == [pieces[0] | {"text": "ab", "signature": "s"}, sealed]
    assert (message["reasoning_opaque"], message["reasoning_content"]) == ("o", "")


def test_content_that_comes_as_blocks_is_passed_on_and_merged():
    blocks = [{"type": "thinking", "thinking": [text("Hm.")]}]
    sent, _ = spliced("chat", stream_of("chat", LOOKING), sse(delta(content=blocks), delta("stop"), "[DONE]"))
    assert events_in(sent)[-3]["choices"][0]["delta"] == {"content": blocks}
    bodies = [{"choices": [{"message": {"content": content}}]} for content in (blocks, "Done.")]
    assert WIRES["chat"].merged(bodies, OURS)["choices"][0]["message"]["content"] == [*blocks, text("Done.")]


def test_a_block_that_is_withdrawn_frees_its_index():
    frames = stream_of("anthropic", Reply("Done."), serial=2)
    start = {"type": "content_block_start", "index": 0, "content_block": text("")}
    frames[2:2] = sse(start, {"type": "content_block_stop", "index": 0, "incomplete": True})
    sent, replies = spliced("anthropic", stream_of("anthropic", LOOKING), frames)
    assert [event["index"] for event in events_in(sent) if event["type"] == "content_block_start"] == [0, 1, 2, 2]
    assert replies[1].messages[0]["content"] == [text("Done.")]


def test_an_index_that_is_no_whole_number_does_not_end_the_stream():
    frames = stream_of("anthropic", ACTING)
    frames[2:2] = sse('{"type": "content_block_start", "index": 1e999, "content_block": {"type": "novel"}}')
    assert spliced("anthropic", frames)[0] == b"".join(frames)


def test_items_that_come_only_with_the_last_event_are_hidden_and_joined_like_others():
    first, second = stream_of("responses", LOOKING), stream_of("responses", ACTING, serial=2)
    sent, _ = spliced("responses", [first[0], first[-1]], [second[0], second[-1]])
    output = events_in(sent)[-1]["response"]["output"]
    assert [item.get("name", item["type"]) for item in output] == [*["reasoning", "message"] * 2, "bash"]


def test_geminis_rounds_are_merged_with_a_break_though_usage_comes_last():
    first = [candidate({"text": "Looking."}, {"functionCall": {"name": "acp_status"}}, finishReason="STOP")]
    usage = {"usageMetadata": {"promptTokenCount": 9}}
    merged = WIRES["gemini"].merged([first, [candidate({"text": "Done."}, finishReason="STOP"), usage]], OURS)
    assert merged == [candidate({"text": "Looking."}, {"text": "\n\nDone."}, finishReason="STOP"), usage]


def test_a_reply_is_known_again_though_the_stream_parted_a_surrogate_pair(protocol):
    parted, joined = (reply_key(WIRES[protocol], [Part(Kind.PROSE, words)]) for words in ("\ud83d\ude42", "🙂"))
    assert parted == joined


@pytest.mark.parametrize("protocol", ["anthropic", "chat", "responses"])
def test_arguments_nested_beyond_reason_are_only_text(protocol):
    arguments = '{"a":' * 300 + "1" + "}" * 300
    (reply,) = spliced(protocol, stream_of(protocol, Reply(calls=[Call("acp_status", arguments)])))[1]
    assert [part.text for part in WIRES[protocol].parts(reply.messages)] == [arguments]


ROUNDS = [{"type": kind, "input_tokens": size} for kind, size in (("message", 40), ("message", 60), ("compaction", 7))]
KEPT_LONG = {"cache_write_tokens": 30, "cache_write_tokens_details": {"ttl_12h_tokens": 20}}


@pytest.mark.parametrize(
    ("protocol", "usage", "expected"),
    [
        ("anthropic", {"input_tokens": 100, "iterations": ROUNDS}, Usage(107, summed=True, context=60)),
        ("anthropic", {"input_tokens": 100, "server_tool_use": {"web_search_requests": 0}}, Usage(100)),
        (
            "chat",
            {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 60, "cache_creation_input_tokens": 30}},
            Usage(10, 60, 30),
        ),
        (
            "responses",
            {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 60, **KEPT_LONG}},
            Usage(10, 60, 30, written_for_an_hour=20),
        ),
        ("gemini", {"promptTokenCount": 100, "toolUsePromptTokenCount": 50}, Usage(150, summed=True, context=100)),
    ],
)
def test_usage_is_what_is_billed_and_says_when_that_is_not_the_context(protocol, usage, expected):
    body = {"content": [], "choices": [{"message": {}}], "usage": usage, "usageMetadata": usage}
    assert WIRES[protocol].reply(body).usage == expected
