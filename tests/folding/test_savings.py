"""The reported saving claims nothing that the client alone would not really have paid."""

import threading
from dataclasses import replace

import pytest

from bili_addon.reports import totals
from tests.folding.rig import bulk
from tests.mock import Reply, summarise
from tests.mock.models import deaf
from tests.proxy import Proxy, wait_for
from tests.reliability.stored import opened
from tests.reliability.test_accounting import ledger
from tests.wire.test_dormant_tools import with_history

ROOMY = {"window": 10**6}
CLAUDE_CODE = {"user-agent": "claude-cli/2.1.358 (external, cli)"}


class Escape(Exception):
    """The user presses Esc."""


@pytest.fixture(scope="module")
def seasoned_proxy():
    """It has seen enough calls to make tools dormant, and has a budget, so it never leaves folding to the client."""
    with Proxy({"compress": {"budget": 60_000}}) as proxy:
        yield with_history(proxy)


def rows_of(rig, kind):
    rig.proxy.get("stats")
    with opened(rig.proxy) as db:
        select = """SELECT calls.* FROM calls JOIN conversations c ON c.id = conversation
            WHERE instr(title, ?) AND kind = ? ORDER BY calls.id"""
        return db.execute(select, (rig.name, kind)).fetchall()


def totals_of(rig):
    conversation = rows_of(rig, "turn")[0]["conversation"]
    with opened(rig.proxy) as db:
        return totals.of(db, "conversation", conversation)


def escape(_delta):
    raise Escape


def test_an_interrupted_reply_adds_no_saving_and_is_not_priced_as_a_lost_cache(rig_for, protocol, default_proxy):
    rig = rig_for(protocol, default_proxy, rules=ROOMY)
    rig.lines = 250
    rig.work_until_folded()
    rig.lines = 1
    rig.work(2)
    usual, turns = ledger(rig)[-1], len(rows_of(rig, "turn"))
    assert usual["alone_usd"] > usual["usd"]
    for pressed in range(1, 3):
        with pytest.raises(Escape):
            rig.step(Reply("Let me see.", gate=threading.Event()), agent=rig.agent.fork(on_text=escape))
        wait_for(lambda pressed=pressed: len(rows_of(rig, "turn")) == turns + pressed)
        row = rows_of(rig, "turn")[-1]
        assert row["alone_usd"] == row["usd"] < 1.5 * usual["usd"]
    rig.step()
    row = ledger(rig)[-1]
    assert row["alone_usd"] - row["usd"] == pytest.approx(usual["alone_usd"] - usual["usd"], rel=0.1)


def test_dormant_tools_count_in_the_saving_by_what_they_would_have_been_billed(rig_for, protocol, seasoned_proxy):
    def with_unused_tools(agent):
        declarations = agent.declarations

        def declare(*arguments, **fields):
            usual = declarations(*arguments, **fields)
            described = [f"Draws a chart. {bulk(number)}" for number in range(12)]
            return usual + [usual[0] | {"name": f"chart{n}", "description": text} for n, text in enumerate(described)]

        agent.declarations = declare
        return agent

    system = bulk("system", 300)
    ours, alone = (rig_for(protocol, seasoned_proxy, rules=ROOMY, system=system) for _ in range(2))
    alone.url = alone.provider.url
    alone.agent = alone.new_agent(system=system)
    alone.agent.tell(f"Work on task {alone.name}.")
    for rig in (ours, alone):
        rig.work(5, with_unused_tools(rig.agent))
    billed = [prompt.usage.input for prompt in alone.prompts]
    assert ours.prompts[0].usage.input < billed[0] / 2
    assert [row["kind"] for row in ledger(ours)] == ["turn"] * 5
    assert [row["alone_tokens"] for row in ledger(ours)] == pytest.approx(billed, rel=0.07)
    assert totals_of(ours).saved_pct > 30


def test_a_result_that_no_window_would_take_is_no_saving(rig):
    rig.work(3)
    rig.run("bash", {"command": "cat dump"}, bulk("dump", 200) * 450)
    rig.work(3)
    assert max(row["alone_tokens"] for row in ledger(rig)) <= 40_000
    assert totals_of(rig).saved_pct < 10


@pytest.mark.parametrize(("headers", "highest"), [(CLAUDE_CODE, 260_000), ({}, 200_000)], ids=["claude", "unknown"])
def test_the_client_alone_compacts_where_that_client_would(rig_for, seasoned_proxy, headers, highest):
    rig = rig_for("anthropic", seasoned_proxy, rules=ROOMY, headers=headers, session=None)
    rig.lines = 500
    rig.work(28)
    assert highest * 0.8 < max(row["alone_tokens"] for row in rows_of(rig, "turn")) < highest


@pytest.mark.parametrize(
    ("answer", "billed"), [(deaf, True), (lambda prompt: Reply(status=500), False)], ids=["no summary", "refused"]
)
def test_a_summary_call_that_fails_is_in_the_ledger(rig, answer, billed):
    rig.summary = answer
    while not rig.summaries:
        rig.step()
    row = wait_for(lambda: rows_of(rig, "summary"))[0]
    assert (row["outcome"], row["usd"] > 0) == ("failed", billed)
    assert totals_of(rig).failed_summaries >= 1


def test_a_summary_call_that_we_cancel_is_in_the_ledger_with_its_prompt(rig):
    rig.summary = lambda prompt: replace(summarise(prompt), gate=threading.Event(), gate_after=0)
    while not (rig.summaries and rig.summaries[0].usage):
        rig.step()
    rig.step(Reply(status=429), Reply("Fine."))
    row = wait_for(lambda: rows_of(rig, "summary"))[0]
    assert row["outcome"] == "cancelled"
    assert row["fresh"] + row["cached"] + row["written"] == pytest.approx(rig.summaries[0].usage.input, rel=0.15)
    assert row["cached"] > 0


def at_host(rig, proxy, host, **agent):
    """Send the rig's calls to a provider's real name. The proxy's own upstream proxy leads every name to the mock."""
    rig.proxy, rig.url = proxy, f"{proxy.url}/bili/http://{host}"
    rig.agent = rig.new_agent(**agent)
    rig.agent.tell(f"Work on task {rig.name}.")


def test_a_plan_that_counts_requests_is_spared_needless_summaries_and_is_reported_in_requests(rig_for):
    rig = rig_for("gemini", rules=ROOMY)
    with Proxy(env={"HTTP_PROXY": rig.provider.proxy_url}) as proxy:
        at_host(rig, proxy, "cloudcode-pa.googleapis.com")
        rig.lines = 250
        rig.work(25)
        rig.use("acp_status", {})
        assert not rig.summaries
        assert (
            totals_of(rig).headline == "used 27 requests of the plan's instead of about 26: lost 1 request, estimated"
        )


def test_on_copilot_only_what_the_user_began_counts_as_a_request(rig_for):
    rig = rig_for("chat", rules=ROOMY)
    with Proxy(env={"HTTP_PROXY": rig.provider.proxy_url}) as proxy:
        at_host(rig, proxy, "api.githubcopilot.com", headers={"x-initiator": "user"})
        rig.use("acp_status", {})
        rig.agent.headers = {"x-initiator": "agent"}
        rig.work(3)
        assert [prompt.headers["x-initiator"] for prompt in rig.prompts] == ["user", *["agent"] * 4]
        assert totals_of(rig).headline.endswith("; 1 request of the plan's instead of about 1")
