"""What is learned from usage reports: the window, the model behind a name, the cache, and the price of a summary."""

import json

import msgspec
import pytest

from bili_addon.config import Compress
from bili_addon.fold.meter import Meter
from bili_addon.fold.observed import CacheRecord
from bili_addon.models.experience import Experience
from bili_addon.models.registry import Model
from tests.bench.rig import Clock
from tests.folding.rig import bili, bulk
from tests.folding.test_windows import window_of
from tests.mock import Reply, Usage
from tests.mock.cache import PrefixCache
from tests.mock.exchange import Exchange
from tests.proxy import Proxy, wait_for
from tests.reliability.stored import newest_state, opened
from tests.reliability.test_accounting import ledger

ROOMY = {"window": 10**6}
CONTEXT = 16_384


class Reporting(PrefixCache):
    """A cache whose usage passes through `change` before it is reported."""

    def __init__(self, change):
        super().__init__()
        self.change = change

    def longest_match(self, *arguments, **options):
        return self.change(super().longest_match(*arguments, **options))

    def marked_match(self, *arguments, **options):
        return self.change(super().marked_match(*arguments, **options))


@pytest.fixture(scope="module")
def clock():
    return Clock()


@pytest.fixture(scope="module")
def clocked_proxy(clock):
    with Proxy(env=clock.env) as proxy:
        yield proxy


def meter_of(rig) -> Meter:
    ledger(rig)
    return newest_state(rig).meter


def experience_of(rig):
    rig.proxy.get("stats")
    with opened(rig.proxy) as db:
        select = "SELECT value FROM facts WHERE subject = ? AND name = ?"
        row = db.execute(select, (rig.provider.url.partition("//")[2], f"usage of {rig.agent.model}")).fetchone()
    return json.loads(row[0]) if row else {}


