"""The ledger: one row for each upstream request that was billed, and for each summary call however it ended."""

import sqlite3
from dataclasses import dataclass, fields
from enum import StrEnum

from bili_addon.store.codec import storable


class Purpose(StrEnum):
    """Why a request was made."""

    TURN = "turn"  # the first round of a client's call
    HIDDEN = "hidden"  # a further round, after one of our tools
    SUMMARY = "summary"
    SIDE = "side"  # a title, a classifier, the client's own compaction


class Ending(StrEnum):
    """How a summary call ended."""

    ANSWERED = ""
    CANCELLED = "cancelled"  # by us; the provider has probably billed its prompt
    FAILED = "failed"  # it was refused or cut off, or the answer was no summary


class Cause(StrEnum):
    """Why tokens that had been sent before were not read from the cache."""

    NONE = ""
    FOLD = "fold"
    EXPIRY = "expiry"
    MODEL = "model switch"
    PREFIX = "client changed its prefix"
    SIGNATURE = "refused signature"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class LedgerRow:
    conversation: str | None  # none for a side request that belongs to no known conversation
    run: str
    lane: str
    at: float
    kind: Purpose
    model: str
    fresh: int
    cached: int
    written: int
    output: int
    measured: bool  # the provider reported these tokens
    priced: bool  # the prices are the model's own, not typical ratios
    usd: float  # output included
    output_usd: float
    read_price: float  # dollars for a cached token
    alone_tokens: int = 0  # estimated: the prompt of the same call without us; 0 for calls that only we make
    alone_usd: float = 0  # estimated: its price, with the client's own compaction when that falls due
    missed: int = 0  # of `fresh` and `written`, what was not new content
    missed_usd: float = 0  # paid for those above the cached price
    cause: Cause = Cause.NONE
    fold_step: str = ""  # set on the first call after a fold
    fold_before: int = 0
    fold_after: int = 0
    outcome: Ending = Ending.ANSWERED
    plan_requests: int = 0  # 1 if a plan that counts requests counts this one
    alone_plan_requests: int = 0  # estimated: what that plan would have counted without us

    @property
    def prompt(self) -> int:
        return self.fresh + self.cached + self.written


_COLUMNS = [field.name for field in fields(LedgerRow)]
_INSERT = f"INSERT INTO calls ({', '.join(_COLUMNS)}) VALUES ({', '.join(f':{name}' for name in _COLUMNS)})"


def add(db: sqlite3.Connection, row: LedgerRow) -> None:
    db.execute(_INSERT, vars(row) | {"model": storable(row.model)})


def since(db: sqlite3.Connection, conversation: str, row_id: int) -> list[sqlite3.Row]:
    """A conversation's rows after the one with this id, oldest first."""
    select = """SELECT id, at, kind, model, cached + written AS in_cache, usd FROM calls
        WHERE conversation = ? AND id > ? ORDER BY id"""
    return db.execute(select, (conversation, row_id)).fetchall()


def spent_in(db: sqlite3.Connection, run: str) -> tuple[float, int]:
    """The dollars and the tokens that a launch has spent. The dollars leave out models with no known price."""
    select = "SELECT total(usd * priced), total(fresh + cached + written + output) FROM calls WHERE run = ?"
    usd, tokens = db.execute(select, (run,)).fetchone()
    return usd, int(tokens)
