"""The ledger: one row for each upstream request that was answered."""

import sqlite3
from dataclasses import dataclass, fields
from enum import StrEnum

from bili_addon.store.codec import storable


class Purpose(StrEnum):
    TURN = "turn"  # the first round of a client's call
    HIDDEN = "hidden"  # a further round, after one of our tools
    SUMMARY = "summary"
    SIDE = "side"  # a title, a classifier, the client's own compaction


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


_COLUMNS = [field.name for field in fields(LedgerRow)]
_INSERT = f"INSERT INTO calls ({', '.join(_COLUMNS)}) VALUES ({', '.join(f':{name}' for name in _COLUMNS)})"


def add(db: sqlite3.Connection, line: LedgerRow) -> None:
    db.execute(_INSERT, vars(line) | {"model": storable(line.model)})
