"""Dormant tools, through the real proxy and the official SDKs."""

import contextlib
import json
import subprocess
import time
import uuid

import pytest

from bili_addon.accounting.dormant_tools import IDLE_CALLS, long_unused
from bili_addon.config import Compress
from bili_addon.reports.layout import as_text
from bili_addon.reports.tools import page, report
from bili_addon.store import database, tool_uses
from bili_addon.store.tool_uses import ToolRecord
from bili_addon.wire import schemas
from tests.folding.rig import bili
from tests.mock import Call, Reply
from tests.proxy import BILI, Proxy
from tests.wire import shapes
from tests.wire.conftest import EAGER, rigs_through

MANUAL = "Check the ticket twice before you file it. " * 40
ARGUMENTS = {"title": "Broken", "labels": ["bug"]}
BASH = Call("bash", {"command": "ls"})
CLIENTS = ("claude", "kimi", "codex", "opencode", "google-genai-sdk", "openai")  # that the SDKs' agents pass for
DAY = 86_400


def large(name):
    properties = {
        "title": {"type": "string", "description": "At most nine words.", "maxLength": 80},
        "labels": {"type": "array", "items": {"type": "string", "enum": ["bug", "idea"]}},
    }
    schema = {"type": "object", "properties": properties, "required": ["title"]}
    return {"name": name, "description": f"Files a ticket. {MANUAL}", "parameters": schema}


def with_history(proxy, uses=()):
    with contextlib.closing(database.connect(proxy.data / "bili.db", 30)) as db, database.transaction(db):
        for client in CLIENTS:
            tool_uses.add_imported(db, client, IDLE_CALLS, uses)
    return proxy


@pytest.fixture(scope="module")
def proxy():
    with Proxy({"compress": EAGER | {"awakeTools": ["urgent_*"]}}) as proxy:
        yield with_history(proxy)


@pytest.fixture
def name():
    return f"ticket_{uuid.uuid4().hex[:8]}"


@pytest.fixture
def rig_for(proxy, name):
    def make(protocol, *client_shapes, tools=None, **options):
        rig = make_plain(protocol, *client_shapes, more_tools=tools or [large(name)], **options)
        rig.lines = 2
        return rig

    with rigs_through(proxy) as make_plain:
        yield make


def declared_in_full(prompt):
    return any(MANUAL in item.opaque for item in prompt.definitions + prompt.items)


def wake_and_call(rig, name):
    def having_read_it(prompt):
        assert MANUAL in prompt.news[-1].text
        assert '"maxLength": 80' in prompt.news[-1].text
        return Reply("Filing.", "Now I know how.", [Call(name, ARGUMENTS)])

    return rig.step(Reply("One moment.", "A ticket.", [Call(name)]), having_read_it)


@pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])
def test_a_dormant_tool_wakes_and_only_the_second_call_reaches_the_client(rig_for, protocol, stream, name):
    rig = rig_for(protocol, stream=stream)
    rig.work(1)
    assert name in rig.prompts[0].tools
    assert not declared_in_full(rig.prompts[0])
    assert b"Files a ticket. (Dormant" in rig.prompts[0].raw

    turn = wake_and_call(rig, name)
    assert (turn.calls, turn.text.replace("\n", "")) == ([Call(name, ARGUMENTS)], "One moment.Filing.")
    rounds = len(rig.prompts)
    assert rig.step(Reply(calls=[Call(name, {"title": "Again"})])).calls == [Call(name, {"title": "Again"})]
    rig.work(1)
    assert len(rig.prompts) == rounds + 2
    assert not rig.folds()
    assert not any(prompt.dropped for prompt in rig.prompts)
    assert MANUAL not in json.dumps(rig.agent.history)


@pytest.mark.parametrize(("stream", "place"), [(True, 0), (True, 1), (False, 0)])
def test_a_waking_call_beside_others_is_answered_with_theirs(rig_for, protocol, name, stream, place):
    rig = rig_for(protocol, stream=stream)
    calls = [Call(name, {"title": "A guess"}), Call("acp_status"), Call(name, {"title": "Another"})]
    calls.insert(place, BASH)
    assert rig.step(Reply(thinking="All at once.", calls=calls)).calls == [BASH]
    assert rig.step(Reply(calls=[Call(name, ARGUMENTS)])).calls == [Call(name, ARGUMENTS)]
    results = [item.text for item in rig.prompts[-1].news if item.kind == "result"]
    assert (len(results), sum(MANUAL in text for text in results)) == (4, 1)
    assert sum("not run" in text for text in results) == 2
    assert not rig.folds()


def test_many_tools_wake_in_one_step_without_using_up_our_own_rounds(rig_for, name):
    names = [f"{name}_{number}" for number in range(10)]
    rig = rig_for("chat", tools=[*map(large, names)])
    waking = [Reply(calls=[Call(each)]) for each in names]
    turn = rig.step(*waking, Reply(calls=[Call("acp_status")]), Reply(calls=[Call(names[0], ARGUMENTS)]))
    assert turn.calls == [Call(names[0], ARGUMENTS)]
    assert "No more context tools" not in rig.prompts[-1].text


