"""The dashboard as a user meets it: addresses, search, the keyboard, narrow windows, trouble and the secret."""

import http.server
import json
import signal
import threading
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from playwright.sync_api import expect

from bili_addon import paths
from bili_launcher.demo import story
from tests.folding.rig import Rig
from tests.proxy import Proxy, wait_for
from tests.reports.browser import address, conversation_of, poll, served, tab
from tests.reports.conftest import MARKUP, bili, data, multiplied, talk

TABS = ["Overview", "Summaries", "Tasks and rules", "Search", "What the model sees"]


@pytest.fixture
def url(stored, page):
    """The dashboard, open at the long conversation. Its address without a place."""
    with served() as opened:
        page.goto(opened)
        expect(page.locator("h1")).to_contain_text(story.TASK[:20])
        yield opened.partition("#")[0]


def status_of(url, key=""):
    try:
        return build_opener(ProxyHandler({})).open(Request(url, headers={"x-bili-secret": key})).status
    except HTTPError as error:
        return error.code


def test_figures_have_the_terminals_words(stored, url, page):
    for conversation in (stored.long, stored.awkward):
        sums, terminal = data("cache", "-s", conversation)["totals"], bili("cache", "-s", conversation).stdout
        page.goto(f"{url}#session={conversation}")
        expect(page.locator(".stat b").first).to_have_text(sums["saving"])
        expect(page.locator("#sessions a[aria-current=true]")).to_contain_text(sums["saving"])
        expect(page.locator("circle.fold")).to_have_count(sums["folds"])
        figures = page.locator(".stat:nth-child(-n+3) :is(b, small), .pair > :last-child td").all_text_contents()
        assert [text for text in figures if text not in terminal] == []
    assert sums["saving"].startswith("lost ")
    expect(page.locator("#pane")).not_to_contain_text("$")


def test_conversation_text_stays_text(stored, url, page):
    page.get_by_role("link", name="[bold red]").click()
    tab(page, "What the model sees").click()
    expect(page.locator("#pane")).to_contain_text(MARKUP)
    tab(page, "Search").click()
    page.get_by_role("searchbox", name="Search").fill("needle rich")
    page.locator(".hit").first.click()
    expect(page.locator("#reader")).to_contain_text(MARKUP)
    assert page.title().endswith("· bili")
    assert page.locator("img[src=x], body script").count() == 0


def test_refs_lead_to_their_originals(stored, url, page):
    tab(page, "What the model sees").click()
    page.locator(".passage[data-kind='task log'] pre a").first.click()
    expect(page.locator("#reader")).to_contain_text("The baseline passes.")
    page.locator("#reader").get_by_role("link", name="m00004", exact=True).click()
    expect(page.locator("#reader pre")).to_have_text(story.steps()[0].result)
    page.keyboard.press("Escape")
    expect(page.locator("#reader")).to_be_hidden()

    tab(page, "Search").click()
    for ref, text in {"m00004": story.DETAIL, " B1 ": "The baseline passes.", "m99999": "has no m99999"}.items():
        page.get_by_role("searchbox", name="Search").fill(ref)
        expect(page.locator("#pane")).to_contain_text(text)
    for ref in ("m5", "m1-m5"):
        page.goto(f"{url}#session={stored.awkward}&ref={ref}")
        expect(page.locator("#reader h2")).to_have_text(ref)
        expect(page.locator("#reader img")).to_have_js_property("naturalWidth", 64)


