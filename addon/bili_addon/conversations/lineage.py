"""Finding the state that a request continues."""

import sqlite3
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import batched

from bili_addon.conversations.owners import is_of_session
from bili_addon.fold import handover
from bili_addon.fold.history import Kind
from bili_addon.fold.view import View
from bili_addon.store import states
from bili_addon.store.database import StoreError
from bili_addon.store.originals import Originals
from bili_addon.store.states import State, StateKey
from bili_addon.store.workers import MOST_OWED, Store
from bili_addon.wire.fingerprint import ReplyFingerprint, has_unique_id
from bili_addon.wire.transcript import Transcript

_WORTH_NOTING, _MOST_STRANGERS = 50, 16  # turns; histories
_MOST_PASSED = 64
_TURNS_COMPARED_AT_ONCE = 100


class Lineage:
    def __init__(self, store: Store, capacity: int) -> None:
        self._store = store
        self._capacity = capacity
        self._recent: OrderedDict[bytes, dict[StateKey, State]] = OrderedDict()
        self._passed: OrderedDict[bytes, None] = OrderedDict()  # those of `_recent` that have been continued
        # Long histories that continued no state, such as chats that we leave alone. No search need go further back.
        self._strangers: tuple[tuple[bytes, str | None], ...] = ()

    async def find(self, history: Transcript, named: str | None) -> State | None:
        """The state after the newest reply in the history that we know. It may be another session's, at a fork."""
        for depth in range(len(history))[:-3:-1]:
            in_memory = self._recent.get(history.spans[depth].outline, {})
            key = _best(history, depth, list(in_memory), named)
            # The state after another reply to this history will do only if the store has none after this reply.
            if key and (depth + 1 == len(history) or _echo(history, depth + 1).repeats_exactly(key.reply)):
                return _continued(history, in_memory[key])
        with suppress(StoreError):
            return await self._store.read(lambda db: self._search(db, history, named))
        return self._search(None, history, named)

    def remember(self, state: State, earlier: State) -> None:
        """Keep a state in memory. Continued ones are dropped first, so a busy conversation pushes out no idle one."""
        outline = state.key.outline
        others = {key: other for key, other in self._recent.pop(outline, {}).items() if key != state.key}
        self._recent[outline] = dict([*others.items(), (state.key, state)][-self._capacity :])
        self._passed[earlier.key.outline] = None
        self._passed.pop(outline, None)
        most_passed = _MOST_PASSED if self._store.healthy else MOST_OWED  # memory may have the only copy
        while len(self._passed) > most_passed:
            self._recent.pop(self._passed.popitem(last=False)[0], None)
        while len(self._recent) > self._capacity + most_passed:
            self._recent.popitem(last=False)

    def forget(self, key: StateKey) -> bool:
        """Drop a state from memory. False if it was not there."""
        return self._recent.get(key.outline, {}).pop(key, None) is not None

    def remembered(self, conversation: str) -> Iterator[State]:
        """The states of a conversation that are in memory, newest first."""
        for keys in reversed(self._recent.values()):
            yield from (state for state in reversed(keys.values()) if state.key.conversation == conversation)

    def _search(self, db: sqlite3.Connection | None, history: Transcript, named: str | None) -> State | None:
        """Go back through the history, turn by turn, until a state is found in the store or in memory."""
        may_be_fork = named is not None
        for depth in reversed(range(len(history))):
            outline = history.spans[depth].outline
            stored, in_memory = states.keys_after(db, outline) if db else {}, self._recent.get(outline, {})
            if key := _best(history, depth, [*stored, *in_memory], named):
                state = in_memory.get(key) or (states.load(db, stored[key]) if db else None)
                return _continued(history, state) if state else None
            # Under another session id, call ids alone do not make a history a fork: the work must be the same too.
            if db and may_be_fork and (key := _best(history, depth, list(stored), None)):
                state, may_be_fork = states.load(db, stored[key]), False  # comparing reads every turn, so only once
                if state and retells(db, history, state, results=True):
                    return _continued(history, state)
            if (outline, named) in self._strangers:
                break
        if db and len(history) > _WORTH_NOTING:
            self._strangers = (*self._strangers[-_MOST_STRANGERS:], (history.spans[-2].outline, named))
        return None


def retells(db: sqlite3.Connection, history: Transcript, state: State, results: bool) -> bool:
    """Whether the history holds all of the state's work, however the client has respelled it."""
    if state.meter.turns > len(history):
        return False
    archive = Originals(db, state.tip)
    for positions in batched(reversed(range(state.meter.turns)), _TURNS_COMPARED_AT_ONCE):
        stored = archive.at(list(positions))
        if not all(at in stored and handover.same_work(history[at], stored[at], results) for at in positions):
            return False
    return True


def _echo(history: Transcript, position: int) -> ReplyFingerprint:
    return ReplyFingerprint(history.wire, history[position] if position < len(history) else None)


def _best(history: Transcript, depth: int, keys: list[StateKey], named: str | None) -> StateKey | None:
    """Of the states after the history's turn at `depth`, the one that it most surely continues, if any."""
    if not keys:
        return None
    echo = _echo(history, depth + 1)
    unique = has_unique_id([part for index in range(depth, len(history))[:2] for part in history[index].of(Kind.CALL)])
    ranked = []
    for age, key in enumerate(keys):
        exact, own = key.hash == history.spans[depth].hash, is_of_session(key.conversation, named)
        replied = echo.repeats(key.reply)
        # Strangers may share an opening, so that alone needs the reply or the session id beside it.
        same_history = exact and (depth > 0 or replied or own)
        # Where the client has cleared old results, only the outline matches, and the reply must be surely this one's.
        same_reply = replied and (own or (unique and not named))
        if same_history or same_reply:
            likeness = (echo.repeats_exactly(key.reply), replied, echo.continues(key.reply))
            ranked.append(((exact, likeness, own, age), key))
    return max(ranked, key=lambda pair: pair[0])[1] if ranked else None


def _continued(history: Transcript, state: State) -> State:
    """The state as it applies to this history."""
    turns = state.meter.turns
    view = _with_own_rounds(state, _echo(history, turns)) if turns in state.view.patches else state.view
    # Counted back from the newest known turn, refs keep their meaning even if the opening has changed.
    return replace(state, view=view, base_ref=state.next_ref - history.spans[turns - 1].refs)


def _with_own_rounds(state: State, echo: ReplyFingerprint) -> View:
    """The view without the hidden rounds of a reply that the client did not keep."""
    turns, view = state.meter.turns, state.view
    if echo.repeats(state.key.reply):
        return view
    if echo.continues(state.key.reply):
        return view.with_patch(turns, replace(view.patch(turns), paused=True))
    return replace(view, patches={index: it for index, it in view.patches.items() if index < turns})
