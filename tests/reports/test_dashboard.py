"""The dashboard, in real Chromium."""

import shutil
import subprocess
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest
from playwright.sync_api import expect, sync_playwright

from bili_addon import paths
from bili_launcher.demo import story
from tests.proxy import BILI, Proxy, wait_for
from tests.reports.conftest import MARKUP, bili, data, talk


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        page, errors = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: "Security Policy" in message.text and errors.append(message.text))
        yield page
    assert not errors


@contextmanager
def served():
    with subprocess.Popen([BILI, "web", "--no-open"], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def test_with_no_proxy_running_every_view_of_a_long_conversation_works(stored, page):
    sums = data("cache")["totals"]
    with served() as url:
        page.goto(url)
        page.get_by_role("link", name="Move the billing").click()
        expect(page.locator(".stat b").first).to_have_text(f"${sums['savedUsd']:.2f}")
        expect(page.locator("circle.fold")).to_have_count(sums["folds"])
        assert "secret" not in page.url
        page.locator(".chart").hover()
        expect(page.locator(".tip")).to_contain_text("Client alone")

        page.get_by_role("link", name="Summaries").click()
        page.get_by_role("button", name="m00002").last.click()
        expect(page.locator(".browser .pair")).to_contain_text("The baseline passes.")
        expect(page.locator(".browser .pair")).to_contain_text(story.DETAIL)

        page.get_by_role("link", name="Search").click()
        page.get_by_role("searchbox").fill("restored 412")
        expect(page.locator("mark")).to_have_text(story.DETAIL)

        page.get_by_role("link", name="What the model sees").click()
        page.reload()
        expect(page.locator("#pane")).to_contain_text("[Summary b")
    expect(page.get_by_role("alert")).to_contain_text("has stopped", timeout=20_000)


def test_conversation_text_stays_text_and_an_unpriced_model_shows_no_dollars(stored, page):
    with served() as url:
        page.goto(url)
        page.get_by_role("link", name="[bold red]").click()
        expect(page.locator(".stats")).to_contain_text("Not known")
        expect(page.locator("#pane")).not_to_contain_text("$")
        page.get_by_role("link", name="What the model sees").click()
        expect(page.locator("#pane")).to_contain_text(MARKUP)
        page.get_by_role("link", name="Search").click()
        page.get_by_role("searchbox").fill("needle rich")
        expect(page.locator("mark")).to_contain_text(MARKUP)
    assert (page.title(), page.locator("main img, main script").count()) == ("bili", 0)


def test_bili_web_leads_a_browser_to_the_running_proxy_which_it_then_follows(home, page, monkeypatch, tmp_path):
    (browser := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened\n')
    browser.chmod(0o700)
    monkeypatch.setenv("BROWSER", str(browser))
    with Proxy(home=home) as proxy:
        assert bili("web").stdout.startswith(proxy.url)
        opened = wait_for((tmp_path / "opened").read_text).strip()
        assert proxy.secret not in opened
        assert (paths.state_dir() / "dashboard.html").stat().st_mode & 0o077 == 0
        page.goto(opened)
        expect(page.locator("#lanes")).to_contain_text("no model traffic")
        talk(proxy, "Tidy the garden.")
        expect(page.locator("h1")).to_have_text("Tidy the garden.", timeout=20_000)
        expect(page.locator("#lanes")).to_contain_text("managing", timeout=20_000)


def test_without_the_secret_the_page_is_locked_and_shows_nothing(stored, home, page):
    with Proxy(home=home) as proxy:
        assert "default-src 'none'" in page.goto(proxy.url).headers["content-security-policy"]
        expect(page.get_by_role("alert")).to_contain_text("bili web")
        assert "billing" not in page.content()
        for path in ("sessions", "overview", "cache-report", f"sessions/{stored.long}/view"):
            with pytest.raises(HTTPError, match="401"):
                build_opener(ProxyHandler({})).open(f"{proxy.url}/__bili/{path}")
