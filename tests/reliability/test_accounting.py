"""What the client, the ledger and the next call are told about size."""

import json

import pytest

from tests.mock import SUMMARY, Call, Reply
from tests.mock.cache import PrefixCache
from tests.proxy import wait_for
from tests.reliability.raw import next_request
from tests.reliability.stored import newest_state, opened


def ledger(rig):
    """Once it has a row for each request that the provider answered."""

    def rows():
        with opened(rig.proxy) as db:
            select = "SELECT calls.* FROM calls JOIN conversations c ON c.id = conversation WHERE instr(title, ?)"
            found = db.execute(select + " ORDER BY calls.id", (rig.name,)).fetchall()
        return len(found) == len(rig.provider.prompts) and found

    return wait_for(rows)


def test_the_ledger_holds_every_token_billed_and_the_client_is_told_the_last_rounds_size(rig):
    rig.lines = 250
    rig.work_until_folded()
    folds = len(rig.folds())
    rig.lines = 1
    rig.step(*[Reply(calls=[Call("acp_status")])] * 3)
    assert rig.agent.usage.input == rig.prompts[-1].usage.input
    rig.step()
    assert len(rig.folds()) == folds
    booked = [(row["fresh"] + row["cached"] + row["written"], row["cached"], row["output"]) for row in ledger(rig)]
    billed = [(prompt.usage.input, prompt.usage.cached, prompt.usage.output) for prompt in rig.provider.prompts]
    assert sorted(booked) == sorted(billed)


def test_a_lost_cache_is_charged_to_the_client_alone_once(rig_for, default_proxy):
    rig = rig_for("anthropic", default_proxy, rules={"window": 10**6})
    rig.lines = 250
    rig.work_until_folded()
    rig.lines = 1
    rig.work(2)
    rig.provider.cache = PrefixCache()
    rig.work(2)
    usual, lost, after = [row["alone_usd"] for row in ledger(rig) if row["kind"] == "turn"][-3:]
    assert lost > 5 * usual
    assert after == pytest.approx(usual, rel=0.1)


@pytest.mark.parametrize(
    ("protocol", "path"),
    [
        ("anthropic", "/v1/messages/count_tokens"),
        ("responses", "/v1/responses/input_tokens"),
        ("gemini", "/v1beta/models/gemini-3.8-flash:countTokens"),
    ],
)
def test_counting_tokens_describes_the_folded_request_and_changes_nothing(rig_for, protocol, path):
    rig = rig_for(protocol, rules={"needs_key": False})
    rig.lines = 250
    rig.work_until_folded()
    ledger(rig)
    request = next_request(rig)
    body = {key: value for key, value in json.loads(request.body).items() if key not in ("stream", "max_tokens")}
    body = {"generateContentRequest": body} if protocol == "gemini" else body
    before = newest_state(rig)
    request._replace(path=path, body=json.dumps(body)).send(rig.url).raise_for_status()
    assert newest_state(rig) == before
    assert SUMMARY in rig.provider.counts[0].text


def test_a_larger_request_that_succeeds_corrects_a_learned_window(rig_for, default_proxy):
    def source():
        with opened(rig.proxy) as db:
            return db.execute("SELECT tokens FROM windows WHERE model = ?", (rig.name,)).fetchall()

    rig = rig_for("chat", default_proxy, rules={"window": 10**6})
    rig.agent.model = rig.name
    rig.work(9)
    rig.step(Reply(status=400, error="This model's maximum context length is 8000 tokens."))
    wait_for(source)
    rig.agent.system = "Instructions are never cut. " * 1000
    rig.step()
    wait_for(lambda: not source())


def test_text_that_is_dense_in_tokens_never_overflows(rig):
    rig.agent.tools = lambda call: "".join(chr(0x4E00 + hash((call.text, n)) % 9000) for n in range(4000))
    rig.work(14)
    assert rig.folds()