def test_a_tool_that_was_used_is_declared_in_full_from_the_next_fold_and_in_new_conversations(rig_for, protocol, name):
    rig = rig_for(protocol, tools=[large(name), large(f"other_{name}") | {"description": "Other. " + "Words. " * 300}])
    wake_and_call(rig, name)
    rig.lines = 60
    rig.work_until_folded()
    assert declared_in_full(rig.prompts[-1])
    assert b"Other. (Dormant" in rig.prompts[-1].raw
    assert all(asked.definitions == rig.prompts[0].definitions for asked in rig.summaries[:1])
    assert rig.step(Reply(calls=[Call(name, ARGUMENTS)])).calls == [Call(name, ARGUMENTS)]

    later = rig_for(protocol)
    later.work(1)
    assert declared_in_full(later.prompts[0])


def test_tools_are_chosen_from_the_users_own_history_and_survive_a_restart(rig_for, name):
    with Proxy() as fresh:
        first = rig_for("anthropic", proxy=fresh, tools=[large(name), large("used")])
        first.step(Reply(calls=[Call("used", ARGUMENTS)]))
        first.work(IDLE_CALLS)
        assert all(b"Dormant" not in prompt.raw for prompt in first.prompts)

        second = rig_for("anthropic", proxy=fresh, tools=[large(name), large("used"), large("just_installed")])
        second.work(1)
        dormant = [tool["name"] for tool in second.prompts[0].body["tools"] if "Dormant" in tool["description"]]
        assert dormant == [name]
        other_client = rig_for("chat", proxy=fresh)
        other_client.work(1)
        assert declared_in_full(other_client.prompts[0])

        second.work(12)
        second.step(Reply("Done."))
        fresh.get("stats")
        (listed,) = json.loads(bili(fresh, "tools", "claude", "--json"))
        tools = {tool["name"]: tool for tool in listed["tools"]}
        states = [tools[each]["state"] for each in (name, "used", "just_installed", "bash")]
        assert states == ["dormant", "in use", "new", "as it is"]
        assert (tools[name]["calls"], tools[name]["dormantCalls"], tools["used"]["uses"]) == (IDLE_CALLS + 15, 14, 1)
        assert tools[name]["usd"] + tools[name]["savedUsd"] == pytest.approx(tools["used"]["usd"], rel=0.02)
        assert 0 < tools[name]["savedUsd"] < tools[name]["usd"]
        assert all(word in bili(fresh, "tools") for word in ("claude:", name, "never", "just now", "$"))

        second.agent.tell("File it.")
        wake_and_call(second, name)
        fresh.restart()
        assert second.step(Reply(calls=[Call(name, ARGUMENTS)])).calls == [Call(name, ARGUMENTS)]
        assert not second.folds()


def test_imported_uses_and_the_settings_keep_a_tool_awake(rig_for, proxy, name):
    with_history(proxy, [(name, time.time() - 400 * DAY)])
    rig = rig_for("chat", tools=[large(name), large("Urgent_ticket"), large("use_skill"), large(f"idle_{name}")])
    rig.work(1)
    functions = [tool["function"] for tool in rig.prompts[0].body["tools"]]
    assert [each["name"] for each in functions if "Dormant" in each["description"]] == [f"idle_{name}"]


def test_turning_them_off_wakes_them_at_once_in_a_running_conversation(rig_for):
    with Proxy() as own:
        rig = rig_for("anthropic", proxy=with_history(own))
        rig.work(2)
        assert not declared_in_full(rig.prompts[-1])
        own.env["BILI_DORMANT_TOOLS"] = "false"
        own.restart()
        rig.work(2)
        assert declared_in_full(rig.prompts[-2])
        assert rig.prompts[-1].extends(rig.prompts[-2])


def forcing(protocol, name):
    return {
        "anthropic": {"tool_choice": {"type": "tool", "name": name}},
        "chat": {"tool_choice": {"type": "function", "function": {"name": name}}},
        "responses": {"tool_choice": {"type": "function", "name": name}},
        "gemini": {"toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": [name]}}},
    }[protocol]


def test_a_forced_tool_is_declared_in_full_and_called_at_once(rig_for, protocol, name):
    rig = rig_for(protocol, fields=forcing(protocol, name))
    assert rig.step(Reply(calls=[Call(name, ARGUMENTS)])).calls == [Call(name, ARGUMENTS)]
    assert declared_in_full(rig.prompts[0])


@pytest.mark.parametrize("protocol", ["anthropic", "responses"])
@pytest.mark.parametrize("fields", [{"defer_loading": True}, {"allowed_callers": ["code_execution"]}], ids=str)
def test_a_tool_that_is_deferred_or_called_by_code_is_left_alone(rig_for, protocol, name, fields):
    rig = rig_for(protocol, tools=[large(name) | fields])
    assert rig.step(Reply(calls=[Call(name, ARGUMENTS)])).calls == [Call(name, ARGUMENTS)]
    assert MANUAL.encode() in rig.prompts[0].raw


