"""The overview's figures, already in words. The page rounds nothing, so it cannot differ from the terminal."""

import sqlite3
from dataclasses import dataclass
from typing import Any

from bili_addon.reports import cache, sessions
from bili_addon.reports.totals import Totals
from bili_addon.reports.wording import cost, counted, dollars, paid_back, tokens
from bili_addon.store.conversations import Conversation, Status
from bili_addon.web.query import Query


@dataclass(frozen=True)
class Figure:
    title: str
    value: str
    beside: str
    basis: str
    tone: str = ""  # good or bad


def detail(db: sqlite3.Connection, conversation: Conversation, _: Query) -> Any:
    """The overview tab: the reports of `bili status` and `bili cache`, and the context at each call."""
    session, report = sessions.one(db, conversation), cache.report(db, conversation.id)
    sums, status = session.totals, conversation.status
    usage = {"read": sums.cached_tokens, "written": sums.written_tokens, "uncached": sums.fresh_tokens}
    words = {
        "figures": of_totals(sums) + ([_context(status)] if status else []),
        "window": status and f"{tokens(status.ledgers.budget)} of a {tokens(status.ledgers.window)} window",
        "usage": [{"name": name, "size": size, "text": f"{tokens(size)} {name}"} for name, size in usage.items()],
        "causes": [[each.cause, f"{each.requests:,}", tokens(each.tokens), _cost(each.cost)] for each in report.causes],
        "added": f"{counted(sums.summary_calls, 'summary call')} and {counted(sums.hidden_rounds, 'recall round')}",
        "folds": [of_fold(fold) for fold in report.folds],
    }
    return {"session": session, "cache": report, "timeline": cache.timeline(db, conversation.id), "words": words}


def of_totals(sums: Totals) -> list[Figure]:
    """The result, the spend and the tokens."""
    spent = "not known" if sums.spent_usd is None else dollars(sums.spent_usd)
    cached, alone = f"{sums.cache_hit_pct:.0f}% cached", f"instead of about {tokens(sums.alone_tokens)}"
    return [
        Figure("Result", sums.saving, "", sums.saving_basis, "bad" if sums.is_loss else "good"),
        Figure("Spend", spent, counted(sums.calls, "call"), sums.spend_basis),
        Figure("Input tokens", tokens(sums.input_tokens), cached, alone),
    ]


def of_fold(fold: cache.Fold) -> dict[str, Any]:
    """A row of the table of folds."""
    return {
        "call": fold.call,
        "at": fold.at,
        "step": fold.step,
        "sizes": f"{tokens(fold.before)} → {tokens(fold.after)}",
        "cost": _cost(fold.cost),
        "returned": _cost(fold.returned),
        "paidBack": paid_back(fold.paid_back_after),
        "hasPaidBack": fold.paid_back_after is not None,
    }


def _cost(amount: cache.Cost) -> str:
    return cost(amount.usd, amount.pct)


def _context(status: Status) -> Figure:
    return Figure("Context now", tokens(status.context), f"of {tokens(status.ledgers.budget)}", sessions.basis(status))
