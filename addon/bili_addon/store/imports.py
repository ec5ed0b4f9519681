"""Storing turns that were held without bili, so that they can be searched and continued like any others."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from hashlib import blake2b
from itertools import batched

from bili_addon.dialects import ANY_CLIENT
from bili_addon.fold.history import History, Kind, Part, Turn, encode, identify, numbered_turn
from bili_addon.fold.meter import Meter
from bili_addon.fold.view import View
from bili_addon.store import answers, conversations, originals, states, tool_uses
from bili_addon.store.conversations import Conversation
from bili_addon.store.database import transaction
from bili_addon.store.states import State, StateKey

LANE = "import"  # of a conversation that no proxy has served
_TURNS_A_TRANSACTION = 200
_ALIKE_BY_CHANCE = 2  # turns, such as an answer "Done."


@dataclass(frozen=True)
class LoggedTurn:
    """A model's reply and all that the client added before the next one. The first turn has no reply."""

    parts: list[Part]  # in the log's order, and without refs
    at: float  # the time of its last message
    provider: str = ""  # as `Call.provider` names it; empty if the log does not show where the turn was sent


@dataclass(frozen=True)
class Place:
    """The end of a stored turn, from which a line can go on."""

    key: bytes = b""
    next_position: int = 0
    next_ref: int = 1


START = Place()


@dataclass(frozen=True)
class Line:
    """Logged turns, and where they belong."""

    turns: Sequence[LoggedTurn]
    view: View
    family: str  # lines of one family share the turns with which they both begin
    answer: str = ""  # the reply to the last turn
    after: Place = START


def is_imported(state: State) -> bool:
    """Whether a stored state comes from a log. It then has no hashes, so no request ever continues from it."""
    return bool(state.tip) and not state.key.outline


def save(db: sqlite3.Connection, conversation: Conversation, line: Line) -> int:
    """Make the line the conversation's newest, and return the number of turns that were not stored yet.

    It commits in small steps, so that running proxies can write in between; after a kill, the next run completes it.
    It stops if a proxy serves the conversation meanwhile.
    """
    added, place, stored = 0, line.after, conversations.get(db, conversation.id)
    for batch in batched(_numbered(line), _TURNS_A_TRANSACTION):
        with transaction(db):
            if conversations.get(db, conversation.id) != stored:
                break
            parent, new = originals.find(db, place.key), []
            for logged, turn, end in batch:
                if not (number := originals.find(db, end.key)):
                    origin = originals.Origin(conversation.id, logged.provider, logged.at)
                    number = originals.append(db, origin, parent, end.key, place.next_position, place.next_ref, turn)
                    new.append(logged)
                parent, place = number, end
            added += len(new)
            _count_tool_uses(db, conversation.client, new)
            is_last = place.next_position == line.after.next_position + len(line.turns)
            if new or is_last:  # so that no turn is ever without an owner that can be deleted
                _save_state(db, replace(conversation, seen_at=_seen_at(conversation, logged, is_last)), line, place)
                stored = conversations.get(db, conversation.id)
            if is_last and line.answer:
                answers.save(db, conversation.id, place.key, line.answer)
    return added


def _seen_at(conversation: Conversation, newest: LoggedTurn, is_last: bool) -> float:
    """Half-way, the conversation is only as new as what is stored of it."""
    return conversation.seen_at if is_last else newest.at


def _numbered(line: Line) -> Iterator[tuple[LoggedTurn, Turn, Place]]:
    """The turns with their refs and their ends, whose keys are the same whenever the same log is read."""
    salt, place, content = _salt(line), line.after, line.after.key
    for logged in line.turns:
        turn, next_ref = numbered_turn(logged.parts, ANY_CLIENT, place.next_ref)
        content, _ = identify(turn, content, b"")
        place = Place(blake2b(salt + content, digest_size=12).digest(), place.next_position + 1, next_ref)
        yield logged, turn, place


def _salt(line: Line) -> bytes:
    return blake2b(encode(line.family), digest_size=8).digest()


def _count_tool_uses(db: sqlite3.Connection, client: str, turns: list[LoggedTurn]) -> None:
    uses = [(part.tool, turn.at) for turn in turns for part in turn.parts if part.kind is Kind.CALL]
    if turns:
        tool_uses.add_imported(db, client, len(turns), uses)


def _save_state(db: sqlite3.Connection, conversation: Conversation, line: Line, end: Place) -> None:
    meter = Meter(turns=end.next_position, model=conversation.model)
    state = State(StateKey(conversation.id, b"", b""), _salt(line), 1, end.next_ref, end.key, line.view, meter)
    saved_view = states.save_view(db, conversation.id, line.view, None)
    conversations.save(db, conversation, states.save(db, state, saved_view.key))


def reply_digest(parts: Sequence[Part]) -> bytes:
    """Recognises a turn, whether it comes from a log, a request or the store.

    Clients respell much, so only the reply's calls count; failing those its text, or an opening's last message.
    """
    calls = [(part.tool, part.arguments) for part in parts if part.kind is Kind.CALL]
    prose = [word for part in parts if part.kind is Kind.PROSE for word in part.text.split()]
    messages = (ANY_CLIENT.own_words(part.text) for part in reversed(parts) if part.kind is Kind.SAID)
    mark = calls or "".join(prose) or next(messages, "")
    return blake2b(encode(json.dumps(mark, sort_keys=True)), digest_size=8).digest()


def aligned(digests: Sequence[bytes], stored: Sequence[tuple[bytes, Place]]) -> dict[int, int]:
    """For each of some turns that is among the `stored` ones, in the same order, its index there."""
    matcher = SequenceMatcher(None, digests, [digest for digest, _ in stored], autojunk=False)
    return {run.a + offset: run.b + offset for run in matcher.get_matching_blocks() for offset in range(run.size)}


def replies(db: sqlite3.Connection, state: State) -> list[tuple[bytes, Place]]:
    """For each turn that led to a state, oldest first: the digest of its reply, and its end."""
    archive, found = originals.Originals(db, state.tip), []
    for number, turn in zip(archive.turn_ids(), archive.turns(), strict=True):
        key, position, ref = db.execute("SELECT key, position, first_ref FROM turns WHERE id = ?", (number,)).fetchone()
        next_ref = max((part.ref for part in turn.parts), default=ref) + 1
        found.append((reply_digest(turn.parts), Place(key, position + 1, next_ref)))
    return found


def before_resuming(db: sqlite3.Connection, state: State, history: History) -> State | None:
    """An imported state, cut where a client's history begins to repeat it. None if that is at its very start.

    The proxy stores the history that it is sent, so the imported copy of the same turns must leave the line.
    """
    stored = replies(db, state)
    repeated = set(aligned([reply_digest(history[index].parts) for index in range(len(history))], stored).values())
    start = max(repeated, default=0) + 1 if len(repeated) > _ALIKE_BY_CHANCE else len(stored)  # after a rewind
    while start - 1 in repeated or start - 2 in repeated:  # one turn may be spelled differently
        start -= 1 if start - 1 in repeated else 2
    if start <= 1:
        return None if repeated else state
    _, end = stored[start - 1]
    return replace(state, tip=end.key, next_ref=end.next_ref)
