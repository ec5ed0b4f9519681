"""The head: summaries and the user's words, in order of time. It only grows, until a share is outgrown."""

from collections.abc import Iterable
from dataclasses import replace

from bili_addon.fold.actions import Verb
from bili_addon.fold.history import Kind, Part, Turn, byte_size, label, span
from bili_addon.fold.limits import Limits
from bili_addon.fold.stubs import clip, stub
from bili_addon.fold.view import Block, Holds, Section
from bili_addon.fold.working_set import FileSnapshot

type Head = tuple[Section, ...]

# Shares of the room.
BLOCKS_SHARE, WORDS_SHARE = 0.1, 0.2
_POINTERS_SHARE, _LONGEST_MESSAGE_SHARE = 0.03, 0.5
_SWEEP_SHARE = 0.3  # of the head
_TOP_TIER, _TOP_TIER_PART = 3, 0.6  # of the blocks' share
_WORTH_DISTILLING = 0.7
_UNDISTILLED = 2.5  # times their share, that blocks may reach while the model does not distil them

_PREFACE = (
    "[Folded history. The user did not write this part. It is the record of earlier steps of this conversation, and "
    "asks for nothing new. Code is shown as it was written then. After it come older steps that are still of use, "
    "then the newest steps in full. Every original is intact{recall}]"
)
_RECALL = (
    ". Before redoing work or guessing at a detail, call search_context with a few keywords, or decompress with a ref "
    "or a range of refs, and `lines` or a `pattern` for a part of it. For a file's present state, read it again."
)


def preface(fold: int, has_tools: bool) -> Section:
    return Section(Holds.NOTE, _PREFACE.format(recall=_RECALL if has_tools else "."), fold)


def words_in(turn: Turn, fold: int, limits: Limits) -> list[Section]:
    """The user's messages, and the places in time of those that must stay inside a tool's result."""
    refs = [
        e.result.ref for e in turn.exchanges if e.action.verb is Verb.ASK or turn.dialect.quotes_the_user(e.result.text)
    ]
    places = [Section(Holds.POINTER, f"[A message came in the result {label(ref)}]", fold, ref, ref) for ref in refs]
    return places + [_words(part, turn.dialect.as_typed(part.text), fold, limits) for part in turn.typed]


def _words(part: Part, said: str, fold: int, limits: Limits) -> Section:
    if part.media or byte_size(said) > limits.to_bytes(limits.room * _LONGEST_MESSAGE_SHARE):
        return Section(Holds.POINTER, stub(part, "from the user"), fold, part.ref, part.ref)
    title = f"[User, {label(part.ref)}]\n"
    return Section(Holds.WORDS, title + said, fold, part.ref, part.ref, body_at=len(title))


def block_section(block: Block, fold: int) -> Section:
    origin = f", from b{block.sources[0]}–b{block.sources[-1]}" if block.sources else ""
    title = f"[Summary b{block.number} of {span(block.first_ref, block.last_ref)}{origin}]"
    refs, text = (block.first_ref, block.last_ref), f"{title}\n{block.summary}"
    return Section(Holds.BLOCK, text, fold, *refs, block.number, block.tier, body_at=len(title) + 1)


def gap(first_ref: int, last_ref: int, fold: int) -> Section:
    return Section(
        Holds.POINTER, f"[{span(first_ref, last_ref)} are folded, with no summary here]", fold, first_ref, last_ref
    )


def with_code(head: Head, fold: int, code: list[FileSnapshot], replaced: set[int]) -> Head:
    head = tuple(replace(s, stale=True) if s.holds is Holds.CODE and s.first_ref in replaced else s for s in head)
    for snapshot in sorted((snapshot for snapshot in code if snapshot.turn), key=lambda snapshot: snapshot.ref):
        verb, ref = str(snapshot.verb), snapshot.ref
        title = f"[{'You edited' if verb == Verb.EDIT else 'You wrote'} {snapshot.path} in {label(ref)}; the new text:]"
        head += (Section(Holds.CODE, f"{title}\n{snapshot.text}", fold, ref, ref, path=snapshot.path, verb=verb),)
    return head