def test_a_tool_in_one_of_codexs_namespaces_wakes(rig_for, name):
    rig = rig_for("responses", shapes.codex)
    assert wake_and_call(rig, name).calls == [Call(name, ARGUMENTS)]
    rig.work(1)
    assert not declared_in_full(rig.prompts[-1])
    assert not rig.folds()


def test_the_namespace_of_a_tool_with_encrypted_arguments_is_left_alone(rig_for, name):
    sealed = {"type": "object", "properties": {"message": {"type": "string", "encrypted": True}}}
    rig = rig_for("responses", shapes.codex, tools=[large(name), {"name": "spawn_agent", "parameters": sealed}])
    rig.work(1)
    assert declared_in_full(rig.prompts[0])


def test_strict_tools_stay_strict_and_valid(rig_for, name):
    rig = rig_for("chat", shapes.strict_tools, rules={"mixed_strictness": False})
    assert wake_and_call(rig, name).calls == [Call(name, ARGUMENTS)]
    assert not declared_in_full(rig.prompts[0])


def test_a_definition_that_the_client_changes_is_read_again(rig_for, name):
    rig = rig_for("chat")
    wake_and_call(rig, name)
    rig.agent.more_tools = [large(name) | {"description": f"Files a ticket. {MANUAL} Labels are now required."}]
    wake_and_call(rig, name)
    assert "Labels are now required." in rig.prompts[-1].news[-1].text


def test_the_dormant_form_is_fixed_since_running_conversations_depend_on_it():
    function = large("ticket") | {"input_examples": [ARGUMENTS], "cache_control": {"type": "ephemeral"}}
    function["parameters"]["properties"]["description"] = {"anyOf": [{"const": "a", "title": "A"}, {"$ref": "#/b"}]}
    schemas.make_dormant(function)
    properties = {
        "title": {"type": "string"},
        "labels": {"type": "array", "items": {"type": "string"}},
        "description": {"anyOf": [{"const": "a"}, {"$ref": "#/b"}]},
    }
    assert function == {
        "name": "ticket",
        "description": "Files a ticket. (Dormant: call it with no arguments to load its full definition.)",
        "parameters": {"type": "object", "properties": properties},
        "cache_control": {"type": "ephemeral"},
    }


@pytest.mark.parametrize(
    ("description", "sentence"),
    [
        ("Reads a file, e.g. main.py. More.", "Reads a file, e.g. main.py."),
        ("# Deploy\n\nShips the\nbuild\n\nMore.", "Ships the build"),
        ("- Finds files\n- Fast", "- Finds files"),
        ("提交工单。其余的说明。", "提交工单。"),
        ("word " * 500, "word " * 48 + "…"),
        (None, ""),
    ],
    ids=["abbreviation", "heading", "list", "Chinese", "endless", "none"],
)
def test_the_first_sentence_is_found_in_descriptions_as_people_write_them(description, sentence):
    function = {"name": "a", "description": description}
    schemas.make_dormant(function)
    assert function["description"].partition("(Dormant")[0].strip() == sentence


@pytest.mark.parametrize(
    ("idle_calls", "days", "expected"), [(5000, 29, False), (999, 400, False), (1000, 31, True)], ids=str
)
def test_a_used_tool_sleeps_again_only_after_a_month_and_a_thousand_calls(idle_calls, days, expected):
    tool = ToolRecord("claude", "a", idle_calls=idle_calls, uses=1, used_at=1)
    assert long_unused(tool, imported_calls=10**6, now=1 + days * DAY) is expected


def test_an_unknown_client_is_named_in_the_error(proxy):
    done = subprocess.run([BILI, "tools", "cluade"], env=proxy.env, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "no record of the tools of cluade" in done.stderr
    assert "claude" in done.stderr


def test_a_tool_that_the_client_no_longer_declares_is_listed_apart_from_the_totals(tmp_path):
    with contextlib.closing(database.connect(tmp_path / "bili.db", 1)) as db:
        now = time.time()
        sizes = {"kept": (700, now), "removed": (9000, now - 8 * DAY)}
        tool_uses.add(db, [ToolRecord("pi", name, size, 50, at, calls=5) for name, (size, at) in sizes.items()])
        listed = report(db, "pi", Compress())
    assert [(tool.name, tool.state) for tool in listed.tools] == [("removed", "gone"), ("kept", "new")]
    assert "pi: 1 tool of 700 tokens" in as_text(page(listed))


def test_a_provider_that_refuses_the_short_form_costs_one_retry_and_folding_goes_on(rig_for, protocol, name):
    rig = rig_for(protocol)
    model = rig.provider.model
    refusal = Reply(status=400, error="The tool is reserved and must match its schema.")
    rig.provider.model = lambda prompt: refusal if b"(Dormant" in prompt.raw else model(prompt)
    assert rig.step(Reply(calls=[Call(name, ARGUMENTS)])).calls == [Call(name, ARGUMENTS)]
    rig.lines = 60
    rig.work_until_folded()
    assert [prompt.reply for prompt in rig.provider.prompts].count(refusal) == 1
