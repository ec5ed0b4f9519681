"""The limits, the gate's price and the sizes, against figures worked out by hand."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from bili_addon.fold import gate, tools
from bili_addon.fold.counting import TokenCount
from bili_addon.fold.gate import Prospect
from bili_addon.fold.history import Kind, Part
from bili_addon.fold.limits import Limits, Prices
from tests.kernel.conversation import Conversation

LIMITS = Limits(200_000, static=12_000)
PROSPECT = Prospect(LIMITS, size=60_000, history=44_000, kept=4000, recent=8000, ahead=8000)
PRICE = (6000 + 900 + 5 * 400) + 1.15 * 12_000 + 1500  # the summary call, caching anew, re-reads


def priced(**prices):
    return {"limits": replace(LIMITS, prices=Prices(**prices))}


def test_a_fold_saves_what_it_does_not_keep_less_its_summary():
    assert (PROSPECT.saving, PROSPECT.rent, PROSPECT.price) == (37_600, 3760, pytest.approx(PRICE))


@pytest.mark.parametrize(
    ("change", "more"),
    [
        ({"size": 70_000}, 0.1 * 10_000),
        ({"kept": 5000}, 1.15 * 1000),
        ({"ahead": 10_000}, 1.15 * 2000),
        ({"history": 50_000}, 0),
        ({"is_first": True}, 12_000),
        ({"mid_turn": True}, 0),
        ({"mid_turn": True, "limits": replace(LIMITS, binds_thinking=True)}, 5 * 600),
        (priced(write=2), 0.75 * 12_000),
        (priced(output=10), 5 * 400),
        (priced(read=1, write=1), 0.9 * 60_000 - 1.15 * 12_000),
        (priced(summary_read=1), 0.9 * 60_000),
        (priced(summary_tokens=5256), 5 * (3000 - 400)),
    ],
)
def test_each_cost_of_a_fold_is_in_its_price(change, more):
    assert replace(PROSPECT, **change).price == pytest.approx(PRICE + more)


@pytest.mark.parametrize(
    ("given", "budget", "pressure", "emergency"),
    [
        ({}, 60_000, 150_000, 190_000),
        ({"window": 1_000_000}, 100_000, 750_000, 950_000),
        ({"window": 1_000_000, "price_step": 70_000}, 70_000, 750_000, 950_000),
        ({"static": 50_000}, 74_000, 150_000, 190_000),
        ({"reserve": 40_000}, 60_000, 120_000, 152_000),
        ({"staying": 100_000}, 60_000, 170_000, 190_000),
        ({"wanted_budget": 1000}, 16_000, 150_000, 190_000),
        ({"wanted_budget": 500_000}, 150_000, 150_000, 190_000),
        ({"stands_aside": True}, 60_000, 189_000, 190_000),
    ],
)
def test_limits(given, budget, pressure, emergency):
    limits = replace(LIMITS, **given)
    assert (limits.budget, limits.pressure, limits.emergency) == (budget, pressure, emergency)


@pytest.mark.parametrize(
    ("window", "static", "read", "pays"),
    [(200_000, 15_000, 0.1, True), (200_000, 15_000, 0.025, True), (100_000, 50_000, 0.1, False)],
)
def test_folding_beats_the_client_unless_the_window_is_crowded(window, static, read, pays):
    limits = Limits(window, static, client_compacts_at=int(0.83 * window), prices=Prices(read))
    assert gate.beats_the_client(limits, 1000) is pays


def test_a_views_size_is_the_sum_of_what_it_sends():
    conversation = Conversation(binds_thinking=True)
    for number in range(70):
        conversation.run("edit", {"path": "a.py", "old": f"旧{number}", "new": f"新{number}" * 30}, "Edit applied.")
        conversation.call([Part(Kind.THINKING, "思" * 300), Part(Kind.PROSE, "好" * 500), Part(Kind.SAID, "继续")])
    passages = [text for _, _, text in conversation.view.passages(conversation.in_view())]
    assert conversation.view.code
    view = conversation.view
    joined = len(view.head) - len(view.head_texts())  # sections that are counted with framing, and sent with "\n\n"
    assert view.nbytes(conversation) == pytest.approx(sum(len(t.encode()) + 10 for t in passages) + 8 * joined, 0.001)


def test_the_same_bytes_of_chinese_and_of_ascii_give_the_same_context():
    def mean_size(word):
        conversation = Conversation()
        for number in range(300):
            code = "\n".join(f"{number} {row} {word * 20}" for row in range(30))
            conversation.run("edit", {"path": f"{number % 40}.md", "old": f"gone {number}", "new": code}, "Edited.")
        return sum(conversation.sizes) / len(conversation.sizes)

    assert mean_size("数") == pytest.approx(mean_size("abc"), 0.01)


def test_estimates_are_anchored_on_reports_and_learn_their_ratio():
    meter = TokenCount()
    for step in range(1, 40):
        meter = meter.after_report(100_000 + step * 4000, 20_000 + step * 2000, measured=True)
    ratio = meter.bytes_per_token(3.3)
    assert ratio == pytest.approx(2, abs=0.1)
    assert meter.estimate(meter.sent_bytes + 2000, ratio) == pytest.approx(meter.sent_tokens + 1000, abs=50)
    assert not meter.after_report(400_000, 4096, measured=True).measured


def test_an_answer_with_no_room_is_cut_rather_than_refused():
    conversation = Conversation().work(3)
    originals = SimpleNamespace(turns=lambda *_: iter(conversation))
    archive = SimpleNamespace(line=lambda _: (originals, ""))
    given = tools.ToolInput(conversation, conversation.view, conversation.limits, None, archive, 0, None)
    answer, _ = tools.answer("decompress", Part(Kind.CALL, arguments={"blockId": "m3"}), given)
    assert (answer.text[:8], "no room" in answer.text, answer.nbytes < 1000) == ("output 1", True, True)
