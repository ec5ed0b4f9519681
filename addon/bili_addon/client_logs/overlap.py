"""How much of a logged session the proxy has stored itself."""

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

from bili_addon.client_logs.turns import Step
from bili_addon.store import conversations, imports, states
from bili_addon.store.conversations import Conversation
from bili_addon.store.imports import Place
from bili_addon.store.states import State

_SECONDS_TO_SEND = 30  # the longest from a message's entry in the log to the call that carries it
_SHORTEST_GAP = 3  # turns; a compaction always hides one or two from the proxy


@dataclass(frozen=True)
class Overlap:
    """A served conversation that holds some of a log's steps."""

    conversation: Conversation
    state: State
    places: dict[int, Place]  # where each of those steps ends in the store, by its index
    begins_alike: bool  # its first reply is among the steps
    is_same: bool = True  # false if the log is of a fork of it

    def last_shared(self, steps: list[Step]) -> tuple[int, Place]:
        """The index of the last step that is stored whole, and its end. All later steps are new."""
        if not self.is_same:
            # The two go different ways after their last common reply, and so within its turn.
            *whole, last = sorted(self.places)
            if last + 1 == len(steps):
                return last, self.places[last]
            return (whole[-1], self.places[whole[-1]]) if whole else (-1, imports.START)
        tip = Place(self.state.tip, self.state.meter.turns, self.state.next_ref)
        seen = max((index for index, step in enumerate(steps) if step.at <= self.conversation.seen_at), default=0)
        at_tip = next((index for index, place in self.places.items() if place.key == tip.key), 0)
        if not imports.is_imported(self.state):
            seen = max(seen, at_tip)
        return seen, self.places.get(seen, tip)

    def missed(self, steps: list[Step]) -> Iterator[Step]:
        """Steps that the client had compacted away before the proxy could see them."""
        compactions = [index for index, step in enumerate(steps) if step.compaction]
        end = min(max(compactions, default=-1), self.last_shared(steps)[0]) + 1
        for is_stored, indexes in groupby(range(end), key=self.places.__contains__):
            gap = [steps[index] for index in indexes]
            if not is_stored and len(gap) >= _SHORTEST_GAP:
                yield from gap


class Served:
    """The conversations that proxies have served."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._all = [each for each in conversations.recent(db) if each.lane != imports.LANE]

    def overlap(self, logged: Conversation, steps: list[Step], forked_at: float) -> Overlap | None:
        """The conversation with the log's own id, or else the one that began like it and has most of its replies."""
        own = conversations.get(self._db, logged.id)
        if own and own.lane != imports.LANE:
            return self._compared(own, steps)
        # Some clients send no id, and a fork has another. Either way the proxy's first call is one of the log's.
        nearby = (each for each in self._all if each.project in (logged.project, "") and _began_in(each, steps))
        alike = (each for each in map(partial(self._compared, steps=steps), nearby) if each and each.begins_alike)
        if not (best := max(alike, key=lambda each: len(each.places), default=None)):
            return None
        has_the_forks_own = steps[max(max(best.places) - 1, 0)].at > forked_at
        return replace(best, is_same=not best.conversation.named and has_the_forks_own)

    def _compared(self, conversation: Conversation, steps: list[Step]) -> Overlap | None:
        if not (state := states.latest(self._db, conversation.id)):
            return None
        stored = imports.replies(self._db, state)
        pairs = imports.aligned([imports.reply_digest(step.parts) for step in steps], stored)
        places = {index: stored[position][1] for index, position in pairs.items()}
        first_reply = min(1, len(stored) - 1)
        return Overlap(conversation, state, places, begins_alike=first_reply in pairs.values())


def _began_in(conversation: Conversation, steps: list[Step]) -> bool:
    """Whether the conversation's first call came just when one of the steps was ready to be sent."""
    return any(0 <= conversation.started_at - step.at < _SECONDS_TO_SEND for step in steps)
