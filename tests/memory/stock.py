"""Writing conversations straight into a store, with any dates, for tests and benchmarks that need many or old ones."""

import secrets
import time
from dataclasses import replace
from pathlib import Path

from bili_addon.dialects import ANY_CLIENT
from bili_addon.fold.history import Kind, Part, numbered_turn
from bili_addon.fold.meter import Meter
from bili_addon.fold.prompts import PACKS
from bili_addon.fold.view import Block, View
from bili_addon.store import answers, conversations, originals, states
from bili_addon.store.conversations import Conversation
from bili_addon.store.library import Library
from bili_addon.store.states import State, StateKey

HOSTED, LOCAL = "api.example.com", "localhost:11434"
_VIEW = View(PACKS["default"], ())


def said(text):
    return Part(Kind.SAID, text)


def replied(text):
    return Part(Kind.PROSE, text)


def ran(tool, output, failed=False, **arguments):
    """A call and its result."""
    call_id = secrets.token_hex(4)
    return [Part(Kind.CALL, "", call_id, tool, arguments), Part(Kind.RESULT, output, call_id, failed=failed)]


class Stock:
    """One conversation. `after` is a mark of this or another one, under which its next turn hangs."""

    def __init__(self, db, project="/work/shop", provider=HOSTED, title="A task", parent="", after=(None, b"", 0, 1)):
        self.db, self.id = db, secrets.token_hex(6)
        self.project, self.provider, self.title, self.parent = project, provider, title, parent
        self.mark = after  # the last turn's id and key, and the next position and ref
        self.blocks = 0

    def add(self, *parts, at=None, save=True):
        """Store a turn, and return the refs of its parts."""
        parent, _, position, ref = self.mark
        self.at = at or time.time()
        turn, next_ref = numbered_turn(list(parts), ANY_CLIENT, ref)
        key, origin = secrets.token_bytes(12), originals.Origin(self.id, self.provider, self.at)
        self.mark = (originals.append(self.db, origin, parent, key, position, ref, turn), key, position + 1, next_ref)
        if save:
            self.save()
        return [f"m{part.ref:05d}" for part in turn.parts]

    def save(self):
        """Make the last turn the conversation's newest."""
        _, key, turns, next_ref = self.mark
        state = State(StateKey(self.id, key, key), b"", 1, next_ref, key, _VIEW, Meter(turns=turns))
        row = Conversation(self.id, True, "test", "test", self.project, "chat", "model", self.title, self.at, self.at)
        number = states.save(self.db, state, states.save_view(self.db, self.id, _VIEW, None).key)
        conversations.save(self.db, replace(row, provider=self.provider, parent=self.parent), number)

    def summarise(self, text, sources=()):
        self.blocks += 1
        block = Block(self.blocks, 1 + bool(sources), 1, self.mark[3] - 1, text, sources)
        originals.save_block(self.db, self.mark[0], block)

    def answer(self, text):
        answers.save(self.db, self.id, self.mark[1], text)

    def library(self, scope="provider"):
        """What its model can recall."""
        folder = Path(self.project) if self.project else None
        return Library.of_model(self.db, self.id, self.mark[1], folder, self.provider, scope)
