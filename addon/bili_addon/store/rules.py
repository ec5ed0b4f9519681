"""The lasting rules that users stated in their conversations, and which of them `bili unpin` has ended.

A rule lives in its conversation's view. Ending one stores only its digest, which holds wherever the view is carried.
"""

import re
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path

from bili_addon.fold.history import encode, label
from bili_addon.fold.view import Rule
from bili_addon.store import codec, conversations, facts, states

_ENDED = "ended rule"
_ID_LENGTH, _SHORT_CONVERSATION = 6, 8


@dataclass(frozen=True)
class StatedRule:
    """A rule with its origin."""

    digest: str
    text: str
    project: str
    conversation: str
    ref: str  # of the message that holds it
    date: str
    speaker: str

    @property
    def place(self) -> str:
        """Where it holds."""
        return f"conversation {self.conversation[:_SHORT_CONVERSATION]}"

    @property
    def id(self) -> str:
        """What `bili unpin` takes."""
        return f"r{self.digest[:_ID_LENGTH]}"


def stated(db: sqlite3.Connection, project: Path | None) -> list[StatedRule]:
    """The rules in force in the conversations of a project, or of all. A conversation with no project is in each."""
    here = project and Path(codec.storable(str(project)))
    found: dict[str, StatedRule] = {}
    for conversation in reversed(conversations.recent(db)):
        holds_here = not here or not conversation.project or here.is_relative_to(conversation.project)
        may_have_rules = conversation.status and conversation.status.blocks
        if holds_here and may_have_rules and (state := states.latest(db, conversation.id)):
            gone = ended(db, state.view.standing)
            for rule in (rule for rule in state.view.standing if rule not in gone):
                origin = conversation.project, conversation.id, label(rule.ref), rule.date, rule.speaker
                found.setdefault(_digest(rule), StatedRule(_digest(rule), rule.text, *origin))
    return list(found.values())


def looks_like_an_id(text: str) -> bool:
    return bool(re.fullmatch(rf"r[0-9a-f]{{{_ID_LENGTH}}}", text, re.IGNORECASE))


def end(db: sqlite3.Connection, rule: StatedRule) -> None:
    facts.put(db, _ENDED, rule.digest, True)


def ended(db: sqlite3.Connection, rules: Iterable[Rule]) -> list[Rule]:
    """Those of these rules that the user has ended."""
    return [rule for rule in rules if facts.get(db, _ENDED, _digest(rule))]


def _digest(rule: Rule) -> str:
    return blake2b(encode(f"{rule.ref} {rule.date} {rule.text}"), digest_size=12).hexdigest()
