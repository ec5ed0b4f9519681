"""`bili estimate` prices logs by their usage, and foresees what the real proxy makes of the same session."""

import pytest

from bili_addon.client_logs import estimate, replay
from bili_addon.fold import policy
from bili_addon.fold.policy import Plan
from bili_addon.models.catalogue import lookup
from tests.bench.summaries import compress_arguments
from tests.bench.text import Writer
from tests.folding.rig import bulk
from tests.logs.conftest import bili, data, files_under
from tests.logs.writers import Claude, Pi
from tests.mock import Call, Provider, Reply, Script, Usage
from tests.mock.agents import AGENTS
from tests.proxy import Proxy

ONLY_CLAUDE = pytest.mark.parametrize("writer", [Claude])


def price(usages, model=Claude.model):
    rates = lookup(model, "").rates(0)
    return sum(
        (usage.input - usage.cached - usage.written) * rates.input
        + usage.cached * rates.cache_read
        + usage.written * rates.cache_write
        + usage.output * rates.output
        for usage in usages
    )


def work(log, calls):
    for number in range(calls):
        log.run(f"step {number}", bulk(number))
    return log


def test_the_logged_cost_is_the_usage_at_list_prices(writer, home, project):
    usages = [Usage(20_000, 0, 0, 300), Usage(21_000, 19_000, 0, 50)]
    writer(home, project).say("Go.").run("ls", "a.py", usages[0]).answer("Done.", usages[1])
    total = data("estimate")["total"]
    assert total["loggedUsd"] == pytest.approx(price(usages, writer.model))
    assert (total["sessions"], total["calls"], total["loggedInputTokens"]) == (1, 2, 41_000)


def test_a_long_session_gains_and_a_short_one_is_shown_to_lose(writer, home, project):
    work(writer(home, project).say("The long task."), 120)
    writer(home, project, at=1.8e9).say("The short task.").answer("Done.")
    report = data("estimate")
    long, short = report["sessions"]
    assert (long["title"], short["title"]) == ("The long task.", "The short task.")
    assert long["costs"]["folds"] > 1
    assert long["costs"]["savedShare"] > 0.2
    assert short["costs"]["savedUsd"] < 0
    assert report["gaining"] == 1


@ONLY_CLAUDE
def test_the_page_has_a_plot_and_the_small_print_and_nothing_is_written(log, home):
    work(log.say("\x1b[2J[bold]More."), 120)
    before, folders = files_under(home), set(home.rglob("*"))
    page = bili("estimate").stdout
    assert (files_under(home), set(home.rglob("*"))) == (before, folders)
    assert "█░" in page
    assert "These logs lack tool definitions" in page
    assert "Find the leak." in page


@ONLY_CLAUDE
def test_with_nothing_changed_a_replay_gives_the_logged_bill(writer, home, project, monkeypatch):
    """Whatever happened to the cache: a pause, a partial miss, a smaller prompt, a new tool, a compaction."""
    log = work(writer(home, project).say("Go."), 3)
    log.at += 4000
    usages = [(17_000, 0), (18_000, 14_000), (15_000, 11_000), (30_000, 0), (31_000, 30_000)]
    for prompt, cached in usages:
        log.run("ls", "a.py", Usage(prompt, cached, prompt - cached - 3, 40))
    work(log.compact("A summary."), 3)
    monkeypatch.setattr(policy, "plan", lambda given: Plan(given.view.__class__(given.view.pack, ()), given.meter))
    monkeypatch.setattr(replay, "_tokens_of_our_tools", lambda *_: 0)
    total = data("estimate")["total"]
    assert total["biliInputTokens"] == total["loggedInputTokens"]
    assert total["biliUsd"] == pytest.approx(total["loggedUsd"])


def test_a_fork_and_a_rewind_count_each_call_once(log):
    log.fork().say("Try a lock.").answer("Locked.")
    log.say("Rewrite all of it from the start.").answer("Rewritten.").rewind()
    if log.name != "opencode":  # which deletes rewound messages at the next prompt
        log.say("Wait.")
    report = data("estimate")
    assert (report["total"]["calls"], report["unreplayedCalls"]) == (4, 1)


@ONLY_CLAUDE
def test_a_sub_agent_counts_for_its_session(log, home, project):
    Claude(home, project, parent=log).say("Count.").answer("Seven.")
    assert [session["costs"]["calls"] for session in data("estimate")["sessions"]] == [3]


