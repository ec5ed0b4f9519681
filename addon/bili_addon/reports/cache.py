"""One conversation's calls in order: its context over time, why the cache missed, and whether folds paid back."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import accumulate

from bili_addon.reports import totals
from bili_addon.store.ledger import Cause, Purpose

NEW_CONTENT = "new content"

_CALLS = "SELECT *, fresh + written AS uncached FROM calls WHERE conversation = ? ORDER BY id"


@dataclass(frozen=True)
class Cost:
    """Dollars where the prices are known, and always a share of the conversation's spend."""

    usd: float | None
    pct: float


@dataclass(frozen=True)
class Misses:
    """All the uncached tokens that have one cause."""

    cause: str
    requests: int
    tokens: int
    cost: Cost  # above the cached price


@dataclass(frozen=True)
class Miss:
    """One call that did not read from the cache what had been sent before."""

    call: int
    at: float
    cause: str
    tokens: int
    cost: Cost


@dataclass(frozen=True)
class Fold:
    """One fold, with its sizes in tokens."""

    call: int
    at: float
    step: str
    before: int
    after: int
    cost: Cost  # its cache rewrite, and the summary calls since the previous fold
    returned: Cost  # cache reads avoided since
    paid_back_after: int | None  # calls


@dataclass(frozen=True)
class Report:
    totals: totals.Totals
    causes: list[Misses]
    misses: list[Miss]
    folds: list[Fold]


@dataclass
class _Account:
    """A fold, while the calls after it are being read."""

    call: int
    at: float
    step: str
    before: int
    after: int
    cost: float
    returned: float = 0
    paid_back_after: int | None = None


@dataclass
class Timeline:
    """One item for each of the client's calls."""

    context: list[int] = field(default_factory=list)
    cached: list[int] = field(default_factory=list)
    alone: list[int] = field(default_factory=list)


def timeline(db: sqlite3.Connection, conversation: str) -> Timeline:
    """The size of the context at each call, with bili and as it would have been without."""
    select = """SELECT fresh + cached + written, cached, alone_tokens FROM calls
        WHERE conversation = ? AND kind = ? ORDER BY id"""
    return Timeline(*map(list, zip(*db.execute(select, (conversation, Purpose.TURN)), strict=True)))


def report(db: sqlite3.Connection, conversation: str) -> Report:
    """Why one conversation's tokens were not read from the cache, and what each of its folds cost and returned."""
    sums = totals.of(db, "conversation", conversation)
    rows = db.execute(_CALLS, (conversation,)).fetchall()
    spend = sum(row["usd"] for row in rows)
    calls = list(zip(accumulate(int(row["kind"] == Purpose.TURN) for row in rows), rows, strict=True))

    def amount(usd: float) -> Cost:
        return Cost(None if sums.unpriced else usd, round(100 * usd / spend, 2) if spend else 0)

    misses = [
        Miss(call, row["at"], row["cause"] or Cause.UNKNOWN.value, row["missed"], amount(row["missed_usd"]))
        for call, row in calls
        if row["missed"]
    ]
    folds = [
        Fold(a.call, a.at, a.step, a.before, a.after, amount(a.cost), amount(a.returned), a.paid_back_after)
        for a in _accounts(calls)
    ]
    return Report(sums, _by_cause(rows, amount), misses, folds)


def _by_cause(rows: list[sqlite3.Row], amount: Callable[[float], Cost]) -> list[Misses]:
    """Every uncached token under one cause, the largest first."""
    requests, tokens = Counter[str](), Counter[str]()
    costs: dict[str, float] = defaultdict(float)
    for row in rows:
        if_all_cached = (row["uncached"] + row["cached"]) * row["read_price"]
        above_cached = row["usd"] - row["output_usd"] - if_all_cached
        shares = (
            (NEW_CONTENT, row["uncached"] - row["missed"], above_cached - row["missed_usd"]),
            (row["cause"] or Cause.UNKNOWN.value, row["missed"], row["missed_usd"]),
        )
        for cause, count, usd in shares:
            if count > 0:
                requests[cause] += 1
                tokens[cause] += count
                costs[cause] += usd
    return [Misses(cause, requests[cause], count, amount(costs[cause])) for cause, count in tokens.most_common()]


def _accounts(calls: list[tuple[int, sqlite3.Row]]) -> list[_Account]:
    """What each fold has cost and returned. Each row comes with the number of the client's call that it belongs to."""
    accounts: list[_Account] = []
    summaries_usd, dormant = 0.0, 0
    for call, row in calls:
        if row["kind"] == Purpose.SUMMARY:
            summaries_usd += row["usd"]
        if row["kind"] != Purpose.TURN:
            continue
        spared = row["alone_tokens"] - row["uncached"] - row["cached"]
        if row["fold_step"]:
            # Where the cache was gone anyway, writing it anew is no cost of the fold's.
            rewrite_usd = 0 if row["cause"] in (Cause.EXPIRY, Cause.MODEL) else row["missed_usd"]
            fold = (row["fold_step"], row["fold_before"], row["fold_after"])
            accounts.append(_Account(call, row["at"], *fold, cost=rewrite_usd + summaries_usd))
            summaries_usd = 0
        elif call == 1:
            dormant = max(spared, 0)  # what is spared from the start is no fold's doing
        _credit(accounts, call, spared - dormant, row["read_price"])
    return accounts


def _credit(accounts: list[_Account], call: int, spared: int, read_price: float) -> None:
    """Share out the tokens that this call was spared, newest fold first.

    So a fold stops earning at the point where the client would have compacted those tokens away by itself.
    """
    for account in reversed(accounts):
        if spared <= 0:
            return
        share = min(spared, max(account.before - account.after, 0))
        spared -= share
        account.returned += share * read_price
        if account.paid_back_after is None and account.returned >= account.cost:
            account.paid_back_after = call - account.call + 1
