"""Following a client that edits its history on every call.

One rewrites a clock in a message, others add a passing note, replace old screenshots or send a sliding window. No hash
matches then, but the history still holds the model's last reply. From there it is compared with the stored turns. If
the view still fits it, the conversation goes on. If not, no summary is asked for, since the next edit would void it.
"""

import re
import sqlite3
from bisect import bisect_left
from contextlib import suppress
from dataclasses import dataclass, replace

from bili_addon.conversations.owners import is_of_session
from bili_addon.conversations.replies import Answered, RecentReplies
from bili_addon.fold.history import Kind, Turn
from bili_addon.fold.meter import Meter
from bili_addon.fold.view import TurnPatch, View
from bili_addon.store import states
from bili_addon.store.database import StoreError
from bili_addon.store.originals import Originals
from bili_addon.store.states import State
from bili_addon.store.workers import Store
from bili_addon.wire.fingerprint import ReplyFingerprint, has_unique_id
from bili_addon.wire.transcript import Transcript

_MOST_SLID = 4  # turns that may leave the start of a history in one call; more is a client's compaction
_QUIET_CALLS = 8
_DIGITS_AND_TAGGED = re.compile(r"<([\w-]+)>.{0,4000}?</\1>|[\d\s]", re.DOTALL)


@dataclass(frozen=True)
class Edited:
    """A history that holds a known reply, after turns that the client has changed."""

    followed: State | None  # the state to go on from, if its view still fits


class Edits:
    def __init__(self, store: Store, replies: RecentReplies) -> None:
        self._store = store
        self._replies = replies

    async def find(self, history: Transcript, named: str | None, matched: State | None) -> Edited | None:
        """Look for a reply that is newer than `matched`, the newest state whose history this one holds unchanged."""
        candidates = self._replies.newest_first()
        with suppress(StoreError):
            if named and not any(is_of_session(each.state.key.conversation, named) for each in candidates):
                stored = await self._store.read(lambda db: states.latest(db, named))
                candidates = [Answered(stored, [], [])] if stored else []
            if found := _echoed(history, named, candidates, matched.meter.turns if matched else 0):
                await self._store.caught_up()
                return Edited(await self._store.read(lambda db: _followed(db, history, *found)))
        return None


def quiet(meter: Meter, turns: int) -> Meter:
    """The meter of a history that keeps shifting: it awaits no summary, and asks for none for a while."""
    return replace(meter, summaries=replace(meter.summaries, asked="", idle_job="", quiet_until=turns + _QUIET_CALLS))


def _echoed(
    history: Transcript, named: str | None, candidates: list[Answered], after: int
) -> tuple[Answered, int] | None:
    """The reply that one of the last two turns begins with, and that turn's position."""
    for position in range(len(history) - 1, max(after, len(history) - 3), -1):
        echo = ReplyFingerprint(history.wire, history[position])
        unique = has_unique_id(history[position].of(Kind.CALL))
        for answered in candidates:
            key = answered.state.key
            may_be_it = is_of_session(key.conversation, named) if named else unique
            if may_be_it and answered.state.meter.turns >= position and echo.repeats(key.reply):
                return answered, position
    return None


def _followed(db: sqlite3.Connection, history: Transcript, answered: Answered, position: int) -> State | None:
    """The answered state as it applies to this history, whose turn at `position` begins with its reply."""
    state = answered.state
    slid = state.meter.turns - position
    if slid > _MOST_SLID or (slid and position < 2):
        return None
    if slid:
        state = _after_sliding(state, slid, history)
        # Stored turns keep the positions that they came at, so only the newest can be compared.
        pairs = {position - 1: position - 1 + slid}
    else:
        pairs = {turn: turn for turn in range(_first_change(history, answered, position), position)}
    history.number_from(state.base_ref)
    stored = Originals(db, state.tip).at(list(pairs.values()))
    shown = set(state.view.shown(position))
    for turn, stored_at in pairs.items():
        fits = _same_places if turn in shown else _same_words
        if stored_at not in stored or not fits(history[turn], stored[stored_at]):
            return None
    return state


def _first_change(history: Transcript, answered: Answered, turns: int) -> int:
    before = answered.spans
    if not before:
        return 0
    return bisect_left(range(turns - 1), True, key=lambda turn: history.spans[turn].hash != before[turn].hash)


def _same_places(turn: Turn, stored: Turn) -> bool:
    """Whether a turn that is still shown has its calls and results under the refs that the view knows them by."""

    def places(turn: Turn) -> list[tuple[object, ...]]:
        return [(part.ref, part.tool, part.arguments) for part in turn.of(Kind.CALL, Kind.RESULT)]

    return places(turn) == places(stored)


def _same_words(turn: Turn, stored: Turn) -> bool:
    """Whether what the view says of a folded turn is still true: only a clock, a note or an image has changed."""
    if any(part.media for part in stored.parts):
        return True
    now, before = (_DIGITS_AND_TAGGED.sub("", "".join(part.text for part in it.typed)) for it in (turn, stored))
    return before.startswith(now) and bool(now or not before or stored.of(Kind.RESULT))


def _after_sliding(state: State, slid: int, history: Transcript) -> State:
    """The state for a history that has lost its `slid` oldest turns after the opening. The rest keep their refs."""
    turns = state.meter.turns - slid
    meter = quiet(replace(state.meter, turns=turns), len(history))
    base_ref = state.next_ref - history.spans[turns - 1].refs
    return replace(state, view=_slid_view(state.view, slid), meter=meter, base_ref=base_ref)


def _slid_view(view: View, slid: int) -> View:
    patches = {turn - slid: patch for turn, patch in view.patches.items() if turn > slid}
    if notices := view.patch(0).notices:
        patches[0] = TurnPatch(notices=notices)
    return replace(
        view,
        cut=max(view.cut - slid, 1),
        covered=max(view.covered - slid, 1),
        kept=tuple(turn - slid for turn in view.kept if turn > slid),
        bare=max(view.bare - slid, 0),
        patches=patches,
        desk_turn=max(view.desk_turn - slid, 0),
    )
