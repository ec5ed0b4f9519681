"""A bug of ours costs a fold, a recall or a line of the ledger, and never the call."""

from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.folding.rig import WINDOW, Rig
from tests.mock import SUMMARY, Reply
from tests.mock.agents import API_ERRORS
from tests.proxy import wait_for


@pytest.fixture
def rig(sabotaged_proxy):
    with Rig("anthropic", sabotaged_proxy, {"window": 10 * WINDOW}) as rig:
        rig.lines = 250
        rig.work_until_folded()
        yield rig
    assert rig.provider.rejections == []


@contextmanager
def broken(proxy, function):
    switch = Path(proxy.env["SABOTAGE"], function)
    switch.touch()
    try:
        yield
        wait_for(lambda: f"ZeroDivisionError: {function}" in proxy.log.read_text())
    finally:
        switch.unlink()


def test_a_fault_in_planning_sends_the_last_good_view_and_the_new_messages(rig):
    folds = len(rig.folds())
    with broken(rig.proxy, "plan"):
        rig.work(6)
    assert len(rig.folds()) == folds
    assert SUMMARY in rig.prompts[-1].text
    assert rig.prompts[-1].news[0].text == rig.output(rig.agent.calls[-2])
    assert "a fault in bili" in "".join(rig.proxy.get("stats")["warnings"])
    rig.work_until_folded()


def test_a_fault_in_a_tool_the_ledger_a_summary_or_a_retry_leaves_the_client_its_answer(rig):
    with broken(rig.proxy, "answer"):
        assert "cannot be read just now" in rig.use("search_context", {"query": "cursor"}).text
    with broken(rig.proxy, "log"):
        assert not rig.use("search_context", {"query": "cursor"}).failed
    with broken(rig.proxy, "accept"):
        rig.work(8)
    with broken(rig.proxy, "fit"), pytest.raises(API_ERRORS, match="prompt is too long"):
        rig.step(Reply(status=400, error="prompt is too long: 41000 tokens > 40000 maximum"))
    assert rig.step().finished
