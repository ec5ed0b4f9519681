"""Keeping a launch within its `--max-spend`: near the limit the model is told to finish, and at it calls are refused.

A call that could not be counted is refused too, since the limit would otherwise hold only in name.
"""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from aiohttp import web

from bili_addon.accounting import spend_limit
from bili_addon.call.context import CallState
from bili_addon.lane import Lane
from bili_addon.models.registry import Model
from bili_addon.store import ledger
from bili_addon.store.database import StoreError
from bili_addon.store.ledger import LedgerRow, Purpose
from bili_addon.store.workers import Store
from bili_addon.transport.call import Call
from bili_addon.wire import caller
from bili_addon.wire.base import Unreadable, Wire

logger = logging.getLogger("bili")

_LAST_SHARE = 0.1  # of the limit, in which the model is told to finish
_CALLS_TO_FINISH = 3  # or sooner, if no more than this many calls are left

FINISH = (
    "[bili: The spending limit that the user set for this run is nearly used up, and calls will be refused once it is. "
    "Start nothing new. Leave the work in a safe state, then end your turn with a checkpoint: what is done, what is "
    "left, and the next step.]"
)
# Clients decide from an error's words whether to retry or compact. So these hold no number, which may look like a
# status, and nothing about rates, tokens or length.
_UNPRICED = "--max-spend is in dollars, but no price is known for this model. Give an amount with the suffix k or M"
_UNCOUNTED = "--max-spend cannot count this call, because {}. Launch without --max-spend to let it through"


class Stopped(Exception):
    """A call that the limit does not allow. The message is for the user."""

    def __init__(self, wire: Wire, message: str) -> None:
        super().__init__(message)
        self._wire = wire

    def reply(self) -> web.Response:
        """The protocol's own error, with a status that no client retries."""
        body = self._wire.refusal(f"bili: {self}")
        return web.json_response(body, status=400, headers={"x-should-retry": "false"})


class Spending:
    """What one launch has spent: all its conversations, with hidden rounds and summaries. With no limit, it is idle."""

    def __init__(self, lane: Lane, store: Store, warn: Callable[[str], None]) -> None:
        self._run, self._store, self._warn = lane.run, store, warn
        self._limit = spend_limit.parse(lane.max_spend) if lane.max_spend else None
        self._before_restart: float | None = None  # not yet read from the ledger
        self._since_start = 0.0
        self._usual_call = 0.0

    @property
    def is_near(self) -> bool:
        """Whether only enough is left to finish."""
        if not self._limit:
            return False
        return self._left() <= max(_LAST_SHARE * self._limit.amount, _CALLS_TO_FINISH * self._usual_call)

    @property
    def is_spent(self) -> bool:
        """Whether nothing is left."""
        return self._limit is not None and self._left() <= 0

    @asynccontextmanager
    async def guarding(self, wire: Wire, call: Call) -> AsyncIterator[None]:
        """Around the reading of a call. Raises `Stopped` if nothing is left, or if the call would pass uncounted."""
        if not self._limit or caller.counts_tokens(call.url):
            yield
            return
        if self._before_restart is None:
            usd, tokens = 0.0, 0
            with suppress(StoreError):
                usd, tokens = await self._store.read(lambda db: ledger.spent_in(db, self._run))
            self._before_restart = tokens if self._limit.in_tokens else usd
        if self.is_spent:
            logger.info("[max-spend] refused a call")
            self._warn(spend_limit.REFUSING)
            raise Stopped(wire, spend_limit.REFUSING)
        try:
            yield
        except Unreadable as reason:
            self._warn(_UNCOUNTED.format(reason))
            raise Stopped(wire, _UNCOUNTED.format(reason)) from None

    def check_priced(self, wire: Wire, model: Model) -> None:
        """Raises `Stopped` if the limit is in dollars, and this model's calls have no price."""
        if self._limit and not self._limit.in_tokens and not model.listing.known:
            self._warn(f"no price is known for {model.name[:60]}, so give --max-spend in tokens, as in --max-spend 5M")
            raise Stopped(wire, _UNPRICED)

    def add(self, row: LedgerRow) -> None:
        """Count a request that was billed."""
        if not self._limit:
            return
        amount = row.prompt + row.output if self._limit.in_tokens else row.usd * row.priced
        self._since_start += amount
        if row.kind is Purpose.TURN:
            self._usual_call = (self._usual_call + amount) / 2

    def with_notice(self, state: CallState) -> CallState:
        """The state with the order to finish on its newest turn, if the limit is near."""
        history = state.context.history
        newest = len(history) - 1
        if not (self.is_near and state.context.adds_a_turn and history[newest].accepts_text):
            return state
        self._warn(spend_limit.FINISHING)
        return replace(state, view=state.view.with_notice(newest, FINISH))

    def _left(self) -> float:
        assert self._limit
        return self._limit.amount - (self._before_restart or 0) - self._since_start
