"""The head: the user's rules, the log of finished tasks, and then the task in hand in order of time.

It is cached across folds, so a fold only adds to its end until a task finishes or a share is outgrown.
"""

from dataclasses import replace

from bili_addon.fold import tasks, words
from bili_addon.fold.history import label, span
from bili_addon.fold.limits import Limits
from bili_addon.fold.sections import Head, oldest_beyond, pointer, titled, total_bytes
from bili_addon.fold.text import clip
from bili_addon.fold.view import Block, Holds, Section, View

BLOCKS_SHARE, _POINTERS_SHARE = 0.06, 0.03  # of the room
_TOP_TIER, _TOP_TIER_PART = 3, 0.6  # of the blocks' share
_WORTH_DISTILLING = 0.7
_UNDISTILLED = 2.5  # times their share, that blocks may reach while the model does not distil them
_TIMELINE = (Holds.BLOCK, Holds.WORDS, Holds.REPLY, Holds.POINTER)

_PREFACE = (
    "[Folded history. The user did not write this part. It is the record of earlier steps, oldest first, and asks for "
    "nothing new. Where two parts disagree, the later is right. A few old steps that are still of use may follow it. "
    "Every original is intact{recall}{carried}]"
)
_RECALL = (
    ". Before redoing work or guessing at a detail, call {search} with a few keywords, or {restore} with a ref or a "
    "range of refs, and `lines` or a `pattern` for a part of it. For a file's present state, read it again."
)
_CARRIED = " All up to {ref} is carried over from before the message above, which is newer."


def assembled(view: View, timeline: Head, limits: Limits) -> Head:
    """The whole head: the preface, the view's rules and log, and the task in hand."""
    names = {"search": view.tool_name("search_context"), "restore": view.tool_name("decompress")}
    preface = _PREFACE.format(
        recall=_RECALL.format(**names) if view.tools else ".",
        carried=_CARRIED.format(ref=label(view.carried_to)) if view.carried_to else "",
    )
    notes = [preface, tasks.rules_text(view.standing, limits), tasks.withdrawn_text(view), tasks.log_text(view.log)]
    opening = [Section(Holds.NOTE, text, 0) for text in notes if text]
    if not view.log:
        return (*opening, *timeline)
    # The reply that the task's first message answers is the last word on the task before.
    before = [replace(s, fold=0) for s in timeline if s.holds is Holds.REPLY and s.first_ref < view.task_ref]
    since = [s for s in timeline if not (s.holds is Holds.REPLY and s.first_ref < view.task_ref)]
    return (*opening, *before, Section(Holds.NOTE, "[The task in hand]", 0), *since)


def timeline(view: View) -> Head:
    """The sections of a view's head that tell of the task in hand."""
    return tuple(s for s in view.head if s.holds in _TIMELINE and s.last_ref >= view.task_ref)


def extended(head: Head, added: list[Section], fold: int) -> Head:
    """The head with new sections in order of time, and with the summaries that stood on the desk among them."""
    released = [replace(section, on_desk=False, fold=fold) for section in head if section.on_desk]
    new = sorted([*added, *released], key=lambda section: (section.last_ref, section.holds is Holds.BLOCK))
    # A summary that came late covers turns that had left without one.
    covered = [range(section.first_ref, section.last_ref + 1) for section in blocks(tuple(new))]
    old = [s for s in head if not s.on_desk and not (s.gap and any(s.last_ref in refs for refs in covered))]
    return tuple(sorted([*old, *new], key=lambda section: section.last_ref))


def block_section(block: Block, fold: int) -> Section:
    """A summary under its number and refs."""
    origin = f", from b{block.sources[0]}–b{block.sources[-1]}" if block.sources else ""
    title = f"[Summary b{block.number} of {span(block.first_ref, block.last_ref)}{origin}]"
    section = titled(Holds.BLOCK, title, block.summary, fold, block.first_ref, block.last_ref)
    return replace(section, block=block.number, tier=block.tier)


def gap(first_ref: int, last_ref: int, fold: int) -> Section:
    """Says that these refs have left with no summary."""
    text = f"[{span(first_ref, last_ref)} are folded, with no summary here]"
    return replace(pointer(text, fold, first_ref, last_ref), gap=True)


def blocks(head: Head) -> list[Section]:
    return [section for section in head if section.holds is Holds.BLOCK]


def with_distilled(head: Head, block: Block, fold: int) -> Head:
    """The head with a block in the place of the newest of its sources, and without the others."""
    place = next((section for section in reversed(head) if section.block in block.sources), None)
    if place is None:
        return head
    new = replace(block_section(block, fold), fold=place.fold)
    return tuple(new if s is place else s for s in head if s is place or s.block not in block.sources)


def due_for_distilling(head: Head, limits: Limits) -> list[Section]:
    """The summaries to make into one: those of tier 1 once they are most of the size, or else all below the top."""
    present, share = blocks(head), limits.share(BLOCKS_SHARE)
    lower = [section for section in present if section.tier < _TOP_TIER]
    # Distilling has the whole head cached anew, so it waits until there is enough to gain.
    if not limits.tiers or total_bytes(present) <= share or total_bytes(lower) <= share * _WORTH_DISTILLING:
        return []
    first = [section for section in lower if section.tier == 1]
    chosen = first if len(first) > 1 and 2 * total_bytes(first) >= total_bytes(lower) else lower
    return chosen if len(chosen) > 1 else []


def bounded(head: Head, limits: Limits, scale: float, holds_newest: bool) -> Head:
    """The timeline with each kind of section within its share, whatever the model does."""
    share = BLOCKS_SHARE * scale
    top = [section for section in blocks(head) if section.tier == _TOP_TIER]
    leaving = oldest_beyond(top, limits.share(share * _TOP_TIER_PART), keep=1)
    others = [section for section in blocks(head) if section not in leaving]
    leaving += oldest_beyond(others, limits.share(share * _UNDISTILLED), keep=int(scale >= 1))
    head = tuple(_block_pointer(section) if section in leaving else section for section in head)
    return _with_few_pointers(words.bounded(head, limits, scale, holds_newest), limits, scale)


def _block_pointer(section: Section) -> Section:
    refs = span(section.first_ref, section.last_ref)
    text = f"[Folded b{section.block}: summary of {refs}. {clip(section.body, 100)}]"
    return pointer(text, section.fold, section.first_ref, section.last_ref)


def _with_few_pointers(head: Head, limits: Limits, scale: float) -> Head:
    pointers = [section for section in head if section.holds is Holds.POINTER]
    if not (old := oldest_beyond(pointers, limits.share(_POINTERS_SHARE * scale))):
        return head
    first, last = min(section.first_ref for section in old), max(section.last_ref for section in old)
    text = f"[More of {span(first, last)}, user messages and summaries too, is folded and can be searched]"
    merged, gone = pointer(text, old[-1].fold, first, last), set(old[:-1])
    return tuple(merged if section is old[-1] else section for section in head if section not in gone)
