"""Sums over the ledger: what was spent, and what that saved against the client on its own."""

import sqlite3
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Literal

from bili_addon.reports.wording import counted, dollars, tokens

_MOST_SHOWN = 99  # percent: calls that were paid for never round to free
_COUNTS = {
    "calls": "kind IN ('turn', 'side')",
    "summary_calls": "kind = 'summary'",
    "hidden_rounds": "kind = 'hidden'",
    "folds": "fold_step != ''",
    "fresh_tokens": "fresh",
    "cached_tokens": "cached",
    "written_tokens": "written",
    "output_tokens": "output",
    "alone_tokens": "alone_tokens",
    "unreported": "NOT measured",
    "cancelled_summaries": "outcome = 'cancelled'",
    "failed_summaries": "outcome = 'failed'",
    "plan_requests": "plan_requests",
    "alone_plan_requests": "alone_plan_requests",
}
_SUMS = f"""
    SELECT conversation, priced, count(*) AS requests, sum(fresh + cached + written) AS input, sum(usd) AS usd,
        sum(alone_usd) AS alone_usd, {", ".join(f"sum({term}) AS {name}" for name, term in _COUNTS.items())}
    FROM calls WHERE {{}} GROUP BY conversation, priced
"""


@dataclass(frozen=True)
class Totals:
    """The figures of a conversation, a launch or the whole store. Every interface prints the texts given here."""

    calls: int = 0  # that the client made
    summary_calls: int = 0  # however they ended
    cancelled_summaries: int = 0
    failed_summaries: int = 0
    hidden_rounds: int = 0
    folds: int = 0
    fresh_tokens: int = 0
    cached_tokens: int = 0
    written_tokens: int = 0
    output_tokens: int = 0
    alone_tokens: int = 0
    plan_requests: int = 0  # as plans that count requests have counted them
    alone_plan_requests: int = 0
    unreported: int = 0  # requests whose tokens the provider did not report
    unpriced: int = 0  # requests that the dollars leave out
    spent_usd: float | None = None  # none where the models' prices are unknown
    alone_usd: float | None = None
    saved_pct: float = 0

    @property
    def input_tokens(self) -> int:
        return self.fresh_tokens + self.cached_tokens + self.written_tokens

    @property
    def cache_hit_pct(self) -> float:
        return percent(self.cached_tokens, self.input_tokens)

    @property
    def saved_usd(self) -> float | None:
        return None if self.spent_usd is None or self.alone_usd is None else self.alone_usd - self.spent_usd

    @property
    def spend_basis(self) -> str:
        """How far the spend can be trusted."""
        if self.spent_usd is None:
            return "the model's prices are unknown"
        basis = "measured, at list prices"
        if self.unreported:
            basis = f"estimated: the provider reported no usage for {counted(self.unreported, 'request')}"
        return f"{basis}; without {counted(self.unpriced, 'request')} of unknown price" if self.unpriced else basis

    @property
    def counts_requests(self) -> bool:
        """Whether most calls were made on a plan that counts them, where saved tokens save nothing."""
        return 2 * self.alone_plan_requests > self.calls

    @property
    def is_loss(self) -> bool:
        """Whether `saving` speaks of a loss."""
        return self.plan_requests > self.alone_plan_requests if self.counts_requests else round(self.saved_pct) < 0

    @property
    def saving_basis(self) -> str:
        """How far the saving can be trusted."""
        if self.counts_requests:
            return "estimated; this plan counts requests, not tokens"
        basis = "estimated, net of bili's costs"
        return f"{basis}, at typical price ratios" if self.spent_usd is None else basis

    @property
    def saving(self) -> str:
        """Such as `saved $1.20 (41%)`. A loss is called one."""
        verb = "lost" if self.is_loss else "saved"
        if self.counts_requests:
            return f"{verb} {counted(abs(self.alone_plan_requests - self.plan_requests), 'request')}"
        if not round(self.saved_pct):
            return "broke even"
        share = f"{abs(self.saved_pct):.0f}%" if self.is_loss else f"{min(self.saved_pct, _MOST_SHOWN):.0f}%"
        return f"{verb} {share}" if self.saved_usd is None else f"{verb} {dollars(abs(self.saved_usd))} ({share})"

    @property
    def input(self) -> str:
        """A size, not a cost: cached and fresh tokens count alike, so it may move against the saving."""
        return f"{tokens(self.input_tokens)} input tokens instead of about {tokens(self.alone_tokens)}"

    @property
    def requests(self) -> str:
        """What a plan that counts requests has counted. Empty on any other."""
        if not self.plan_requests:
            return ""
        return f"{counted(self.plan_requests, 'request')} of the plan's instead of about {self.alone_plan_requests:,}"

    @property
    def headline(self) -> str:
        """What was spent and what that saved, in one unit, so that its figures cannot contradict each other."""
        if self.counts_requests:
            return f"used {self.requests}: {self.saving}, estimated"
        if self.spent_usd is None or self.alone_usd is None:
            cost = f"{self.saving} of the cost at typical price ratios"
            cost = cost if round(self.saved_pct) else self.saving
        else:
            cost = f"spent {dollars(self.spent_usd)} instead of about {dollars(self.alone_usd)}: {self.saving}"
        return f"{cost}, estimated; {self.requests}" if self.requests else f"{cost}, estimated"


def percent(part: float, whole: float) -> float:
    """To one decimal place, and zero of nothing."""
    return round(100 * part / whole, 1) if whole else 0


def overall(db: sqlite3.Connection) -> Totals:
    """The totals of everything in the store."""
    return added(groups(db, "1"))


def of(db: sqlite3.Connection, column: Literal["conversation", "run"], value: str) -> Totals:
    """The totals of one conversation, or of one launch."""
    return added(groups(db, f"{column} = ?", value))


def by_conversation(db: sqlite3.Connection, run: str) -> dict[str, Totals]:
    """The totals of each conversation, as far as one launch made its calls."""
    rows_of = defaultdict(list)
    for row in groups(db, "run = ?", run):
        rows_of[row["conversation"]].append(row)
    return {conversation: added(rows) for conversation, rows in rows_of.items() if conversation}


def groups(db: sqlite3.Connection, where: str, *parameters: Any) -> list[sqlite3.Row]:
    """Sums of the rows that meet a condition in SQL, by conversation. `added` makes totals of any set of them."""
    return db.execute(_SUMS.format(where), parameters).fetchall()


def added(rows: list[sqlite3.Row]) -> Totals:
    """The totals of some `groups`.

    Unpriced requests carry nominal dollars. Those give a fair percentage, but must never be added to real ones.
    """
    priced = [row for row in rows if row["priced"]]
    unpriced = [row for row in rows if not row["priced"]]
    in_dollars = bool(priced) and _sum(priced, "input") >= _sum(unpriced, "input")
    spent, alone = (_sum(priced if in_dollars else unpriced, column) for column in ("usd", "alone_usd"))
    return Totals(
        **{name: _sum(rows, name) for name in _COUNTS},
        unpriced=_sum(unpriced, "requests"),
        spent_usd=spent if in_dollars else None,
        alone_usd=alone if in_dollars else None,
        saved_pct=percent(alone - spent, alone),
    )


def _sum(rows: list[sqlite3.Row], column: str) -> Any:
    return sum(row[column] for row in rows)
