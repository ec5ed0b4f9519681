"""Histories that continue no state, but follow one: the client has compacted its history, or respelled it.

The new history is hung under the old, so that refs carry on and the originals stay searchable.
"""

import secrets
import sqlite3
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace

from bili_addon.conversations.lineage import Lineage, retells
from bili_addon.conversations.owners import is_of_session
from bili_addon.fold import handover
from bili_addon.fold.meter import Meter, NoticeRecord
from bili_addon.fold.view import TurnPatch, View
from bili_addon.store import conversations, imports, states
from bili_addon.store.database import StoreError
from bili_addon.store.originals import Originals
from bili_addon.store.states import State, StateKey
from bili_addon.store.workers import Store
from bili_addon.wire.transcript import Transcript

_RECENT_CANDIDATES, _TRANSCRIPT_SAMPLES = 8, 12
_MOST_HANDOVERS = 64


@dataclass(frozen=True)
class Predecessor:
    state: State
    # Whether the new history opens on the client's summary of that one. If not, it may be a new task after a rewind
    # to the start, or a sub-agent's. Those may search the earlier history, but are told nothing of it.
    compacted: bool


class Succession:
    def __init__(self, store: Store, lineage: Lineage) -> None:
        self._store = store
        self._lineage = lineage
        self._handovers: deque[tuple[list[str], bool, State]] = deque(maxlen=_MOST_HANDOVERS)

    def expect_handover(self, reply: str, state: State, named: bool) -> None:
        """Remember a reply that may be the client's summary. If it opens a new history, that one follows `state`."""
        if marks := handover.marks_of(reply):
            self._handovers.appendleft((marks, named, state))

    async def predecessor(self, history: Transcript, named: str | None) -> Predecessor | None:
        """The state that a new history comes after: the one that it summarises, or else its session's newest."""
        summarised = self._summarised(history, named)
        session = summarised.key.conversation if summarised else named
        before = await self._latest(history, session, summarised) if named and session else summarised
        if before is None:
            return None
        return Predecessor(before, compacted=bool(summarised or handover.could_be_summary(history)))

    async def respelled(self, history: Transcript, named: str | None, known_turns: int) -> State | None:
        """A state for a history that retells a stored one in other words, with that one's summaries.

        At a model switch some clients turn old reasoning into text, or rewrite call ids.
        """

        def search(db: sqlite3.Connection) -> State | None:
            own = conversations.get(db, named) if named else None
            for row in filter(None, [own, *conversations.recent(db, _RECENT_CANDIDATES)]):
                state = states.latest(db, row.id) if row.status and row.status.blocks else None
                # The id may change with the provider, or at a fork. Then the results must be the same too.
                if (
                    state
                    and state.meter.turns > max(known_turns, 1)
                    and retells(db, history, state, results=row.id != named)
                ):
                    return state
            return None

        await self._store.caught_up()
        with suppress(StoreError):
            if before := await self._store.read(search):
                opening = TurnPatch(notices=before.view.patch(0).notices)
                view = replace(before.view, patches={0: opening}, rules=())
                return following(before, view, before.meter.notices.recall_from)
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
        """The state whose summary this history opens on."""
        expected = [
            (marks, state)
            for marks, was_named, state in self._handovers
            if (is_of_session(state.key.conversation, named) if named else not was_named)
        ]
        opening = handover.opening_text(history) if expected else ""
        return next((state for marks, state in expected if handover.quotes_most(opening, marks)), None)

    async def _latest(self, history: Transcript, named: str, summarised: State | None) -> State | None:
        """The newest state of the history that was summarised, or failing that of any: sub-agents may share the id."""
        remembered = self._lineage.remembered(named)
        in_memory = next((state for state in remembered if not summarised or state.salt == summarised.salt), summarised)

        def latest(db: sqlite3.Connection) -> State | None:
            state = in_memory or states.latest(db, named)
            if state and imports.is_imported(state) and len(history) > 1:
                return imports.before_resuming(db, state, history)
            if state and not summarised and state.base_ref == 1 and len(history) == 1:
                opening = Originals(db, state.tip).at([0])
                return None if opening and handover.rewords(history[0], opening[0]) else state
            return state

        if in_memory:
            await self._store.caught_up()
        with suppress(StoreError):
            return await self._store.read(latest)
        return in_memory


def first_state(named: str | None, view: View) -> State:
    """The state before a conversation's first call."""
    return State(StateKey(named or secrets.token_hex(6), b"", b""), secrets.token_bytes(8), 1, 1, b"", view, Meter())


def following(before: State, view: View, recall_from: int) -> State:
    """The state before the first call of a history that is hung under another, whose refs and blocks it carries on.

    `recall_from` is the first ref that the model may be reminded of unasked.
    """
    return replace(
        first_state(before.key.conversation, replace(view, next_block=before.view.next_block)),
        base_ref=before.next_ref,
        next_ref=before.next_ref,
        tip=before.tip,
        meter=Meter(follows=before.tip.hex(), notices=NoticeRecord(recall_from=recall_from)),
    )