def test_a_hit_opens_at_its_match_however_deep_or_wrapped(home, page, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    deep = "😀 zebra " + "filler " * 20_000 + "quagga zebra " + "filler " * 20_000
    wrapped = json.dumps({"output": "first\nsecond\nthe okapi 数据 line\nlast"})
    with Proxy(home=home) as proxy:
        talk(proxy, "Read the long line.", [deep, *(f"gnu number {number}" for number in range(55))])
        talk(proxy, "Read the wrapped one.", [wrapped])
        page.goto(address(proxy))
        page.locator(".above a").click()
        tab(page, "Search").click()
        cases = {"quagga zebra": "Read the long line.", "okapi": "Read the wrapped one."}
        for words, title in cases.items():
            page.get_by_role("searchbox", name="Search").fill(words)
            page.locator(".hit", has_text=words).filter(has_text=title).first.click()
            expect(page.locator("#reader mark")).to_have_text(words)
            expect(page.locator("#reader mark")).to_be_in_viewport()
        page.get_by_role("searchbox", name="Search").fill("gnu")
        expect(page.locator("#pane")).to_contain_text("the best 50 lines of 55 matching passages; more lines match")
        page.get_by_role("button", name="Show more").click()
        expect(page.locator(".hit").nth(50)).to_be_attached()
        page.get_by_role("searchbox", name="When").fill("3 days ago")
        expect(page.locator(".hit")).to_have_count(0)


def test_back_reload_and_another_tab_keep_the_place(stored, url, page):
    tab(page, "Search").click()
    page.get_by_role("searchbox", name="Search").fill("PASSED")
    (hit := page.locator(".hit").nth(20)).scroll_into_view_if_needed()
    y = page.evaluate("scrollY")
    hit.click()
    expect(page.locator("#reader mark")).to_be_in_viewport()
    at_the_hit, marked = page.url, page.locator("#reader mark").text_content()
    page.get_by_role("link", name="[bold red]").click()
    expect(page.locator("h1")).to_contain_text("[bold red]")

    for arrive in (page.go_back, page.reload):
        arrive()
        expect(page.locator("h1")).to_contain_text(story.TASK[:20])
        expect(page.locator(".hit[aria-current=true]")).to_be_in_viewport()
        expect(page.locator("#reader mark")).to_be_in_viewport()
    page.go_back()
    expect(page.locator("#reader")).to_be_hidden()
    expect(page.get_by_role("searchbox", name="Search")).to_have_value("PASSED")
    assert page.evaluate("scrollY") == pytest.approx(y, abs=2)
    assert y > 0

    other = page.context.new_page()
    other.goto(at_the_hit)
    expect(other.locator("#reader mark")).to_have_text(marked)


def test_an_address_gives_its_conversation_or_says_not_found(stored, url, page):
    page.goto(f"{url}#session={stored.awkward[:5]}&tab=view")
    expect(page.locator("h1")).to_contain_text("[bold red]")
    page.goto(url)
    expect(page.locator("h1")).to_contain_text("cut short")
    assert stored.halved in page.url  # so that a reload does not go to a newer one
    page.goto(f"{url}#session={stored.long[:5]}")
    (row := page.locator("tr.leads").last).click()
    expect(page.locator("#reader .facts")).to_be_visible()
    expect(row).to_be_in_viewport()
    page.go_back()
    page.go_back()
    expect(page.locator("h1")).to_contain_text("cut short")
    bili("sessions", "rm", "--yes", stored.halved)
    poll(page)
    expect(page.locator("main")).to_contain_text("Not found")
    for place in ("session=zz", "session=a/b%3F", "project=/nowhere"):
        page.goto(f"{url}#{place}")
        expect(page.locator("main")).to_contain_text(place.partition("=")[2][:3])
        expect(page.locator("main")).to_contain_text("Not found")
        expect(page.locator("h1")).to_have_count(0)


def test_the_keyboard_reaches_the_tabs_the_chart_and_its_folds(stored, url, page):
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")  # skips the list
    for _ in range(3):
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#pane")).to_contain_text("Summary b1")
    expect(tab(page, "Summaries")).to_be_focused()
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".chart")).to_be_visible()
    for _ in range(len(TABS) + 1):
        page.keyboard.press("Tab")
    expect(page.locator(".chart")).to_be_focused()
    call = data("cache")["folds"][0]["call"]
    for key in ("Home", "ArrowDown"):
        page.keyboard.press(key)
    expect(page.locator(".tip")).to_be_visible()
    expect(page.locator(".tip b")).to_have_text(f"Call {call}")
    page.keyboard.press("Enter")
    expect(page.locator("#reader")).to_be_focused()
    expect(page.locator("#reader h2")).to_have_text(f"The fold at call {call}")
    page.keyboard.press("Escape")
    expect(page.locator(".chart")).to_be_focused()


def test_in_a_narrow_window_nothing_is_cut_off_and_a_hit_opens_in_sight(stored, url, page):
    beyond = """[...document.querySelectorAll('main *, #reader *, aside *')].filter(node => !node.closest('svg'))
        .filter(node => node.getBoundingClientRect().right > innerWidth).map(node => node.outerHTML.slice(0, 80))"""
    page.set_viewport_size({"width": 380, "height": 700})
    for name in TABS:
        tab(page, name).click()
        expect(tab(page, name)).to_have_attribute("aria-current", "true")
        expect(page.locator("#pane .stack")).to_be_visible()
        wait_for(lambda: page.evaluate(beyond) == [])
    tab(page, "Search").click()
    page.get_by_role("searchbox", name="Search").fill("restored 412")
    page.locator(".hit").first.click()
    expect(page.locator("#reader mark")).to_be_in_viewport()
    page.get_by_role("link", name="Close").click()
    page.get_by_role("button", name="Conversations", exact=True).click()
    page.locator("#sessions").get_by_role("link", name="billing").first.click()
    expect(page.locator("#pane tbody tr")).to_have_count(1)
    assert page.evaluate(beyond) == []


def test_conversations_past_the_newest_200_can_be_reached(stored, url, page):
    multiplied(stored.awkward, 250)
    poll(page)
    for first in range(41, 253, 40):
        page.get_by_role("link", name="Older").click()
        expect(page.locator(".pager")).to_contain_text(f"{first}–")
    page.get_by_role("link", name="Copy 249").click()
    expect(page.locator("h1")).to_have_text("Copy 249")
    page.get_by_role("searchbox", name="Filter").fill("copy 237")
    expect(page.locator("#sessions .title")).to_have_text(["Copy 237"])


