"""Windows and prices, from the real table."""

from dataclasses import astuple

import pytest

from bili_addon.models.catalogue import lookup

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


def test_a_model_with_no_cache_prices_pays_for_input():
    assert per_million(lookup("gpt-4", OPENAI).rates(0)) == [30, 30, 30, 30, 60]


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
