"""Finding the state that a request continues."""

import secrets
import sqlite3
from collections import OrderedDict, deque
from contextlib import suppress
from dataclasses import replace

from bili_addon.fold import handover
from bili_addon.fold.history import Kind
from bili_addon.fold.meter import Meter
from bili_addon.fold.view import View
from bili_addon.store import conversations, originals, states
from bili_addon.store.database import StoreError
from bili_addon.store.states import Mark, State
from bili_addon.store.workers import MOST_OWED, Store
from bili_addon.wire.echo import Echo, has_unique_id
from bili_addon.wire.transcript import Transcript

_TRANSCRIPT_CANDIDATES, _TRANSCRIPT_SAMPLES = 8, 12
_HANDOVER_MARK = 200
_MOST_PASSED = 64


class Lineage:
    def __init__(self, store: Store, capacity: int) -> None:
        self._store = store
        self._capacity = capacity
        self._recent: OrderedDict[bytes, dict[Mark, State]] = OrderedDict()
        self._passed: OrderedDict[bytes, None] = OrderedDict()  # those of `_recent` that have been continued
        self._handovers: deque[tuple[str, State]] = deque(maxlen=16)

    async def find(self, history: Transcript, named: str | None) -> State | None:
        """The state after the newest reply in the history that we know."""
        for depth in range(len(history))[:-3:-1]:
            in_memory = self._recent.get(history.spans[depth].outline, {})
            mark = _best(history, depth, list(in_memory), named)
            # The state after another reply to this history will do only if the store has none after this reply.
            if mark and (depth + 1 == len(history) or _echo(history, depth + 1).repeats(mark.reply)):
                return _continued(history, in_memory[mark], named)
        with suppress(StoreError):
            return await self._store.read(lambda db: self._search(db, history, named))
        return self._search(None, history, named)

    async def begin(self, history: Transcript, named: str | None, view: View) -> State:
        """A new history. If it follows the client's own compaction, its refs and search carry on from the old one."""
        before = await self._latest(history, named) if named else self._handed_over(history)
        mark = Mark(named or (before.mark.conversation if before else secrets.token_hex(6)), b"", b"")
        if before is None:
            return State(mark, secrets.token_bytes(8), 1, 1, b"", view, Meter())
        view = replace(view, next_block=before.view.next_block)
        return State(mark, secrets.token_bytes(8), before.next_ref, before.next_ref, before.tip, view, Meter())

    async def flattened_in(self, text: str, named: str | None) -> State | None:
        """The conversation that this text is a transcript of."""

        def search(db: sqlite3.Connection) -> State | None:
            recent = conversations.recent(db, _TRANSCRIPT_CANDIDATES)
            for name in [named] if named else [row.id for row in recent if not row.named]:
                if state := states.latest(db, name):
                    older = state.meter.turns * 2 // 3 + 1  # clients leave the newest turns out
                    positions = list(range(0, older, max(1, older // _TRANSCRIPT_SAMPLES)))
                    if handover.is_transcript(text, originals.Originals(db, state.tip).at(positions).values()):
                        return state
            return None

        with suppress(StoreError):
            return await self._store.read(search)
        return None

    def expect_handover(self, summary: str, state: State) -> None:
        """With no session id, the summary itself is what links the client's next history to this one."""
        if len(words := summary.strip()[:_HANDOVER_MARK]) >= _HANDOVER_MARK // 5:
            self._handovers.appendleft((words, state))

    def remember(self, state: State, earlier: State) -> None:
        """States that have been continued go first, so that a busy conversation pushes out no idle one."""
        outline = state.mark.outline
        others = {mark: other for mark, other in self._recent.pop(outline, {}).items() if mark != state.mark}
        self._recent[outline] = dict([*others.items(), (state.mark, state)][-self._capacity :])
        self._passed[earlier.mark.outline] = None
        self._passed.pop(outline, None)
        most_passed = _MOST_PASSED if self._store.healthy else MOST_OWED  # memory may have the only copy
        while len(self._passed) > most_passed:
            self._recent.pop(self._passed.popitem(last=False)[0], None)
        while len(self._recent) > self._capacity + most_passed:
            self._recent.popitem(last=False)

    async def _latest(self, history: Transcript, named: str) -> State | None:
        """The conversation's newest state, unless the user has gone back to its first message and edited that."""
        remembered = (state for marks in reversed(self._recent.values()) for state in marks.values())
        in_memory = next((state for state in remembered if state.mark.conversation == named), None)

        def latest(db: sqlite3.Connection) -> State | None:
            state = in_memory or states.latest(db, named)
            if state and state.base_ref == 1 and len(history) == 1:
                opening = originals.Originals(db, state.tip).at([0])
                return None if opening and handover.rewords(history[0], opening[0]) else state
            return state

        if in_memory:
            await self._store.caught_up()
        with suppress(StoreError):
            return await self._store.read(latest)
        return in_memory

    def _handed_over(self, history: Transcript) -> State | None:
        opening = "\n".join(part.text for part in history[0].parts) if self._handovers else ""
        return next((state for words, state in self._handovers if words in opening), None)

    def _search(self, db: sqlite3.Connection | None, history: Transcript, named: str | None) -> State | None:
        for depth in reversed(range(len(history))):
            outline = history.spans[depth].outline
            stored, in_memory = states.marks(db, outline) if db else {}, self._recent.get(outline, {})
            if mark := _best(history, depth, [*stored, *in_memory], named):
                state = in_memory.get(mark) or (states.load(db, stored[mark]) if db else None)
                return _continued(history, state, named) if state else None
        return None


def _echo(history: Transcript, position: int) -> Echo:
    return Echo(history.wire, history[position] if position < len(history) else None)


def _best(history: Transcript, depth: int, marks: list[Mark], named: str | None) -> Mark | None:
    if not marks:
        return None
    echo = _echo(history, depth + 1)
    unique = has_unique_id([part for index in range(depth, len(history))[:2] for part in history[index].of(Kind.CALL)])
    ranked = []
    for age, mark in enumerate(marks):
        exact, own = mark.hash == history.spans[depth].hash, mark.conversation == named
        replied = echo.repeats(mark.reply)
        # An opening alone proves nothing; and a history whose old results were cleared is known by its call ids.
        if (exact and (depth or replied or own)) or (replied and (own or (unique and not named))):
            ranked.append(((exact, replied, echo.continues(mark.reply), own, age), mark))
    return max(ranked, key=lambda pair: pair[0])[1] if ranked else None


def _continued(history: Transcript, state: State, named: str | None) -> State:
    turns = state.meter.turns
    view = _with_own_rounds(state, _echo(history, turns)) if turns in state.view.treatments else state.view
    mark = replace(state.mark, conversation=named or state.mark.conversation)
    # Counted back from the newest known turn, refs keep their meaning even if the opening has changed.
    return replace(state, view=view, mark=mark, base_ref=state.next_ref - history.spans[turns - 1].refs)


def _with_own_rounds(state: State, echo: Echo) -> View:
    """Hidden rounds belong to the one reply that they produced."""
    turns, view = state.meter.turns, state.view
    if echo.repeats(state.mark.reply):
        return view
    if echo.continues(state.mark.reply):
        return view.treating(turns, replace(view.treatment(turns), paused=True))
    return replace(view, treatments={index: it for index, it in view.treatments.items() if index < turns})