def swept(head: Head, before: Head, wanted: set[int], always: bool) -> Head:
    """Code that is no longer wanted goes when that is worth caching the head anew, or when it is anyway."""
    spent = [section for section in head if section.holds is Holds.CODE and section.first_ref not in wanted]
    cached = [section.text for section in head[: len(before)]] == [section.text for section in before]
    if always or not cached or _total_bytes(spent) >= _SWEEP_SHARE * _total_bytes(before):
        return tuple(section for section in head if section not in spent)
    return head


def blocks(head: Head) -> list[Section]:
    return [section for section in head if section.holds is Holds.BLOCK]


def with_distilled(head: Head, block: Block, fold: int) -> Head:
    """The block takes the place of the newest of its sources."""
    place = next((section for section in reversed(head) if section.block in block.sources), None)
    if place is None:
        return head
    new = replace(block_section(block, fold), fold=place.fold)
    return tuple(new if s is place else s for s in head if s is place or s.block not in block.sources)


def due_for_distilling(head: Head, limits: Limits) -> list[Section]:
    """The newest run of the lowest tier once it is most of the blocks' weight, or else all below the top tier."""
    present, share = blocks(head), limits.to_bytes(limits.room * BLOCKS_SHARE)
    lower = [section for section in present if section.tier < _TOP_TIER]
    # Distilling has the whole head cached anew, so it waits until there is enough to gain.
    if not limits.tiers or _total_bytes(present) <= share or _total_bytes(lower) <= share * _WORTH_DISTILLING:
        return []
    first = [section for section in lower if section.tier == 1]
    chosen = first if len(first) > 1 and 2 * _total_bytes(first) >= _total_bytes(lower) else lower
    return chosen if len(chosen) > 1 else []


def bounded(head: Head, limits: Limits, scale: float, holds_task: bool) -> Head:
    """Keep each kind of section within its share, whatever the model does. Trimming is deep, so that it is rare.

    With `holds_task`, the newest user message here is the one being worked on, and stays beyond the share.
    """
    room, whole = limits.to_bytes(limits.room * scale), scale >= 1
    leaving = _oldest_beyond([s for s in blocks(head) if s.tier == _TOP_TIER], room * BLOCKS_SHARE * _TOP_TIER_PART, 1)
    leaving += _oldest_beyond([s for s in blocks(head) if s not in leaving], room * BLOCKS_SHARE * _UNDISTILLED, whole)
    said = [section for section in head if section.holds is Holds.WORDS][: -1 if holds_task and whole else None]
    now = max((section.last_ref for section in head), default=0) + 1
    # The oldest and longest go first, but a short rule from the first minute outlasts a paste from the last hour.
    said.sort(key=lambda section: -len(section.text) * (now - section.last_ref) ** 0.25)
    leaving += _oldest_beyond(said, room * WORDS_SHARE)
    gone = set(leaving)
    head = tuple(_pointer(section) if section in gone else section for section in head)
    pointers = [section for section in head if section.holds is Holds.POINTER]
    if old := _oldest_beyond(pointers, room * _POINTERS_SHARE):
        first, last = min(section.first_ref for section in old), max(section.last_ref for section in old)
        line = f"[More of {span(first, last)}, user messages and summaries too, is folded and can be searched]"
        merged, gone = Section(Holds.POINTER, line, old[0].fold, first, last), set(old[1:])
        head = tuple(merged if section is old[0] else section for section in head if section not in gone)
    return head


def _oldest_beyond(sections: list[Section], nbytes: float, least: int = 0) -> list[Section]:
    excess = _total_bytes(sections) - nbytes
    if excess <= 0:
        return []
    excess += nbytes / 4
    leaving = []
    for section in sections[: len(sections) - least]:
        if excess > 0:
            leaving.append(section)
            excess -= byte_size(section.text)
    return leaving


def _pointer(section: Section) -> Section:
    body = section.body
    if section.holds is Holds.WORDS:
        text = stub(Part(Kind.SAID, body, ref=section.first_ref), "from the user")
    else:
        text = f"[Folded b{section.block}: summary of {span(section.first_ref, section.last_ref)}. {clip(body, 100)}]"
    return Section(Holds.POINTER, text, section.fold, section.first_ref, section.last_ref)


def _total_bytes(sections: Iterable[Section]) -> int:
    return sum(byte_size(section.text) for section in sections)
