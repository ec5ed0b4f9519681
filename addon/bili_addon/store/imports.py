"""Storing a conversation that was held without bili, so that it can be searched and continued like any other."""

import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from hashlib import blake2b
from itertools import batched

from bili_addon.dialects import ANY_CLIENT
from bili_addon.fold.history import Part, Turn, encode, identify, numbered_turn
from bili_addon.fold.meter import Meter
from bili_addon.fold.view import View
from bili_addon.store import answers, conversations, originals, states
from bili_addon.store.conversations import Conversation
from bili_addon.store.database import transaction
from bili_addon.store.states import State, StateKey

LANE = "import"  # of a conversation that no proxy has served
_TURNS_A_TRANSACTION = 200


@dataclass(frozen=True)
class LoggedTurn:
    """A model's reply and all that the client added before the next one. The first turn has no reply."""

    parts: list[Part]  # in the log's order, and without refs
    at: float  # the time of its last message
    provider: str = ""  # as `Call.provider` names it; empty if the log does not show where the turn was sent


@dataclass(frozen=True)
class _Numbered:
    turn: Turn
    origin: originals.Origin
    key: bytes
    position: int
    first_ref: int
    next_ref: int


def was_served(db: sqlite3.Connection, conversation: str) -> bool:
    """Whether a proxy has stored a conversation under this id."""
    stored = conversations.get(db, conversation)
    return stored is not None and stored.lane != LANE


def save(
    db: sqlite3.Connection, conversation: Conversation, turns: Iterable[LoggedTurn], view: View, answer: str = ""
) -> int:
    """Store the turns that are not stored yet, and return their number. `answer` is the reply to the last turn.

    It commits in small steps, so that running proxies can write in between; after a kill, the next run completes it.
    A conversation that a proxy has served is left alone.
    """
    conversation = replace(conversation, lane=LANE)
    salt = blake2b(encode(conversation.id), digest_size=8).digest()
    added, parent, last = 0, None, None
    for batch in batched(_numbered(conversation.id, salt, turns), _TURNS_A_TRANSACTION):
        with transaction(db):
            if was_served(db, conversation.id):
                return added
            added_before = added
            for last in batch:
                stored = originals.find(db, last.key)
                added += stored is None
                parent = stored or originals.append(
                    db, last.origin, parent, last.key, last.position, last.first_ref, last.turn
                )
            if added > added_before:  # so that no turn is ever without an owner that can be deleted
                _save_state(db, conversation, salt, batch[-1], view)
    if last:
        with transaction(db):
            if not was_served(db, conversation.id):
                _save_state(db, conversation, salt, last, view)
                if answer:
                    answers.save(db, conversation.id, last.key, answer)
    return added


def _numbered(conversation: str, salt: bytes, turns: Iterable[LoggedTurn]) -> Iterator[_Numbered]:
    """The turns with their refs, and with keys that are the same whenever the same log is read."""
    content, outline, first_ref = b"", b"", 1
    for position, logged in enumerate(turns):
        turn, next_ref = numbered_turn(logged.parts, ANY_CLIENT, first_ref)
        content, outline = identify(turn, content, outline)
        key = blake2b(salt + content, digest_size=12).digest()
        origin = originals.Origin(conversation, logged.provider, logged.at)
        yield _Numbered(turn, origin, key, position, first_ref, next_ref)
        first_ref = next_ref


def _save_state(db: sqlite3.Connection, conversation: Conversation, salt: bytes, last: _Numbered, view: View) -> None:
    """Make `last` the conversation's newest turn. The state has no hashes, so no request ever continues from it."""
    meter = Meter(turns=last.position + 1, model=conversation.model)
    state = State(StateKey(conversation.id, b"", b""), salt, 1, last.next_ref, last.key, view, meter)
    saved_view = states.save_view(db, conversation.id, view, None)
    conversations.save(db, conversation, states.save(db, state, saved_view.key))
