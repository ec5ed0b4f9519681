"""Counting how a client's tools are used and what their definitions cost.

A call only adds to a few numbers in memory. They are written in batches, as a row for each tool.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from bili_addon.accounting.dormant_tools import LEAST_SAVING
from bili_addon.call.context import CallState
from bili_addon.call.dormancy import client_of
from bili_addon.fold.history import Kind, Part
from bili_addon.fold.units import Bytes
from bili_addon.fold.view import Round
from bili_addon.store import tool_uses
from bili_addon.store.ledger import LedgerRow
from bili_addon.store.tool_uses import ToolRecord
from bili_addon.store.workers import Store

_BATCH_CALLS = 10
_MOST_BATCHES = 16


@dataclass
class _Batch:
    """Calls of one client that declared the same tools."""

    newest: CallState
    calls: int = 0
    token_usd: float = 0  # what one token among the tools has cost over these calls
    uses: Counter[str] = field(default_factory=Counter)
    used_in: dict[str, int] = field(default_factory=dict)  # the number of the last call that used each tool
    waking_usd: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))


class ToolTally:
    """Keeps the record from which dormant tools are chosen."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._batches: dict[tuple[str, tuple[str, ...], tuple[str, ...]], _Batch] = {}

    def note(self, state: CallState, reply: list[Part], rounds: Sequence[Round], rows: list[LedgerRow]) -> None:
        """Count one answered call: the reply that the client got, its hidden rounds and what each round cost."""
        context = state.context
        declared = context.request.tools
        if not declared:
            return
        key = (client_of(context), tuple(declared), state.view.dormant)
        batch = self._batches.setdefault(key, _Batch(state))
        batch.newest, batch.calls = state, batch.calls + 1
        batch.token_usd += sum(map(_prefix_price, rows))
        called = [part.tool for part in reply if part.kind is Kind.CALL]
        woken = [{answer.tool for answer in round_.answers if answer.tool in declared} for round_ in rounds]
        batch.uses.update(called)
        batch.used_in |= dict.fromkeys(set(called).union(*woken), batch.calls)
        for names, next_round in zip(woken, rows[1:], strict=False):
            for name in names:
                batch.waking_usd[name] += next_round.usd / len(names)
        ends_the_turn = not called
        if ends_the_turn or any(woken) or batch.calls >= _BATCH_CALLS or len(self._batches) > _MOST_BATCHES:
            self.flush()

    def flush(self) -> None:
        """Write what has been counted. Nobody waits for that."""
        batches, self._batches = list(self._batches.values()), {}
        if records := [record for batch in batches for record in _records(batch)]:
            self._store.write_later(lambda db: tool_uses.add(db, records))


def _prefix_price(row: LedgerRow) -> float:
    """The price of a token at the start of a request, where the tools are."""
    if row.cached:
        return row.read_price
    return (row.usd - row.output_usd) / max(row.fresh + row.written, 1)


def _records(batch: _Batch) -> list[ToolRecord]:
    """What a batch adds to the history of each tool."""
    state = batch.newest
    request, client, at = state.context.request, client_of(state.context), state.context.at
    records = []
    for name, nbytes in request.tool_sizes().items():
        saving = request.dormant_saving(name)
        tokens, short = (state.limits.to_tokens(Bytes(size)) for size in (nbytes, nbytes - saving))
        dormant, used = name in state.view.dormant, name in batch.used_in
        sent = short if dormant else tokens
        waking_usd = batch.waking_usd.get(name, 0)
        record = ToolRecord(
            client,
            name,
            tokens,
            dormant_tokens=short if saving >= LEAST_SAVING else 0,
            declared_at=at,
            calls=batch.calls,
            dormant_calls=batch.calls if dormant else 0,
            idle_calls=batch.calls - batch.used_in.get(name, 0),
            uses=batch.uses[name],
            used_at=at if used else 0,
            usd=sent * batch.token_usd + waking_usd,
            saved_usd=(tokens - sent) * batch.token_usd - waking_usd,
        )
        records.append(record)
    return records
