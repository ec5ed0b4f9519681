"""`bili status`, `watch`, `cache`, the open endpoints and the exit summary."""

import json
import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

from bili_addon import paths
from bili_addon.reports.health import judge
from bili_launcher.demo import provider, story
from bili_launcher.demo.model import Storyteller
from tests.proxy import BILI, Proxy, wait_for
from tests.reports.conftest import bili, data, refusal, talk


def test_with_nothing_running_or_stored_status_says_how_to_start():
    assert "No proxy is running. `bili-launch CLIENT`" in bili("status").stdout
    assert bili("status", "--line").stdout == "bili not running\n"
    assert "no conversation is stored yet" in refusal("cache")


def test_status_goes_from_no_traffic_to_managed_and_names_an_unused_provider_entry(home):
    with Proxy(home=home, config={"providers": {"https://unused.example": {}}}) as proxy:
        assert data("status")["proxies"][0]["state"] == "no model traffic"
        talk(proxy)
        first, second, *_ = bili("status").stdout.splitlines()
    assert "managing · 2 calls seen and managed" in first
    assert "unused.example" in second


def test_status_says_why_calls_pass_through(home):
    with Proxy(home=home, flags=["--passthrough"]) as proxy:
        talk(proxy)
        (health,) = data("status")["proxies"]
    assert health["state"] == "passing through"
    assert "2 passed through: passthrough" in health["detail"]


def test_status_still_answers_when_the_store_is_damaged(home):
    (paths.private_dir(paths.data_dir()) / "bili.db").write_bytes(b"not a database" * 100)
    with Proxy(home=home) as proxy:
        talk(proxy)
        report = data("status")
    assert "cannot use the store" in report["storeError"]
    assert any("bili doctor" in warning for warning in report["proxies"][0]["warnings"])


def test_a_proxy_older_than_the_installed_version_is_reported(home, tmp_path):
    with Proxy(home=home, env={"PYTHONPATH": tmp_path}) as proxy:
        newer = tmp_path / "bili_launch-99.0.dist-info"
        newer.mkdir()
        (newer / "METADATA").write_text("Name: bili-launch\nVersion: 99.0\n")
        assert proxy.get("status")["diskVersion"] == "99.0"
        assert any("older than the installed code" in text for text in judge(proxy.get("stats")).warnings)


def test_open_endpoints_count_this_run_and_hold_no_conversation_text(stored, home):
    with Proxy(home=home) as proxy:
        talk(proxy, "confidential task", ["confidential result"] * 6)
        wait_for(lambda: proxy.get("stats")["totals"]["calls"] == 7)
        unlocked = build_opener(ProxyHandler({}))
        texts = [unlocked.open(f"{proxy.url}/__bili/{name}").read().decode() for name in ("stats", "status", "health")]
        (report,) = proxy.get(f"cache-report?session={stored.long[:6]}")["reports"]
    (session,) = json.loads(texts[0])["sessions"]
    assert session["requests"] == 7
    assert {"contextTokens", "contextWindow", "inputTokens", "cachedTokens", "cacheHitPct"} <= set(session)
    assert not any(word in "".join(texts) for word in ("confidential", "bash", "billing"))
    assert "have paid back" in report["report"]


def test_status_shows_this_projects_window_budget_and_saving(stored):
    text = bili("status").stdout
    for expected in (stored.long[:8], "the newest in this project", "200,000 · ", "dynamic", "measured", "saved $"):
        assert expected in text
    assert "/60K · " in bili("status", "--line").stdout


def test_outside_a_project_the_newest_of_all_is_taken_and_said_to_be(stored, tmp_path):
    report = data("status", cwd=tmp_path)
    assert (report["session"]["conversation"]["id"], report["chosenAs"][:17]) == (stored.halved, "the newest of all")
    assert "no conversation's id begins with 'zz'" in refusal("status", "--session", "zz")


def test_the_cache_report_reconciles_with_the_ledger(stored):
    report = data("cache")
    sums = report["totals"]
    assert sum(cause["tokens"] for cause in report["causes"]) == sums["freshTokens"] + sums["writtenTokens"]
    assert len(report["folds"]) == sums["folds"] >= 3
    assert report["folds"][0]["paidBackAfter"]
    assert "Each miss" in bili("cache", "--full").stdout


def test_watch_prints_each_change(home):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with Proxy(home=home) as proxy, subprocess.Popen([BILI, "watch", "--json"], **pipes) as watch:
        try:
            assert json.loads(watch.stdout.readline())["session"] is None
            talk(proxy)
            assert any(json.loads(line)["session"] for line in watch.stdout)
        finally:
            watch.terminate()
        assert watch.stderr.read() == ""


def test_the_exit_summary_gives_the_saving_and_the_way_back(tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "provider.pem"))
    with provider.serving(model := Storyteller(lambda: None), tmp_path / "provider.pem") as port:
        agent = (sys.executable, "-m", "bili_launcher.demo.agent", port, story.TASK)
        summary = bili("--mitm-domain", "localhost", "--", *agent).stderr
    sums = data("sessions")[0]["totals"]
    assert f"{len(model.steps) + 1} model calls, {sums['folds']} folds; {sums['headline']}" in summary
    assert "first run /compact" in summary
