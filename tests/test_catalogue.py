"""Windows and prices, from the real table."""

from dataclasses import astuple

import pytest

from bili_addon.config import Compress
from bili_addon.models import names
from bili_addon.models.catalogue import lookup
from bili_addon.models.registry import Model

ANTHROPIC = "https://api.anthropic.com/v1/messages"
OPENAI = "https://api.openai.com/v1/responses"
ROUTER = "https://openrouter.ai/api/v1/chat/completions"
GATEWAY = "https://llm.example.com/v1/chat/completions"
LOCAL = "http://127.0.0.1:8080/v1/chat/completions"


def per_million(rates):
    return pytest.approx([rate * 1e6 for rate in astuple(rates)])


@pytest.mark.parametrize(
    ("model", "url", "window"),
    [
        ("claude-sonnet-4-5-20250929", ANTHROPIC, 200_000),
        ("claude-sonnet-4-5[1m]", ANTHROPIC, 1_000_000),
        ("anthropic/claude-sonnet-4.5", ROUTER, 200_000),
        ("anthropic/claude-sonnet-4.6", ROUTER, 1_000_000),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", GATEWAY, 200_000),
        ("claude-sonnet-4-5", LOCAL, 200_000),
        ("gpt-5", OPENAI, 272_000),
        ("openai/GPT-5.4", GATEWAY, 922_000),
        ("gpt-4o", OPENAI, 128_000),
        ("models/gemini-2.5-pro", "https://generativelanguage.googleapis.com/v1beta", 1_048_576),
    ],
)
def test_the_window_is_what_input_may_use(model, url, window):
    listing = lookup(model, url)
    assert (listing.window, listing.known) == (window, True)


def test_prices_rise_above_a_step():
    listing = lookup("claude-sonnet-4-5", ANTHROPIC)
    assert listing.steps == (200_000,)
    assert per_million(listing.rates(200_000)) == [3, 0.3, 3.75, 6, 15]
    assert per_million(listing.rates(200_001)) == [6, 0.6, 7.5, 12, 22.5]


def test_a_missing_cache_price_is_not_taken_for_a_missing_discount():
    assert per_million(lookup("gpt-4", OPENAI).rates(0)) == [30, 3, 30, 30, 60]


@pytest.mark.parametrize(
    ("model", "url", "window"),
    [
        ("gemini-3.1-pro-preview-customtools", "https://generativelanguage.googleapis.com/v1beta", 1_048_576),
        ("kimi-for-coding", "https://api.kimi.com/coding/v1/chat/completions", 1_048_576),
        ("qwen4-max", "https://dashscope.aliyuncs.com/compatible-mode/v1/chat/completions", 1_000_000),
        ("claude-mythos-5-1", ANTHROPIC, 1_000_000),
        ("claude-haiku-4-9", ANTHROPIC, 200_000),
        ("claude-fable-5.2", "https://api.githubcopilot.com/chat/completions", 1_000_000),
        ("prod-gpt-5.4", "https://team.openai.azure.com/openai/v1/responses", 922_000),
        ("gpt-6.1-sol", "https://chatgpt.com/backend-api/codex/responses", 258_400),
        ("gpt-9", "https://chatgpt.com/backend-api/codex/responses", 258_400),
    ],
)
def test_a_model_with_no_window_of_its_own_gets_its_hosts_or_a_relatives(model, url, window):
    listing = lookup(model, url)
    assert (listing.window or listing.related_window) == window


@pytest.mark.parametrize("host", ["api.deepseek.com", "api.z.ai", "api.moonshot.ai", "dashscope.aliyuncs.com"])
def test_claudes_name_on_a_host_with_models_of_its_own_gives_no_price_window_or_binding(host):
    model = Model.from_tables("claude-opus-5-6[1m]", f"https://{host}/anthropic/v1/messages", Compress())
    assert (model.listing.known, model.guessed, model.binds_thinking) == (False, True, False)


@pytest.mark.parametrize(
    ("name", "family", "version", "binds", "ratio"),
    [
        ("claude-3-5-sonnet-20241022", "claude", (3, 5), False, 2.8),
        ("claude-sonnet-4-20250514", "claude", (4, 0), False, 2.8),
        ("us.anthropic.claude-opus-4-7-v1:0", "claude", (4, 7), False, 2.3),
        ("claude-opus-5@20261001", "claude", (5, 0), False, 2.3),
        ("anthropic/Claude-Fable-5.1:beta", "claude", (5, 1), True, 2.3),
        ("claude-sonnet-5-5[1m]", "claude", (5, 5), True, 2.3),
        ("claude-opus-latest", "claude", None, True, 2.3),
        ("models/gemini-3.1-pro-preview", "gemini", (3, 1), False, 2.8),
        ("gpt-5.6-sol", "gpt", (5, 6), False, 3.3),
        ("gpt-oss-20b", "gpt", None, False, 3.3),
        ("qwen3-30b-a3b", "qwen", (3, 0), False, 3.3),
        ("kimi-k2-0905", "kimi", (2, 0), False, 3.3),
        ("", "", None, False, 3.3),
    ],
)
def test_a_name_gives_the_family_the_version_and_their_traits(name, family, version, binds, ratio):
    read = names.parse(name)
    assert (read.family, read.version, read.binds_thinking, read.bytes_per_token) == (family, version, binds, ratio)


@pytest.mark.parametrize(
    ("model", "url", "rates"),
    [
        ("house-coder", GATEWAY, [1, 0.1, 1, 1, 4]),
        ("", "", [1, 0.1, 1, 1, 4]),
        ("gpt-oss-20b", LOCAL, [1, 0.1, 1, 1, 4]),
        ("claude-limerick-1", ANTHROPIC, [1, 0.1, 1.25, 2, 5]),
    ],
)
def test_an_unknown_or_local_model_gets_typical_ratios_and_no_window(model, url, rates):
    listing = lookup(model, url)
    assert (listing.window, listing.known) == (None, False)
    assert per_million(listing.rates(500_000)) == rates
