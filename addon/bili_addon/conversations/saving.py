"""Writing a state to the store, with the originals and summaries that it rests on."""

import sqlite3
from dataclasses import dataclass, replace
from functools import partial
from hashlib import blake2b

from cachetools import LRUCache

from bili_addon.conversations.lineage import Lineage
from bili_addon.fold.view import Block, Holds
from bili_addon.store import answers, conversations, ledger, originals, states
from bili_addon.store.conversations import Conversation
from bili_addon.store.ledger import LedgerRow
from bili_addon.store.states import State
from bili_addon.store.workers import Store, Work
from bili_addon.wire.transcript import Transcript

_TURNS_A_BATCH = 200


def turn_key(salt: bytes, history: Transcript, position: int) -> bytes:
    """The key under which a turn is stored. The salt keeps apart strangers whose histories are alike."""
    return blake2b(salt + history.spans[position].hash, digest_size=12).digest()


@dataclass(frozen=True)
class Record:
    """All that one call leaves in the store."""

    state: State
    earlier: State
    history: Transcript
    conversation: Conversation
    blocks: tuple[Block, ...] = ()
    answer: str = ""  # if the reply ended the model's turn

    def save_turns(self, db: sqlite3.Connection, turns: int | None = None) -> int:
        """Store the history's turns, or only so many, as far as they are missing. Returns the id of the last."""
        earlier, turns = self.earlier, turns or len(self.history)
        key_of = partial(turn_key, self.state.salt, self.history)
        lost = self.state.view.head and not originals.holds(db, earlier.tip)
        known = {0: bytes.fromhex(earlier.meter.follows), earlier.meter.turns: earlier.tip}
        origin = originals.Origin(self.conversation.id, self.conversation.provider, self.conversation.seen_at)
        last = originals.save_turns(db, origin, self.history, key_of, known, turns)
        if lost:
            self._save_blocks_in_view(db, last, originals.Originals(db, key_of(turns - 1)))
        return last

    def newest_stored(self, db: sqlite3.Connection) -> bytes:
        """The key of the last of these turns that reached the store."""
        keys = (turn_key(self.state.salt, self.history, position) for position in reversed(range(len(self.history))))
        return next((key for key in keys if originals.holds(db, key)), self.earlier.tip)

    def _save_blocks_in_view(self, db: sqlite3.Connection, turn: int, stored: originals.Originals) -> None:
        """Store again the summaries that the view shows, for a conversation that goes on after being deleted."""
        new = {block.number for block in self.blocks}
        for section in self.state.view.head:
            if section.holds is Holds.BLOCK and section.block not in new and not stored.block(section.block):
                summary = section.text.partition("\n")[2]
                block = Block(section.block, section.tier, section.first_ref, section.last_ref, summary)
                originals.save_block(db, turn, block)


class Recorder:
    """Saves records to memory and to the store. The methods that take a connection run on the store's writer thread."""

    def __init__(self, store: Store, lineage: Lineage, capacity: int) -> None:
        self._store = store
        self._lineage = lineage
        self._views: LRUCache[str, states.SavedView] = LRUCache(capacity)  # the newest of each conversation

    async def save_now(self, record: Record) -> None:
        """Store a state whose view is about to be used. Raises `StoreError`."""
        # A history seen for the first time is stored in batches, between which other calls and lanes can write.
        for turns in range(record.earlier.meter.turns + _TURNS_A_BATCH, len(record.history), _TURNS_A_BATCH):
            await self._store.write(partial(record.save_turns, turns=turns))
        await self._store.write(partial(self._save, record))
        self._lineage.remember(record.state, record.earlier)

    def save_later(self, record: Record | None, rows: list[LedgerRow]) -> None:
        """Store the state after a reply, if the call has one, and the call's rows."""
        if record is None:
            self._store.write_eventually(partial(_with_rows, None, rows))
            return
        whole = partial(self._save, record)
        # What waits for a failing store must be small. A request can be tens of megabytes, and comes again anyway.
        light = partial(self._save_without_turns, record.state, record.conversation)
        self._store.write_eventually(partial(_with_rows, whole, rows), partial(_with_rows, light, rows))

    def retract(self, record: Record) -> None:
        """Take back what `save_now` stored for a call that the provider then refused."""
        key, earlier = record.state.key, record.earlier
        if not self._lineage.forget(key):
            return
        self._store.write_eventually(lambda db: states.remove(db, key))
        if earlier.key == key:  # the call was a retry, and its state took the place of the first attempt's
            self._lineage.remember(earlier, earlier)
            self._store.write_eventually(partial(self._save, replace(record, state=earlier)))

    def _save(self, record: Record, db: sqlite3.Connection) -> None:
        turn = record.save_turns(db)
        for block in record.blocks:
            originals.save_block(db, turn, block)
        if record.blocks:
            states.remove_draft(db, record.earlier.meter.summaries.asked)
            states.remove_draft(db, record.earlier.meter.summaries.idle_job)
        if record.answer:
            answers.save(db, record.conversation.id, record.state.tip, record.answer)
        conversations.save(db, record.conversation, self._save_state(record.state, db))

    def _save_without_turns(self, state: State, conversation: Conversation, db: sqlite3.Connection) -> None:
        """Store a state alone. Reports go on showing the newest one whose turns are stored, if there is one."""
        number = self._save_state(state, db)
        if not conversations.get(db, conversation.id):
            conversations.save(db, conversation, number)

    def _save_state(self, state: State, db: sqlite3.Connection) -> int:
        name = state.key.conversation
        view = self._views[name] = states.save_view(db, name, state.view, self._views.pop(name, None))
        return states.save(db, state, view.key)


def _with_rows(save_state: Work[None] | None, rows: list[LedgerRow], db: sqlite3.Connection) -> None:
    """One write for a call's state, if it has one, and its rows of the ledger."""
    if save_state:
        save_state(db)
    for row in rows:
        ledger.add(db, row)
