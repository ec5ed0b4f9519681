"""One conversation's calls in order: its context over time, why the cache missed, and whether folds paid back."""

import sqlite3
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from bili_addon.reports import totals
from bili_addon.store.ledger import Cause, Purpose

NEW_CONTENT = "new content"

_CALLS = """SELECT kind, at, fresh + written, cached, alone_tokens, usd, read_price, missed, missed_usd, cause,
    fold_step, fold_before, fold_after, output_usd FROM calls WHERE conversation = ? ORDER BY id"""


@dataclass(frozen=True)
class Cost:
    """Dollars where the prices are known, and always a share of the conversation's spend."""

    usd: float | None
    pct: float


@dataclass(frozen=True)
class Misses:
    cause: str
    requests: int
    tokens: int
    cost: Cost  # above the cached price


@dataclass(frozen=True)
class Miss:
    call: int
    at: float
    cause: str
    tokens: int
    cost: Cost


@dataclass(frozen=True)
class Fold:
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
    select = """SELECT fresh + cached + written, cached, alone_tokens FROM calls
        WHERE conversation = ? AND kind = ? ORDER BY id"""
    return Timeline(*map(list, zip(*db.execute(select, (conversation, Purpose.TURN)), strict=True)))


def report(db: sqlite3.Connection, conversation: str) -> Report:
    sums = totals.of(db, "conversation", conversation)
    rows = db.execute(_CALLS, (conversation,)).fetchall()
    spend = sum(row["usd"] for row in rows)

    def amount(usd: float) -> Cost:
        return Cost(None if sums.unpriced else usd, round(100 * usd / spend, 2) if spend else 0)

    requests, tokens = Counter[str](), Counter[str]()
    costs: dict[str, float] = defaultdict(float)
    misses: list[Miss] = []
    accounts: list[_Account] = []
    call, summaries = 0, 0.0
    for kind, at, uncached, cached, alone, usd, read_price, missed, missed_usd, cause, *fold, output_usd in rows:
        call += kind == Purpose.TURN
        summaries += usd if kind == Purpose.SUMMARY else 0
        if uncached > missed:
            requests[NEW_CONTENT] += 1
            tokens[NEW_CONTENT] += uncached - missed
            costs[NEW_CONTENT] += usd - output_usd - (uncached + cached) * read_price - missed_usd
        if missed:
            cause = cause or Cause.UNKNOWN.value
            misses.append(Miss(call, at, cause, missed, amount(missed_usd)))
            requests[cause] += 1
            tokens[cause] += missed
            costs[cause] += missed_usd
        if fold[0]:
            accounts.append(_Account(call, at, fold[0], fold[1], fold[2], missed_usd + summaries))
            summaries = 0
        if kind == Purpose.TURN:
            _credit(accounts, call, alone - uncached - cached, read_price)
    causes = [Misses(cause, requests[cause], count, amount(costs[cause])) for cause, count in tokens.most_common()]
    folds = [
        Fold(a.call, a.at, a.step, a.before, a.after, amount(a.cost), amount(a.returned), a.paid_back_after)
        for a in accounts
    ]
    return Report(sums, causes, misses, folds)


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
