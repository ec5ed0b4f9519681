"""`--max-spend`: reading the amount, the order to finish, and the refusal."""

import itertools
import json
import os
import signal
import subprocess
import sys
import urllib.request
from types import SimpleNamespace

import pytest

from bili_addon.accounting import spend_limit
from bili_addon.accounting.spend_limit import SpendLimit
from bili_addon.call.spending import FINISH
from tests.folding.rig import SMALL, Rig
from tests.mock.agents import API_ERRORS
from tests.proxy import BILI_LAUNCH, Proxy
from tests.reliability.stored import opened

WAITS = "import os, sys; print(os.environ['HTTP_PROXY'], flush=True); sys.stdin.read()"


@pytest.mark.parametrize(
    ("text", "amount", "in_tokens"),
    [
        *((text, 20, False) for text in ("20", "$20", "20$", " 20 USD ", "20.00", "20 dollars", "20.")),
        (".5", 0.5, False),
        ("1,500", 1500, False),
        ("$20k", 20_000, False),
        *((text, 2e6, True) for text in ("2M", "2m", "2000k", "2,000,000 tokens", "2_000_000t", "2M tokens")),
        ("1.5B", 1.5e9, True),
    ],
)
def test_an_amount_is_read_as_people_type_it(text, amount, in_tokens):
    assert spend_limit.parse(text) == SpendLimit(amount, in_tokens)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *(
            (text, "not an amount")
            for text in ("", "lots", "-5", "nan", "inf", "1e3", "7,50", "€20", "$5 tokens", "20%")
        ),
        ("9" * 400, "not an amount"),
        *((text, "would allow no call") for text in ("0", "$0.00", "0.5 tokens")),
        ("2000000", "dollars or tokens"),
    ],
)
def test_a_bad_amount_is_refused_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        spend_limit.parse(text)


def work_until_refused(agents):
    with pytest.raises(API_ERRORS, match="reached its --max-spend") as refusal:
        for agent in itertools.islice(itertools.cycle(agents), 200):
            agent.step()
    return refusal.value


def tokens_billed(rig):
    return [prompt.usage.input + prompt.usage.output for prompt in rig.provider.prompts]


def test_the_model_is_told_to_finish_and_then_calls_are_refused_once(rig_for, protocol):
    with Proxy(SMALL, flags=["--max-spend", "600k"]) as proxy:
        rig = rig_for(protocol, proxy)
        rig.use("acp_status", {})
        helper = rig.new_agent(session=f"{rig.name}-helper")
        helper.tell("Help with it.")
        error = work_until_refused([rig.agent, rig.agent, rig.agent, helper])
        if protocol == "gemini":
            assert (error.code, error.status) == (400, "FAILED_PRECONDITION")
        else:
            body = error.response.json()
            assert (error.status_code, body["error"]["type"]) == (400, "invalid_request_error")
            assert body.get("type") == ("error" if protocol == "anthropic" else None)
        billed = tokens_billed(rig)
        assert rig.summaries
        assert sum(billed) >= 600_000 > sum(billed) - 2 * max(billed)
        told = [FINISH in prompt.text for prompt in rig.prompts]
        assert 2 <= told.count(True) <= 5
        assert told[-1]
        assert proxy.get("stats")["modelCalls"] == len(rig.agent.turns) + len(helper.turns) + 1


def test_a_limit_in_dollars_stops_at_the_ledgers_sum(rig_for):
    with Proxy(flags=["--max-spend", "$0.10"]) as proxy:
        rig = rig_for("anthropic", proxy)
        work_until_refused([rig.agent])
        proxy.get("stats")
        with opened(proxy) as db:
            prices = [usd for (usd,) in db.execute("SELECT usd FROM calls ORDER BY id")]
        assert sum(prices) >= 0.10 > sum(prices[:-1])


def test_a_call_that_could_not_be_counted_is_refused_with_the_way_out(rig_for):
    with Proxy(flags=["--max-spend", "20"]) as proxy:
        rig = rig_for("chat", proxy, model="house-coder")
        with pytest.raises(API_ERRORS, match="no price is known for this model"):
            rig.step()
        with pytest.raises(API_ERRORS, match="cannot count this call, because several choices"):
            rig.agent.sdk.chat.completions.create(model="gpt-5", n=2, messages=[{"role": "user", "content": "Hi."}])
        assert not rig.provider.prompts
        assert "house-coder, so give --max-spend in tokens" in proxy.get("stats")["warnings"][0]


def test_the_limit_outlives_the_proxy_and_the_exit_summary_says_how_to_go_on(tmp_path):
    command = [BILI_LAUNCH, "--max-spend", "100k", "--", sys.executable, "-c", WAITS]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=tmp_path, text=True, **pipes) as launcher:
        url = "http://" + launcher.stdout.readline().strip().rpartition("@")[2].removeprefix("http://")

        def ask(endpoint):
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/__bili/{endpoint}") as reply:
                return json.load(reply)

        with Rig("chat", SimpleNamespace(url=url)) as rig:
            rig.work(8)
            os.kill(ask("health")["pid"], signal.SIGTERM)
            work_until_refused([rig.agent])
        summary = launcher.communicate("")[1]
    billed = tokens_billed(rig)
    assert sum(billed) >= 100_000 > sum(billed[:-1])
    assert spend_limit.REFUSING in summary
