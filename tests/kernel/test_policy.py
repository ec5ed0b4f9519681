"""When summaries are asked for and applied."""

from dataclasses import replace

import pytest

from bili_addon.fold import policy, summary
from bili_addon.fold.history import Kind, Part, label
from bili_addon.fold.limits import Prices
from bili_addon.fold.policy import Step
from tests.kernel.conversation import STATIC, SUMMARY, Conversation, answer_to


def test_the_summary_is_asked_for_when_the_rent_reaches_the_price_and_the_reason_says_so():
    conversation = Conversation().work(20)
    assert "too short" in conversation.plan.reason
    conversation.folded()
    assert conversation.plan.reason.startswith(f"Folded from {conversation.folds[0].before:,} to")
    rents = []
    assert "does not pay yet" in conversation.work(8).plan.reason
    while len(conversation.asks) < 2:
        rents.append(conversation.work(1).meter.summaries.rent)
    price = int(conversation.plan.reason.rpartition(" ")[2].strip(".").replace(",", ""))
    assert rents[-2] < price <= rents[-1]


def test_the_cheaper_the_cache_the_rarer_the_folds():
    counts = [len(Conversation(prices=Prices(read=read)).work(400).folds) for read in (0.025, 0.05, 0.1, 0.2)]
    assert counts == sorted(set(counts))


def test_summary_calls_that_were_seen_to_be_dear_make_folds_rarer():
    usual, dear = (len(Conversation(prices=Prices(summary_read=read)).work(400).folds) for read in (0.1, 1))
    assert dear < 0.7 * usual


@pytest.mark.parametrize("delay", [0, 10, 40])
def test_every_summary_is_used_however_slow(delay):
    conversation = Conversation(delay=delay).work(400, tokens=2000)
    assert len(conversation.asks) - 1 <= len(conversation.folds)
    assert {fold.step for fold in conversation.folds} == {Step.SUMMARY}
    assert max(conversation.sizes) < 70_000 + 2 * delay * 2000


def test_slow_summaries_are_asked_for_early_enough_for_a_small_window():
    conversation = Conversation(delay=12, window=80_000, prices=Prices(read=0.01)).work(400)
    assert {fold.step for fold in conversation.folds[1:]} == {Step.SUMMARY}


def test_with_no_summary_nothing_leaves_until_the_window_demands_it():
    conversation = Conversation(delay=None, window=200_000).work(130)
    assert (conversation.folds, "gave no summary" in conversation.plan.reason) == ([], True)
    assert [fold.step for fold in conversation.work(20).folds] == [Step.STUB]


def test_a_pause_with_no_summary_removes_nothing():
    conversation = Conversation(prices=Prices(read=0.01)).work(60)
    conversation.say("Go ahead.", cold=True)
    assert conversation.folds == []


def test_a_summary_written_in_a_pause_is_applied_while_that_is_free_and_keeps_the_current_exchange():
    conversation = Conversation(prices=Prices(read=0.01)).work(40)
    assert conversation.plan.idle_ask is None
    conversation.say("Review these.")
    conversation.work(19)
    conversation.ask(conversation.plan.idle_ask, standby=True)
    conversation.say("Make the changes.", cold=True)
    assert [fold.step for fold in conversation.folds] == [Step.SUMMARY]
    text = conversation.work(10).text
    assert [number for number in range(1, 61) if f"output {number}\n" in text] == list(range(42, 61))
    assert text.index("output 60\n") < text.index(SUMMARY.strip()) < text.index("Make the changes.")


def test_a_summary_on_standby_is_no_reason_to_fold_and_is_added_to_when_the_gate_opens():
    conversation = Conversation().work(10)
    conversation.ask(summary.offer(conversation, conversation.view, 11, conversation.limits), standby=True)
    assert conversation.work(15).folds == []
    conversation.folded()
    early, late = conversation.folds[0].blocks
    assert (early.first_ref, late.first_ref) == (2, early.last_ref + 1)