@pytest.mark.parametrize(("trigger", "spared"), [("auto", True), ("manual", False)])
def test_only_an_automatic_compaction_is_spared(home, project, trigger, spared):
    log = work(Claude(home, project).say("Go."), 100)
    before = data("estimate")["total"]["biliInputTokens"]
    log.write_compaction("A summary.", trigger)
    log.answer("Done.", Usage(12_100, 12_000, 100, 10))
    assert (data("estimate")["total"]["biliInputTokens"] - before > 15_000) == spared


def test_a_model_with_no_price_is_left_out_and_named(home, project, monkeypatch):
    monkeypatch.setattr(Pi, "model", "home-made")
    Pi(home, project).say("Go.").answer("Done.")
    assert "no price is known for home-made" in bili("estimate").stdout
    Claude(home, project).say("Go.").answer("Done.")
    report = data("estimate")
    assert (report["total"]["calls"], report["unpricedCalls"]) == (1, {"home-made": 1})


@ONLY_CLAUDE
def test_an_unfinished_count_of_output_is_estimated(log):
    logged = data("estimate")["total"]["loggedUsd"]
    log.say("Explain.").answer("word " * 3000, Usage(1, 0, 0, 1))
    *earlier, last = log.file.read_text().splitlines(keepends=True)
    log.file.write_text("".join(earlier) + last.replace('"end_turn"', "null"))
    report = data("estimate")
    assert report["estimatedOutputs"] == 1
    assert report["total"]["loggedUsd"] - logged > price([Usage(output=3000)])


@ONLY_CLAUDE
def test_only_tools_that_no_log_calls_count_as_dormant(log, home, project):
    def saved(*names):
        tools = [{"name": name, "description": "Big. " * 4000, "input_schema": {"type": "object"}} for name in names]
        log.append({"type": "api-request-shape", "shape": {"tools": tools}})
        return data("estimate")["total"]["savedUsd"]

    assert saved("unused") == saved("bash")  # too few calls to tell
    for _ in range(40):
        log.run("true", "")
    assert saved("unused") > 0 > saved("bash")


@ONLY_CLAUDE
def test_the_model_of_the_client_alone_is_compared_with_the_log(log):
    work(log, 10)
    assert abs(data("estimate")["modelCheck"]["inputUsdError"]) < 0.001
    log.answer("A miss that no model foresees.", Usage(log._context, 0, log._context, 10))
    check = data("estimate")["modelCheck"]
    assert check["cacheWritesError"] < -0.3
    assert check["cacheReadsError"] > 0.05


@ONLY_CLAUDE
def test_the_users_budget_applies(log):
    work(log, 60)
    assert data("estimate", "--budget", "20k")["total"]["folds"] > data("estimate")["total"]["folds"]


def test_several_processes_give_the_same_estimate(log, writer, home, project, monkeypatch):
    work(writer(home, project, at=1.8e9).say("Go."), 5)
    alone = data("estimate")
    monkeypatch.setattr(estimate, "_LOGS_A_PROCESS", 1)
    assert data("estimate") == alone


def test_with_no_logs_it_says_so():
    assert "No logs" in bili("estimate").stdout
    assert data("estimate")["sessions"] == []


def test_the_estimate_is_near_what_the_real_proxy_saves(home, project, monkeypatch):
    """The same script is run alone, to write a log, and through a proxy. The mock bills both."""
    calls, writer = 110, Writer("estimate")

    def summary(prompt):
        return Reply(calls=[Call("compress", compress_arguments(prompt.items[-1].text, writer, 0))])

    def run(through):
        steps = [
            Reply(f"Step {number}.", calls=[Call("bash", {"command": f"step {number}"})]) for number in range(calls)
        ]
        with Provider(Script(steps, summary)) as provider:
            options = {"model": Claude.model, "system": bulk("system", 500), "stream": False}
            agent = AGENTS["anthropic"](through + provider.url, tools=lambda call: bulk(call.text), **options)
            agent.say("Go.")
        assert not provider.rejections
        return agent.turns, price(prompt.usage for prompt in provider.prompts)

    turns, alone_usd = run("")
    log = Claude(home, project).say("Go.")
    for turn in turns[:-1]:
        log.run(turn.calls[0].parsed["command"], bulk(turn.calls[0].text), turn.usage, turn.text)
    log.answer(turns[-1].text, turns[-1].usage)
    with Proxy() as proxy:
        _, bili_usd = run(f"{proxy.url}/bili/")
    monkeypatch.setattr(replay, "RECALL_TOKENS", 0)  # the script recalls nothing
    total = data("estimate")["total"]
    assert total["loggedUsd"] == pytest.approx(alone_usd)
    assert total["savedShare"] == pytest.approx(1 - bili_usd / alone_usd, abs=0.05)