def test_focus_tooltip_selection_and_scroll_stay_while_calls_arrive(home, page):
    with Proxy(home=home) as proxy, Rig("chat", proxy) as rig:
        rig.work(3)
        page.set_viewport_size({"width": 1300, "height": 500})
        page.goto(address(proxy, session=conversation_of(rig)))
        (entry := page.locator("#sessions a[aria-current=true]")).focus()
        page.locator(".chart").hover(position={"x": 45, "y": 250})
        page.evaluate("getSelection().selectAllChildren(document.querySelector('h1'))")
        y = page.evaluate("scrollY")
        rig.work(2)
        talk(proxy, "Something newer.")
        poll(page)
        expect(page.locator("#sessions .title").first).to_have_text("Something newer.")
        expect(page.locator(".stats")).to_contain_text("5 calls")
        expect(entry).to_be_focused()
        expect(page.locator(".tip")).to_be_visible()
        expect(page.locator(".tip b")).to_have_text("Call 1")
        assert page.evaluate("[scrollY, String(getSelection())]") == [y, f"Work on task {rig.name}."]
        assert y > 0


def test_a_paused_or_stopped_proxy_is_plain_wherever_the_page_is_scrolled(stored, home, page):
    with Proxy(home=home) as proxy:
        talk(proxy)
        page.goto(address(proxy, session=stored.long, tab="view"))
        page.locator(".passage").last.scroll_into_view_if_needed()
        expect(page.locator("#state")).to_have_text("managing")
        proxy.process.send_signal(signal.SIGSTOP)
        try:
            poll(page)
            expect(page.get_by_role("alert")).to_contain_text("not answering")
            expect(page.get_by_role("alert")).to_be_in_viewport()
            expect(page.locator("aside")).not_to_contain_text("managing")
            page.get_by_role("link", name="[bold red]").click()
            expect(page.locator("main")).not_to_contain_text("billing")
        finally:
            proxy.process.send_signal(signal.SIGCONT)
        expect(page.locator("#pane")).to_contain_text(MARKUP)
        proxy.stop()
        poll(page)
        expect(page.get_by_role("alert")).to_contain_text("has stopped")
        tab(page, "Overview").click()
        expect(page.locator("#pane")).to_contain_text("has stopped")
        proxy.restart()
        poll(page)
        expect(page.locator(".stats")).to_be_visible()
        expect(page.get_by_role("alert")).to_be_hidden()


def test_a_damaged_store_is_reported_in_the_terminals_words(page):
    (paths.private_dir(paths.data_dir()) / "bili.db").write_bytes(b"not a database" * 100)
    said = data("status")["storeError"].replace("`", "")
    with served() as opened:
        page.goto(opened)
        expect(page.get_by_role("alert")).to_have_text(said, ignore_case=True)
    assert "damaged" in said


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
        expect(page.locator("h1")).to_have_text("Tidy the garden.")
        expect(page.locator("#lanes")).to_contain_text("managing")


def test_without_the_secret_the_page_is_locked_and_shows_nothing(stored, home, page):
    with Proxy(home=home) as proxy:
        reply = page.goto(f"{proxy.url}/#session={stored.long}")
        assert "default-src 'none'" in reply.headers["content-security-policy"]
        expect(page.get_by_role("alert")).to_contain_text("bili web")
        assert "billing" not in page.content()
        about_one = [f"sessions/{stored.long}{what}" for what in ("", "/view", "/original", "/fold", "/tasks")]
        for path in ("key", "sessions", "overview", "cache-report", "project", "project/search", *about_one):
            assert {status_of(f"{proxy.url}/__bili/{path}", key) for key in ("", ".", "a.b")} == {401}


def test_the_browser_keeps_no_secret_for_the_ports_next_user_to_read(stored, home, page):
    heard = []

    class NextUser(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(f"{self.path} {self.headers}")
            self.send_error(404)

    with Proxy(home=home) as proxy:
        page.goto(address(proxy))
        expect(page.locator("h1")).to_be_visible()
        key = page.evaluate("localStorage.getItem('key')")
        for_that_run = key.partition(".")[0]
        assert status_of(f"{proxy.url}/__bili/sessions", for_that_run) == 200
        proxy.stop()
        with http.server.ThreadingHTTPServer(("127.0.0.1", proxy.port), NextUser) as server:
            threading.Thread(target=server.serve_forever).start()
            poll(page)
            wait_for(lambda: heard)
            server.shutdown()
        kept = page.evaluate("JSON.stringify([localStorage, sessionStorage, document.cookie, location.href])")
        assert proxy.secret not in "".join([kept, *heard, proxy.log.read_text()])
        proxy.restart()
        assert status_of(f"{proxy.url}/__bili/sessions", for_that_run) == 401
