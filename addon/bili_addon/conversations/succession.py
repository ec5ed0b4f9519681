"""Histories that continue no state, but follow one: the client has compacted its history, or respelled it.

The new history is hung under the old, so that refs carry on and the originals stay searchable.
"""

import secrets
import sqlite3
from collections import deque
from contextlib import suppress
from dataclasses import replace

from bili_addon.conversations.lineage import Lineage, retells
from bili_addon.fold import handover
from bili_addon.fold.meter import Meter, NoticeRecord
from bili_addon.fold.view import TurnPatch, View
from bili_addon.store import conversations, states
from bili_addon.store.database import StoreError
from bili_addon.store.originals import Originals
from bili_addon.store.states import State, StateKey
from bili_addon.store.workers import Store
from bili_addon.wire.transcript import Transcript

_RECENT_CANDIDATES, _TRANSCRIPT_SAMPLES = 8, 12
_MOST_HANDOVERS = 64


class Succession:
    def __init__(self, store: Store, lineage: Lineage) -> None:
        self._store = store
        self._lineage = lineage
        self._handovers: deque[tuple[list[str], bool, State]] = deque(maxlen=_MOST_HANDOVERS)

    def expect_handover(self, reply: str, state: State, named: bool) -> None:
        """If this reply is the client's summary, it will open the next history and so tell which one that follows."""
        if marks := handover.marks_of(reply):
            self._handovers.appendleft((marks, named, state))

    async def begin(self, history: Transcript, named: str | None, view: View) -> State:
        summarised = self._summarised(history, named)
        before = await self._latest(history, named, summarised) if named else summarised
        if before is None:
            key = StateKey(named or secrets.token_hex(6), b"", b"")
            return State(key, secrets.token_bytes(8), 1, 1, b"", view, Meter())
        # It may be a new task after a rewind to the start, or a sub-agent's. Those may search, but are told nothing.
        certain = summarised or handover.could_be_summary(history)
        meter = _recalling_from(before.meter.notices.recall_from if certain else before.next_ref)
        return _after(before, replace(view, next_block=before.view.next_block), meter)

    async def respelled(self, history: Transcript, named: str | None, known_turns: int) -> State | None:
        """At a model switch some clients turn old reasoning into text, or rewrite call ids. Summaries still hold."""

        def search(db: sqlite3.Connection) -> State | None:
            own = conversations.get(db, named) if named else None
            for row in filter(None, [own, *conversations.recent(db, _RECENT_CANDIDATES)]):
                state = states.latest(db, row.id) if row.status and row.status.blocks else None
                # The id may change with the provider, or at a fork. Then the results must be the same too.
                if state and state.meter.turns > known_turns and retells(db, history, state, results=row.id != named):
                    return replace(state, key=replace(state.key, conversation=named or row.id))
            return None

        await self._store.caught_up()
        with suppress(StoreError):
            if before := await self._store.read(search):
                opening = TurnPatch(notices=before.view.patch(0).notices)
                view = replace(before.view, patches={0: opening}, rules=())
                return _after(before, view, _recalling_from(before.meter.notices.recall_from))
        return None

    async def flattened_in(self, text: str, named: str | None) -> State | None:
        """The conversation that this text is a transcript of."""

        def search(db: sqlite3.Connection) -> State | None:
            unnamed = (row.id for row in conversations.recent(db, _RECENT_CANDIDATES) if not row.named)
            for state in filter(None, (states.latest(db, name) for name in ([named] if named else unnamed))):
                older = state.meter.turns * 2 // 3 + 1  # clients leave the newest turns out
                positions = list(range(0, older, max(1, older // _TRANSCRIPT_SAMPLES)))
                if handover.is_transcript(text, Originals(db, state.tip).at(positions).values()):
                    return state
            return None

        with suppress(StoreError):
            return await self._store.read(search)
        return None

    def _summarised(self, history: Transcript, named: str | None) -> State | None:
        expected = [
            (marks, state)
            for marks, was_named, state in self._handovers
            if (state.key.conversation == named if named else not was_named)
        ]
        opening = handover.opening_text(history) if expected else ""
        return next((state for marks, state in expected if handover.quotes_most(opening, marks)), None)

    async def _latest(self, history: Transcript, named: str, summarised: State | None) -> State | None:
        """The newest state of the line that was summarised, or failing that of any: sub-agents may share the id."""
        remembered = self._lineage.remembered(named)
        in_memory = next((state for state in remembered if not summarised or state.salt == summarised.salt), summarised)

        def latest(db: sqlite3.Connection) -> State | None:
            state = in_memory or states.latest(db, named)
            if state and not summarised and state.base_ref == 1 and len(history) == 1:
                opening = Originals(db, state.tip).at([0])
                return None if opening and handover.rewords(history[0], opening[0]) else state
            return state

        if in_memory:
            await self._store.caught_up()
        with suppress(StoreError):
            return await self._store.read(latest)
        return in_memory


def _recalling_from(ref: int) -> Meter:
    return Meter(notices=NoticeRecord(recall_from=ref))


def _after(before: State, view: View, meter: Meter) -> State:
    key, meter = StateKey(before.key.conversation, b"", b""), replace(meter, follows=before.tip.hex())
    return State(key, secrets.token_bytes(8), before.next_ref, before.next_ref, before.tip, view, meter)
