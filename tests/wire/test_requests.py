"""Reading requests, and writing them with a view applied."""

import base64
import json
import random
from dataclasses import replace

import pytest

from bili_addon.fold.history import Kind, Part
from bili_addon.fold.stubs import stubbed
from bili_addon.fold.view import Round, TurnPatch
from bili_addon.wire.base import Unreadable, dump
from bili_addon.wire.media import Tariff, media
from bili_addon.wire.render import Extras, render
from tests.mock import Call, Reply
from tests.wire import samples
from tests.wire.samples import MARK, OURS, PDF, VIEW, WIRES, admitted, conversation, history, png, read


def round_of(protocol, reply, answer="Found.", serial=1):
    (whole,) = samples.spliced(protocol, samples.stream_of(protocol, reply, serial))[1]
    calls = [part for part in WIRES[protocol].parts(whole.messages) if part.tool in OURS]
    answers = tuple(Part(Kind.RESULT, answer, call.call_id, call.tool) for call in calls)
    return Round(tuple(dump(message).decode() for message in whole.messages), answers)


def rendered(protocol, body, rounds=(), stubs=False, view=VIEW, **extras):
    """The prompt that the provider reads, once it has accepted the request."""
    request = read(protocol, body)
    last = len(request.history) - 1
    edits = stubbed(request.history[last]) if stubs else {}
    view = view.with_patch(last, TurnPatch(edits, rounds=tuple(rounds), protocol=request.wire.name))
    return admitted(protocol, render(request, view, OURS, Extras(**extras)))[1]


