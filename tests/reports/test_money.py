"""The arithmetic of savings, misses and payback, on ledgers small enough to work out by hand."""

from dataclasses import replace

import pytest

from bili_addon.reports import cache, layout, pages, totals
from bili_addon.store import database, ledger
from bili_addon.store.ledger import Cause, LedgerRow, Purpose

CALL = LedgerRow("c", "run", "lane", 0, Purpose.TURN, "m", 0, 1000, 0, 0, True, True, 1.0, 0, 0.001, 1000, 1.0)
SUMMARY = replace(CALL, kind=Purpose.SUMMARY, alone_tokens=0, alone_usd=0)
FOLD = replace(
    CALL, cached=0, written=1000, usd=3.0, missed=800, missed_usd=1.6, cause=Cause.FOLD, alone_tokens=2000,
    fold_step="summary", fold_before=2000, fold_after=1000,
)  # fmt: skip
SPARED = replace(CALL, alone_tokens=2000, alone_usd=2.0)


@pytest.fixture
def book():
    with database.opened() as db:

        def write(*lines):
            for line in lines:
                ledger.add(db, line)
            return db

        yield write


def test_our_own_calls_count_against_the_saving_which_can_be_a_loss(book):
    sums = totals.overall(book(CALL, SUMMARY, replace(SUMMARY, kind=Purpose.HIDDEN), SPARED))
    assert (sums.calls, sums.summary_calls, sums.hidden_rounds) == (2, 1, 1)
    assert (sums.spent_usd, sums.saved_usd, sums.saving) == (4, -1, "lost $1.00 (33%)")
    assert sums.spend_basis.startswith("measured")


@pytest.mark.parametrize(
    ("row", "headline"),
    [
        (replace(SPARED, alone_tokens=500), "spent $1.00 instead of about $2.00: saved $1.00 (50%), estimated"),
        (replace(CALL, usd=1.25), "spent $1.25 instead of about $1.00: lost $0.25 (25%), estimated"),
        (replace(CALL, usd=1.002), "spent $1.00 instead of about $1.00: broke even, estimated"),
        (replace(CALL, alone_usd=900), "spent $1.00 instead of about $900.00: saved $899.00 (99%), estimated"),
        (replace(SPARED, priced=False), "saved 50% of the cost at typical price ratios, estimated"),
    ],
)
def test_the_headline_speaks_of_cost_alone_so_that_it_cannot_contradict_itself(book, row, headline):
    assert totals.overall(book(row)).headline == headline


def test_spend_is_called_estimated_where_a_provider_reported_no_usage(book):
    assert totals.overall(book(CALL, replace(CALL, measured=False))).spend_basis.startswith("estimated")


def test_an_unpriced_model_gets_percentages_and_no_dollars(book):
    db = book(*(replace(line, priced=False) for line in (CALL, SUMMARY, FOLD, *[SPARED] * 7)))
    assert totals.overall(db).saving == "saved 25%"
    assert "$" not in layout.as_text(pages.cache_report(cache.report(db, "c"), full=True))


def test_nominal_dollars_are_never_added_to_real_ones(book):
    sums = totals.overall(book(SPARED, SPARED, replace(CALL, priced=False, usd=50)))
    assert (sums.spent_usd, sums.saved_usd) == (2, 2)
    assert "without 1 request of unknown price" in sums.spend_basis


def test_a_run_counts_only_its_own_calls(book):
    db = book(CALL, replace(SPARED, run="other"), replace(CALL, conversation=None, kind=Purpose.SIDE))
    assert totals.of(db, "run", "run").calls == 2
    assert {name: sums.calls for name, sums in totals.by_conversation(db, "run").items()} == {"c": 1}


def test_every_uncached_token_has_one_cause(book):
    expired = replace(CALL, cached=0, written=1000, usd=3.0, missed=900, missed_usd=1.8, cause=Cause.EXPIRY)
    causes = cache.report(book(FOLD, expired), "c").causes
    assert {each.cause: each.tokens for each in causes} == {"fold": 800, "expiry": 900, "new content": 300}
    assert [each.cost.usd for each in causes] == pytest.approx([1.8, 1.6, 0.6])


def test_a_fold_costs_its_rewrite_and_the_summaries_since_the_last_fold(book):
    folds = cache.report(book(CALL, SUMMARY, SUMMARY, FOLD, SUMMARY, FOLD), "c").folds
    assert [fold.cost.usd for fold in folds] == pytest.approx([3.6, 2.6])


def test_a_fold_pays_back_through_the_cache_reads_that_it_avoids(book):
    assert cache.report(book(SUMMARY, FOLD, SPARED), "c").folds[0].paid_back_after is None
    assert cache.report(book(SPARED, SPARED), "c").folds[0].paid_back_after == 3


def test_a_fold_is_neither_credited_with_dormant_tools_nor_charged_for_a_cache_that_had_expired(book):
    cold_fold = replace(FOLD, cause=Cause.EXPIRY, alone_tokens=3000)
    fold = cache.report(book(SPARED, cold_fold, *[SPARED] * 20), "c").folds[0]
    assert (fold.cost.usd, fold.returned.usd) == (0, pytest.approx(1))


def test_a_fold_earns_nothing_once_the_client_would_have_compacted(book):
    assert cache.report(book(FOLD, *[CALL] * 50), "c").folds[0].returned.usd == pytest.approx(1)