def test_stubs_get_their_summary_even_if_the_first_request_was_never_made():
    conversation = Conversation().work(20).work(1, ordered=True)
    conversation.meter = replace(conversation.meter, summaries=replace(conversation.meter.summaries, asked=""))
    assert [fold.step for fold in conversation.work(8).folds] == [Step.STUB, Step.SUMMARY]


def test_after_an_overflow_a_finished_summary_is_used_rather_than_stubs():
    conversation = Conversation(prices=Prices(read=0.001)).work(60)
    draft = answer_to(summary.offer(conversation, conversation.view, 55, conversation.limits))
    given = policy.PlanInput(conversation, conversation.view, conversation.meter, conversation.limits, draft=draft)
    plan = policy.fit(given, 30_000)
    assert (plan.fold.blocks, plan.view.cut) == (draft.blocks, 55)
    assert policy.fit(replace(given, view=replace(given.view, next_block=7)), 30_000).fold.blocks == ()


def test_the_context_stays_below_a_price_step():
    assert max(Conversation(prices=Prices(read=0.01), price_step=70_000).work(300).sizes) <= 70_000


def test_protected_turns_that_fill_the_budget_cause_no_shallow_folds():
    conversation = Conversation(window=80_000).work(60, tokens=4000)
    assert all(fold.before - fold.after > 12_000 for fold in conversation.folds)
    assert max(conversation.sizes) < conversation.limits.emergency


def test_a_window_that_the_newest_turns_nearly_fill_does_not_slide_with_every_call():
    conversation = Conversation(window=STATIC + 2500).work(60, tokens=280)
    assert len(conversation.folds) <= 20
    assert max(conversation.sizes) < STATIC + 2500


def test_in_a_crowded_window_the_client_compacts_first_and_one_that_does_not_is_still_folded():
    conversation = Conversation(window=100_000, static=50_000, client_compacts_at=83_000, delay=2).work(34)
    assert (conversation.sizes[-1] > 83_000, conversation.asks) == (True, [])
    assert "leaves it to the client" in conversation.plan.reason
    conversation.work(100)
    assert {fold.step for fold in conversation.folds} == {Step.SUMMARY}
    assert max(conversation.sizes) < 95_000


def test_a_long_chat_that_is_far_from_a_fold_is_planned_from_its_newest_turns_alone():
    class Watched(Conversation):
        def __getitem__(self, index):
            read.add(index)
            return super().__getitem__(index)

    read = set()
    conversation = Watched(wanted_budget=1_000_000, growth_step=10**12)
    for number in range(600):
        read.clear()
        conversation.call([Part(Kind.PROSE, "An answer. " * 40), Part(Kind.SAID, f"Question {number}?")])
    assert len(read) < 50


def test_the_view_reads_in_order_of_time():
    conversation, messages = Conversation(), []
    conversation.run("todowrite", {"todos": ["the plan"]}, "Saved.")
    for number in range(60):
        messages.append(conversation.work(3).say(f"Message {number}."))
        text, view = conversation.text, conversation.view
        for block in (section for section in view.head if section.block):
            covered = [n for n, ref in enumerate(messages) if ref <= label(block.last_ref)]
            assert text.index(f"Message {covered[-1]}.") < text.index(block.text)
        if view.checkpoint:
            assert text.index("the plan") < text.index(view.checkpoint)
            assert text.index(view.checkpoint) < text.index(f"output {len(conversation) - 2}\n")
    assert len(conversation.folds) > 4


def test_a_step_that_is_kept_comes_before_newer_messages_or_says_how_old_it_is():
    conversation = Conversation().work(22).run("todowrite", {"todos": ["the plan"]}, "Saved.")
    conversation.say("First message.")
    conversation.run("read", {"path": "a.py"}, "the file\n" * 60).say("Second message.")
    order = ("the plan", "First message.", "the file\n", "Second message.", "[Summary b1", "[Checkpoint")
    text = conversation.folded()
    assert sorted(order, key=text.index) == list(order)
    text = conversation.folded()
    assert text.index("Second message.") < text.index("the plan") < text.index("an old one, m00046–m00047")
    assert text.count("Second message.") == text.count("[Summary b1") == 1