def test_a_request_read_with_the_help_of_earlier_ones_equals_the_same_read_afresh(protocol):
    chance, earlier = random.Random(7), []
    turns, task = [], samples.opening(protocol)
    user = task[-1:]
    for number in range(120):
        match chance.choice(("grow", "grow", "grow", "say", "rewind", "edit", "compact")):
            case "grow":
                turns.append(samples.turn(protocol, number, "é" * chance.choice((1, 50, 30_000))))
            case "say":
                turns.append(user)
            case "rewind":
                del turns[chance.randint(len(turns) // 2, len(turns)) :]
            case "edit" if turns:
                turns[chance.randrange(len(turns))] = samples.turn(protocol, number)
            case "compact" if protocol == "anthropic":
                turns.append([{"role": "assistant", "content": [{"type": "compaction", "content": "So far."}]}, *user])
        body = samples.body_of(protocol, task + [message for turn in turns for message in turn])
        body = {"padding": "x" * chance.randrange(3)} | body
        raw = json.dumps(body, indent=chance.choice((None, None, None, 1)), ensure_ascii=False).encode()
        request = read(protocol, raw, earlier)
        assert samples.description(request) == samples.description(read(protocol, raw))
        earlier = [request, *earlier[:3]]


def test_nothing_is_added_to_the_models_own_messages(protocol):
    body, view = conversation(protocol), VIEW
    for turn in range(5):
        view = view.with_notice(turn, "A notice.")
    prompt = admitted(protocol, render(read(protocol, body), view, OURS, Extras(instruction="Summarise.")))[1]
    original = admitted(protocol, json.dumps(body).encode())[1]
    assert prompt.text.count("A notice.") == 5
    assert [i for i in prompt.items if i.role == "assistant"] == [i for i in original.items if i.role == "assistant"]


def test_a_checkpoint_can_be_asked_for_when_there_is_only_the_task(protocol):
    assert rendered(protocol, conversation(protocol, 0), instruction="Checkpoint.").text.endswith("Checkpoint.")


@pytest.mark.parametrize("protocol", ["anthropic", "chat", "responses"])
def test_a_mark_inside_a_result_survives_its_stub(protocol):
    body = conversation(protocol, 1) | ({"model": "gpt-6.1-sol"} if protocol == "responses" else {})
    last, mark = (
        history(body)[-1],
        {"prompt_cache_breakpoint": {"mode": "explicit"}} if protocol == "responses" else MARK,
    )
    blocks = last["content"][0]["content"] if protocol == "anthropic" else last.get("content") or last["output"]
    blocks[0] |= mark
    stub = json.dumps(history(rendered(protocol, body, stubs=True).body)[-1])
    assert "[Folded" in stub
    assert json.dumps(mark)[1:-1] in stub


@pytest.mark.parametrize("protocol", ["anthropic", "chat"])
def test_a_summary_asked_on_an_earlier_request_gets_the_mark_that_finds_its_cache(protocol):
    body = conversation(protocol, 2)
    history(body)[-1]["content"][-1] |= MARK
    messages = history(rendered(protocol, body, turns=2, instruction="Summarise.").body)
    result = next(message for message in messages if "Résultat 0" in str(message))
    assert result["content"][0].items() >= MARK.items()


def test_no_mark_is_added_for_a_client_that_only_mentions_them():
    body = conversation("anthropic", 1) | {"system": "Be brief.", "cache_control": None}
    body["messages"][1]["content"][-1]["input"] = {"pattern": "cache_control"}
    assert not any(item.mark for item in rendered("anthropic", body).items)


def test_long_arguments_are_cut_in_a_turn_that_had_hidden_rounds(protocol):
    body = conversation(protocol, 1)
    if protocol == "gemini":
        body["contents"][1]["parts"][1]["functionCall"]["id"] = "mine"
        body["contents"][2]["parts"][0]["functionResponse"]["id"] = "mine"
    call = Call("bash", {"command": "step 0 " + "x" * 500}, "call_0")
    rounds = [round_of(protocol, samples.LOOKING), round_of(protocol, Reply(calls=[call]), serial=2)]
    ours, theirs = rendered(protocol, body, rounds, stubs=True).calls
    assert (ours.name, len(theirs.text) < 200) == ("search_context", True)


def test_an_empty_last_round_is_not_replayed(protocol):
    body = conversation(protocol, 0)
    history(body).extend([samples.turn(protocol, 0)[protocol == "responses"], samples.opening(protocol)[-1]])
    rounds = [round_of(protocol, samples.LOOKING), round_of(protocol, Reply(), serial=2)]
    assert [item.kind for item in rendered(protocol, body, rounds).items[-3:]] == ["call", "result", "text"]


def test_a_clients_call_that_was_cut_off_is_replayed_as_an_object():
    cut = Reply(calls=[Call("bash", {"command": "ls"}, "call_0")], stop="max_tokens")
    rounds = [round_of("anthropic", samples.LOOKING), round_of("anthropic", cut, serial=2)]
    assert rendered("anthropic", conversation("anthropic", 1), rounds).calls[-1].text == "{}"


def test_a_page_of_blank_lines_is_not_sent_as_a_text_block():
    extras = Extras(rounds=(round_of("anthropic", samples.LOOKING, answer="\n"),))
    sent = json.loads(render(read("anthropic", conversation("anthropic", 1)), VIEW, OURS, extras))
    assert sent["messages"][-1]["content"][0]["content"] == []


def test_a_custom_call_in_chat_keeps_its_own_field_when_its_long_input_is_left_out():
    call = {"id": "a", "type": "custom", "custom": {"name": "patch", "input": "x" * 900}}
    body = conversation("chat", 1)
    body["messages"][2]["tool_calls"], body["messages"][3]["tool_call_id"] = [call], "a"
    request = read("chat", body)
    sent = json.loads(render(request, VIEW.with_patch(1, TurnPatch(stubbed(request.history[1]))), OURS))
    assert sent["messages"][2]["tool_calls"][0]["custom"] == {"name": "patch", "input": ""}


def test_when_reasoning_goes_only_a_reference_keeps_its_id():
    body, reference = conversation("responses", 1), {"type": "item_reference", "id": "msg_1"}
    body["input"][4:4] = [reference, {"type": "web_search_call", "id": "ws_1", "status": "completed"}]
    items = rendered("responses", body, view=replace(VIEW, bare=2)).body["input"]
    assert [item for item in items if "id" in item] == [reference]


def test_forbidding_tools_leaves_the_rest_of_geminis_tool_settings():
    body = conversation("gemini", 1) | {"tool_config": {"retrieval_config": {}, "function_calling_config": {}}}
    settings = rendered("gemini", body, forbid_tools=True).body["tool_config"]
    assert settings == {"retrieval_config": {}, "function_calling_config": {"mode": "NONE"}}


def test_a_turn_inside_a_program_that_the_provider_runs_stays_and_takes_no_text():
    body = conversation("anthropic", 3)
    body["messages"][3]["content"][-1]["caller"] = {"type": "code_execution", "tool_id": "srv_1"}
    turns = read("anthropic", body).history
    assert [(turns[n].stateful, turns[n].accepts_text) for n in (1, 2)] == [(False, True), (True, False)]


def test_an_opening_that_is_only_a_compaction_block_takes_no_notice():
    messages = [{"role": "assistant", "content": [{"type": "compaction", "content": "So far."}]}]
    request = read("anthropic", samples.body_of("anthropic", messages))
    assert json.loads(render(request, VIEW.with_notice(0, "A guide."), OURS))["messages"] == messages


def test_a_content_whose_parts_are_no_list_is_unreadable():
    with pytest.raises(Unreadable):
        read("gemini", samples.body_of("gemini", [{"role": "user", "parts": {}}]))


def test_media_is_priced_by_pixels_and_pages_in_either_alphabet():
    tariff, url_safe = Tariff(patch=28, largest_image=4784, page=2000), base64.urlsafe_b64encode(base64.b64decode(PDF))
    assert [media("application/pdf", data, tariff).tokens for data in (PDF, url_safe.decode())] == [6000, 6000]
    images = (
        png(280, 56),
        f"data:image/png;base64,{png(9000, 900)}",
        "https://example.com/a.png",
        "data:" + "x" * 10**6,
    )
    assert [media("image", data, tariff).tokens for data in images] == [20, 4784, 1500, 1500]