@pytest.mark.parametrize("kept", [CONTEXT // 2 + 2, CONTEXT], ids=["keeps half", "keeps all that fits"])
def test_a_server_that_truncates_in_silence_is_found_out_and_gets_smaller_requests(
    rig_for, protocol, default_proxy, kept
):
    rig = rig_for(protocol, default_proxy, rules=ROOMY, model=f"house-coder-{protocol}")
    rig.provider.cache = Reporting(lambda usage: usage if usage.input <= CONTEXT else Usage(kept))
    rig.work(24)
    assert 2 <= sum(prompt.tokens > CONTEXT for prompt in rig.prompts) <= 4
    assert rig.prompts[-1].tokens < CONTEXT
    assert "silently truncate" in bili(default_proxy, "status")


def test_a_gateway_that_always_reports_the_same_usage_does_not_shrink_a_known_window(rig_for, default_proxy):
    rig = rig_for("anthropic", default_proxy, rules=ROOMY, model="claude-haiku-4-5")
    rig.provider.cache = Reporting(lambda usage: Usage(5000))
    rig.work(12)
    assert window_of(rig) == 200_000


def test_thinking_that_each_user_message_drops_is_not_taken_for_truncation(rig_for, default_proxy):
    rig = rig_for("chat", default_proxy, rules=ROOMY, model="house-thinker")
    rig.work(3)
    level = rig.prompts[-1].usage.input
    rig.provider.cache = Reporting(lambda usage: Usage(level))
    for number in range(4):
        rig.step(Reply(f"Part {number} is done.", "Let me think. " * 200))
        rig.agent.tell("Go on.")
        rig.provider.cache = Reporting(lambda usage, number=number: Usage(level + 1500 - number))
    assert "truncates_above" not in experience_of(rig)


@pytest.mark.parametrize("says_so", [True, False], ids=["marked", "unmarked"])
def test_usage_that_sums_the_providers_own_rounds_is_billed_but_is_no_size(rig, says_so):
    rig.work(5)
    if not says_so:
        rig.provider.cache = Reporting(lambda usage: usage._replace(input=usage.input * 8, cached=usage.input * 7))
    rig.step(Reply("Nothing useful.", searches=2 * says_so))
    assert meter_of(rig).count.sent_tokens == pytest.approx(rig.prompts[-1].tokens, rel=0.1)
    row = ledger(rig)[-1]
    assert row["fresh"] + row["cached"] + row["written"] == rig.prompts[-1].usage.input
    assert row["alone_usd"] == pytest.approx(row["usd"], rel=0.1)


@pytest.mark.parametrize(
    ("protocol", "path", "page"),
    [
        ("anthropic", "/v1/models/house-1", {"id": "house-1", "max_input_tokens": 345_000}),
        ("gemini", "/v1/models/house-1", {"inputTokenLimit": 345_000}),
        ("responses", "/v1/models", {"data": [{"id": "house-1", "context_window": 345_000}]}),
    ],
)
def test_the_provider_is_asked_about_a_model_that_the_table_lacks(rig_for, default_proxy, protocol, path, page):
    rig = rig_for(protocol, default_proxy, model="house-1")
    rig.provider.pages = {path: page}
    assert window_of(rig) == 345_000


@pytest.mark.parametrize(
    ("protocol", "asked", "served", "read_price", "window"),
    [
        ("chat", "team-deployment", "gpt-4o-2024-08-06", 1.25, 128_000),
        ("responses", "prod", "gpt-5-2025-08-07", 0.125, 272_000),
        ("anthropic", "claude-opus-5-6", "gpt-5", 0.125, 272_000),
    ],
)
def test_a_deployment_or_an_alias_is_priced_and_sized_as_the_model_that_replies(
    rig_for, monkeypatch, protocol, asked, served, read_price, window
):
    monkeypatch.setattr(Exchange, "model", served)
    with Proxy() as proxy:
        rig = rig_for(protocol, proxy, model=asked)
        rig.step()
        assert ledger(rig)[0]["read_price"] * 1e6 == pytest.approx(read_price)
        proxy.restart()
        assert window_of(rig) == window


def test_the_hit_rate_is_what_the_provider_delivers(rig_for, protocol, default_proxy):
    rig = rig_for(protocol, default_proxy, rules=ROOMY)
    rig.lines = 20
    rig.work(4)
    assert meter_of(rig).cache.hit_rate == 1
    for number in range(24):
        if number % 2:
            rig.provider.cache.expire()
        rig.step()
    assert meter_of(rig).cache.hit_rate == pytest.approx(0.62, abs=0.08)


def test_one_early_miss_says_little_and_a_run_of_them_says_that_there_is_no_cache():
    record = CacheRecord().after_chance(1, read_nothing=True)
    assert record.hit_rate == 0.8
    for _ in range(3):
        record = record.after_chance(1, read_nothing=True)
    assert record.hit_rate == 0


@pytest.mark.parametrize(
    ("pauses", "life"),
    [
        ([], 300),
        ([(200, False)], 300),
        ([(200, False), (100, True), (150, False)], 199),
        ([(200, False), (150, False), (250, True)], 300),
        ([(900, True)], 3600),
        ([(900, True), (1900, False), (2000, False)], 1999),
        ([(4000, True), *[(100, True)] * 40], 8000),
    ],
)
def test_the_life_of_a_cache_follows_from_the_pauses_that_it_outlasted(pauses, life):
    seen = Experience()
    for pause, lasted in pauses:
        seen = seen.after_pause(300, pause, lasted)
    assert (seen.cache_seconds(300), seen.cache_seconds(12 * 3600)) == (life, 12 * 3600)


def test_a_cache_that_dies_early_is_learned_and_remembered(rig_for, clock):
    with Proxy(env=clock.env) as proxy:
        rig = rig_for("chat", proxy, rules=ROOMY)
        rig.work(5)
        for _ in range(3):
            clock.advance(400)
            rig.provider.cache.expire()
            rig.work(2)
            proxy.restart() if len(rig.prompts) == 9 else ledger(rig)
        assert [row["cause"] for row in ledger(rig) if row["missed"]][:2] == ["unknown", "unknown"]
        clock.advance(500)
        rig.provider.cache.expire()
        rig.step()
        assert ledger(rig)[-1]["cause"] == "expiry"


@pytest.mark.parametrize("kept_warm", [True, False])
def test_a_clients_warm_up_call_keeps_a_pause_from_being_taken_for_a_free_fold(
    rig_for, clocked_proxy, clock, kept_warm
):
    rig = rig_for("anthropic", clocked_proxy, rules=ROOMY, model="claude-fable-5-1")
    rig.lines = 400
    rig.work(6)
    create = rig.agent.sdk.messages.create
    for _ in range(2):
        clock.advance(240)
        if kept_warm:
            rig.agent.sdk.messages.create = lambda **request: create(**request | {"max_tokens": 1})
            rig.step(Reply("."), agent=rig.agent.fork())
            rig.agent.sdk.messages.create = create
            ledger(rig)
    if not kept_warm:
        rig.provider.cache.expire()
    rig.step()
    last = [row for row in ledger(rig) if row["kind"] == "turn"][-1]
    assert (last["cause"], last["fold_step"]) == ("", "") if kept_warm else last["cause"] == "expiry"


@pytest.mark.parametrize(("cached", "price"), [(True, 0.1), (False, 1)])
def test_what_a_summary_call_cost_is_kept_for_the_next(rig_for, cached, price):
    rig = rig_for("chat", model="gpt-5.4")
    summarise = rig.summary

    def summary(prompt):
        if not cached:
            rig.provider.cache.expire()
        return summarise(prompt)

    rig.summary = summary
    rig.work_until_folded()
    seen = wait_for(lambda: experience_of(rig))
    assert seen["summary_read"] == pytest.approx(price, abs=0.06)
    assert seen["summary_tokens"] == rig.summaries[0].usage.output


def test_the_running_balance_agrees_with_the_ledger(rig):
    rig.work_until_folded()
    rig.lines = 1
    ledger(rig)
    rig.work(2)
    rows, balance = ledger(rig), meter_of(rig).baseline
    assert {row["kind"] for row in rows} == {"turn", "summary"}
    share = sum(row["usd"] for row in rows) / sum(row["alone_usd"] for row in rows)
    assert balance.spent / balance.alone_cost == pytest.approx(share, rel=0.001)


@pytest.mark.parametrize(
    ("name", "host", "asked", "life"),
    [
        ("claude-opus-5", "api.anthropic.com", 300, 300),
        ("claude-opus-5", "api.anthropic.com", 3600, 3600),
        ("anthropic/claude-opus-5", "openrouter.ai", None, 300),
        ("claude-opus-5", "api.deepseek.com", 300, 12 * 3600),
        ("deepseek-v4-pro", "api.deepseek.com", None, 12 * 3600),
        ("qwen3-coder-plus", "dashscope.aliyuncs.com", 300, 300),
        ("kimi-k3", "api.moonshot.ai", 300, 3600),
        ("gpt-6-sol", "api.openai.com", 12 * 3600, 12 * 3600),
    ],
)
def test_the_life_that_a_cache_is_expected_to_have_depends_on_host_and_request(name, host, asked, life):
    assert Model.from_tables(name, f"https://{host}/v1", Compress()).cache_seconds(asked) == life


def test_where_a_client_compacts_is_learned_from_two_compactions_that_agree_and_forgotten_when_it_goes_on(
    rig_for, default_proxy
):
    rig = rig_for("anthropic", default_proxy, rules=ROOMY)
    sizes = []
    for number in range(2):
        rig.work(8)
        sizes.append(rig.prompts[-1].usage.input)
        summary = bulk(f"summary {number}", 12)
        compacting = rig.agent.fork(headers={"x-claude-code-request-class": "compaction"})
        compacting.tell("Sum up the work so far.")
        rig.step(Reply(summary), agent=compacting)
        rig.agent.history.clear()
        rig.agent.tell(f"This session is being continued from a previous conversation. Summary:\n{summary}")
        rig.step()

    def point():
        return msgspec.convert(experience_of(rig), Experience).compaction_point("claude")

    assert wait_for(point) == min(sizes)
    rig.work(14)
    wait_for(lambda: not point())
