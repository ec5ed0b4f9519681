"""Real Chromium for the dashboard's tests. Any script error, or breach of the page's policy, fails the test."""

import shutil
import subprocess
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.proxy import BILI

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def chromium():
    """For one module only, since Playwright holds the thread's event loop while it runs."""
    if not (path := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(chromium):
    errors = []
    with chromium.new_context(viewport={"width": 1700, "height": 800}) as context:
        context.on("weberror", lambda error: errors.append(error.error))
        context.on("console", lambda message: "Security Policy" in message.text and errors.append(message.text))
        yield context.new_page()
    assert not errors


@contextmanager
def served(*words):
    """The address at which `bili web` serves the dashboard."""
    with subprocess.Popen([BILI, "web", "--no-open", *words], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def address(proxy, **place):
    return f"{proxy.url}/#secret={proxy.secret}" + "".join(f"&{name}={value}" for name, value in place.items())


def conversation_of(rig):
    """The id of the conversation that a rig's agent is holding."""
    rig.proxy.get("stats")  # which waits for the store
    return rig.proxy.get(f"sessions?find={rig.name}")["sessions"][0]["conversation"]["id"]


def tab(page, name):
    return page.locator("#tabs").get_by_role("link", name=name)


def poll(page):
    """Have the page ask again now, as it does when its tab is shown."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
