"""A request as labelled passages for people to read, rebuilt from a stored view and its turns.

This serves hand-offs, the comparison of views across a fold, and requests of which `sent.py` has no record.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from bili_addon.fold import tasks
from bili_addon.fold.history import Kind, Media, Part, Turn, label
from bili_addon.fold.prompts import FOLDED_HISTORY
from bili_addon.fold.view import Holds, Round, Section, TurnPatch, View
from bili_addon.wire import WIRES

STUB, NOTICE, RECALL = "stub", "notice", "recall"
CHECKPOINT, RULES, TASK_LOG = "checkpoint", "rules", "task log"
_CHECKPOINT_TITLE = "[Checkpoint"
_SECTION_KINDS = {
    Holds.BLOCK: "summary",
    Holds.WORDS: Kind.SAID.value,
    Holds.REPLY: Kind.PROSE.value,
    Holds.POINTER: STUB,
    Holds.NOTE: NOTICE,
}
_MODELS_KINDS = (Kind.THINKING, Kind.PROSE, Kind.CALL)


@dataclass(frozen=True)
class Passage:
    kind: str
    ref: str  # empty for what has no original
    text: str
    tool: str = ""  # or the speaker, of a message that names one
    failed: bool = False
    media: tuple[Media, ...] = ()
    by_bili: bool = False  # the client's own request does not hold it in this place and form
    withheld: int = 0  # the length of a text that is never stored, such as the system prompt


def rebuilt(view: View, turns: Mapping[int, Turn]) -> Iterator[Passage]:
    """The turns under the view, in the order in which they are sent. `turns` are those shown, by position."""
    for position, turn in turns.items():
        patch = view.patch(position)
        parts = [part for part in turn.parts if part.kind is not Kind.THINKING or position >= view.bare]
        yield from _turn(turn, parts, patch)
        yield from (passage for _, added in additions(view, position) for passage in added)


def original(part: Part, turn: Turn) -> Passage:
    """A part as the client sent it. Only what the user typed is labelled as theirs."""
    kind = turn.kind_of(part)
    return Passage(kind, label(part.ref), part.content, part.tool or part.name, part.failed, part.media)


def patched(part: Part, turn: Turn, patch: TurnPatch) -> Passage:
    """A part as it is sent: the original, or the stub that stands for it."""
    if part.key not in patch.edits:
        return original(part, turn)
    text = patch.edits[part.key]
    if part.kind is Kind.CALL:
        text = Part(Kind.CALL, tool=part.tool, arguments=json.loads(text)).content
    return Passage(STUB, label(part.ref), text, part.tool, part.failed, by_bili=True)


def hidden(part: Part) -> Passage:
    """A part of a round that the client never saw."""
    kind = RECALL if part.kind is Kind.RESULT else part.kind.value
    return Passage(kind, "", part.content, part.tool, part.failed, part.media, by_bili=True)


def additions(view: View, position: int) -> Iterator[tuple[str, list[Passage]]]:
    """Each text that bili adds at the end of a turn, with the passages that it is made of."""
    for text in view.patch(position).notices:
        yield text, _desk(view, text) if text.startswith(FOLDED_HISTORY) else [_ours(NOTICE, text)]
    if position == 0:
        yield from ((section.text, [_section(view, section)]) for section in view.head if not section.on_desk)
        yield from ((text, _desk(view, text)) for text in view.desk_texts())


def hidden_rounds(patch: TurnPatch) -> Iterator[Passage]:
    """The model's calls to bili's tools in one reply, each round followed by its answers."""
    for round_ in patch.rounds:
        yield from map(hidden, [*_our_calls(round_, patch.protocol), *round_.answers])


def _our_calls(round_: Round, protocol: str) -> list[Part]:
    answered = {answer.tool for answer in round_.answers}
    parts = WIRES[protocol].parts([json.loads(message) for message in round_.messages])
    return [part for part in parts if part.kind is Kind.CALL and part.tool in answered]


def _turn(turn: Turn, parts: list[Part], patch: TurnPatch) -> Iterator[Passage]:
    """The store puts each result after its call, while a request has all of a reply before the first result."""
    yield from hidden_rounds(patch)
    end_of_reply = max((n + 1 for n, part in enumerate(parts) if part.kind in _MODELS_KINDS), default=0)
    reply = sorted(parts[:end_of_reply], key=lambda part: part.kind is Kind.RESULT)
    yield from (patched(part, turn, patch) for part in [*reply, *parts[end_of_reply:]])


def _desk(view: View, text: str) -> list[Passage]:
    """The desk is sent as one text: summaries that wait there, code and the index, and the checkpoint."""
    found = []
    for section in (section for section in view.head if section.on_desk and section.text in text):
        before, _, text = text.partition(section.text)
        found += [_ours(NOTICE, before.strip()), _section(view, section)]
    end = text.rfind(view.checkpoint) + len(view.checkpoint)
    start = text.rfind(_CHECKPOINT_TITLE, 0, end) if view.checkpoint else -1
    before, checkpoint, after = (text[:start], text[start:end], text[end:]) if start >= 0 else (text, "", "")
    rest = "code and index" if view.code else "index" if view.index else NOTICE
    found += [_ours(rest, before.strip()), _ours(CHECKPOINT, checkpoint), _ours(NOTICE, after.strip())]
    return [passage for passage in found if passage.text]


def _section(view: View, section: Section) -> Passage:
    ref = label(section.first_ref) if section.first_ref and section.first_ref == section.last_ref else ""
    return replace(_ours(_kind_of(view, section), section.text), ref=f"b{section.block}" if section.block else ref)


def _kind_of(view: View, section: Section) -> str:
    if section.holds is Holds.NOTE and view.log and section.text == tasks.log_text(view.log):
        return TASK_LOG
    if section.holds is Holds.NOTE and view.standing and view.standing[-1].text in section.text:
        return RULES
    if section.holds is Holds.WORDS and not section.text.startswith("[User"):
        return "quote"  # its title says who spoke, as far as that is known
    return _SECTION_KINDS.get(section.holds, section.holds.value)


def _ours(kind: str, text: str) -> Passage:
    return Passage(kind, "", text, by_bili=True)
