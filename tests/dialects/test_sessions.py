"""Who sent a request, and what its ids mean."""

import json

import pytest
from multidict import CIMultiDict

from bili_addon import dialects
from bili_launcher.clients import CLIENTS as LAUNCHED
from tests.dialects.turns import history, user

KIMI = {"User-Agent": "kimi-code-cli/2.11.1"}
KIMI_SUBAGENT = KIMI | {"X-Msh-Client-Metadata": '{"agent_role":"subagent"}'}


def identify(headers, fields=None, opening=b"a", launched=None):
    return dialects.identify(CIMultiDict(headers), fields or {}, "x-acp-session", opening, launched)


def dsh_log(**session):
    return {"dsh_session_log": {"session": session}}


@pytest.mark.parametrize(
    ("client", "headers", "fields"),
    [
        ("claude", {"User-Agent": "claude-cli/2.1.358 (external, cli)", "X-Claude-Code-Session-Id": "s1"}, {}),
        ("claude", {}, {"metadata": {"user_id": json.dumps({"device_id": "d", "session_id": "s1"})}}),
        ("claude", {}, {"metadata": {"user_id": "user_9f_account__session_s1"}}),
        ("codex", {"User-Agent": "codex_exec/0.177.4", "thread-id": "s1", "session-id": "other"}, {}),
        ("opencode", {"User-Agent": "opencode/1.19.5", "x-session-affinity": "s1"}, {}),
        ("kimi", KIMI, {"prompt_cache_key": "s1"}),
        ("kimi", KIMI, {"metadata": {"user_id": "s1"}}),
        ("pi", {"User-Agent": "pi/1.11.0 (linux)"}, {"prompt_cache_key": "s1"}),
        ("omp", {"User-Agent": "omp/18.2.3", "X-Claude-Code-Session-Id": "s1"}, {}),
        ("qwen", {"User-Agent": "QwenCode/0.24.4"}, {"metadata": {"sessionId": "s1", "promptId": "s1########0"}}),
        ("gemini", {"User-Agent": "GeminiCLI-tui/0.72.0"}, {"session_id": "s1"}),
        ("dsh", {"User-Agent": "deepseek-harness/0.2.1", "x-deepseek-harness-session-id": "s1"}, {}),
    ],
)
def test_each_client_is_known_with_its_session(client, headers, fields):
    identity = identify(headers, fields)
    assert (identity.client, identity.session, identity.is_subagent, identity.parent) == (client, "s1", False, None)
    assert identity.conversation


@pytest.mark.parametrize(
    ("headers", "fields"),
    [
        ({}, {"prompt_cache_key": "my-agent-v1"}),
        ({}, {"user": "session-manager", "safety_identifier": "u1"}),
        ({}, {"metadata": {"user_id": "session-bot"}}),
        ({"x-session-affinity": "shard-1"}, {}),
        ({}, {"metadata": ["odd"], "session_id": {"odd": 1}}),
    ],
)
def test_an_unknown_programs_cache_key_or_user_is_no_session(headers, fields):
    assert identify(headers, fields).conversation is None
    assert identify(headers, fields, launched="kimi") == dialects.Identity()


@pytest.mark.parametrize("header", ["x-acp-session", "x-session-id", "session_id"])
def test_a_header_that_says_session_is_one_and_keeps_its_stored_id(header):
    assert identify({header: "s1"}).conversation == "46a2885c7def"


def test_a_client_whose_requests_bear_no_name_is_known_by_its_launch():
    assert identify({"User-Agent": "OpenAI/Python 2.24.0"}, launched="hermes").client == "hermes"


@pytest.mark.parametrize(
    ("parent", "child"),
    [
        (({"X-Claude-Code-Session-Id": "s1"},), ({"X-Claude-Code-Session-Id": "s1", "x-claude-code-agent-id": "a"},)),
        (({"thread-id": "s1"},), ({"thread-id": "s2", "session-id": "s1", "x-codex-parent-thread-id": "s1"},)),
        (({"x-opencode-session-id": "s1"},), ({"x-opencode-session-id": "s2", "x-opencode-parent-session-id": "s1"},)),
        ((KIMI, {"prompt_cache_key": "s1"}), (KIMI_SUBAGENT, {"prompt_cache_key": "s1"})),
        (
            ({}, {"metadata": {"sessionId": "s1", "promptId": "s1########0"}}),
            ({}, {"metadata": {"sessionId": "s1", "promptId": "s1#explore-7#0"}}),
        ),
        (
            ({"User-Agent": "deepseek-harness/0", "x-deepseek-harness-session-id": "s1"}, dsh_log(id="s1")),
            (
                {"User-Agent": "deepseek-harness/0", "x-deepseek-harness-session-id": "s2"},
                dsh_log(id="s2", parentSession="s1", origin="subagent"),
            ),
        ),
    ],
    ids=["claude", "codex", "opencode", "kimi", "qwen", "dsh"],
)
def test_a_subagent_is_a_conversation_of_its_own_under_its_parent(parent, child):
    parent, child = identify(*parent), identify(*child)
    assert (child.is_subagent, child.parent, child.session) == (True, parent.conversation, "s1")
    assert child.conversation not in (None, parent.conversation)


def test_a_subagent_that_copies_its_parents_history_has_its_name_in_its_title():
    headers = {
        "thread-id": "s2",
        "x-codex-parent-thread-id": "s1",
        "x-codex-turn-metadata": '{"agent_name":"/root/qa"}',
    }
    assert dialects.title_of(history(user("Fix it.")), identify(headers).agent_name) == "/root/qa: Fix it."


def test_subagents_with_no_id_are_told_apart_by_their_openings():
    one, other = (identify(KIMI_SUBAGENT, {"prompt_cache_key": "s1"}, opening) for opening in (b"a", b"b"))
    assert one.conversation != other.conversation


@pytest.mark.parametrize(
    "headers",
    [
        {"User-Agent": "claude-cli/2", "x-claude-code-request-class": "auxiliary"},
        {"x-codex-turn-metadata": '{"request_kind":"compaction"}'},
        {"x-codex-turn-metadata": '{"request_kind":"turn","thread_source":"thread_title"}'},
        {"X-Msh-Client-Metadata": '{"step_reason":"compact"}'},
        {"x-interaction-type": "conversation-compaction"},
        {"User-Agent": "deepseek-harness/0", "x-deepseek-harness-compact": "1"},
    ],
)
def test_side_requests_that_say_so_are_known(headers):
    assert identify(headers).is_aside


@pytest.mark.parametrize(
    ("client", "window", "point"),
    [
        ("claude", 1_000_000, 967_000),
        ("claude", 200_000, 200_000),
        ("codex", 1_050_000, 244_800),
        ("kimi", 262_144, 212_144),
        ("kimi", 1_000_000, 850_000),
        ("kimi", 32_000, 16_000),
        ("pi", 200_000, 183_616),
        ("hermes", 200_000, 150_000),
        ("hermes", 1_000_000, 500_000),
        ("my-agent", 200_000, None),
    ],
)
def test_where_each_client_compacts_by_itself(client, window, point):
    assert dialects.named(client).compaction_point(window) == point


def test_a_session_is_resumed_by_its_id_or_else_as_the_newest():
    assert dialects.named("codex").resume_arguments("a b") == ["resume", "a b"]
    assert dialects.named("codex").resume_arguments() == ["resume", "--last"]
    assert dialects.named("my-agent").resume_arguments("s1") == []


def test_every_launched_client_has_a_dialect():
    assert set(LAUNCHED) <= set(dialects.CLIENTS)
