"""Asking the model for a summary, and checking its answer."""

import re
from dataclasses import dataclass, replace
from typing import Any

from bili_addon.fold import head
from bili_addon.fold.arguments import Refused, loosely
from bili_addon.fold.history import History, Json, Kind, Turn, byte_size, label, span
from bili_addon.fold.limits import Limits
from bili_addon.fold.stubs import clip
from bili_addon.fold.view import Block, Section, View

_PROSE_RATIO, _OUTPUT_RATIO, _DISTIL_RATIO = 8, 24, 4
_BYTES_PER_WORD = 6
_FEWEST_WORDS, _MOST_CHECKPOINT_WORDS = 60, 300
_ID = re.compile(r"\s*([mb])0*(\d{1,12})\s*", re.IGNORECASE)

_OPENING = """\
[This message comes from the context manager, not from the user. Do not go on with the task in this reply.]
{answer}"""
_BY_TOOL = "Call `{tool}` once, and no other tool."
_BY_TEXT = (
    'Reply with one JSON object and nothing else: {"content": [{"startId": "…", "endId": "…", "summary": "…"}], '
    '"checkpoint": "…"}'
)
_ENTRIES = "Give `content` one entry for each range listed at the end, with its ids as listed."
_CHECKPOINT = """\
Give `checkpoint` the state of the whole task now, in at most {words} words; it replaces the previous checkpoint. \
Use these headings: Task (as asked), Done (and how it was verified), State, Remaining, Decisions, Constraints, \
Failed attempts (carry over those that still matter), Open questions, Resume with (the first thing to do)."""


@dataclass(frozen=True)
class PendingSummary:
    """The model's accepted answer, waiting for the fold that applies it."""

    through: int  # turns before this one are covered
    blocks: tuple[Block, ...]
    checkpoint: str = ""
    requested: bool = False  # the model or the user wants it applied now, whether or not that pays


@dataclass(frozen=True)
class SummaryRequest:
    """What a summary request offers. It is written against `view` and the first `turns` turns."""

    view: View
    turns: int
    start: PendingSummary  # what the answer adds to
    checkpoint_words: int
    ranges: str = "Compressible ranges: none"
    refs: tuple[int, ...] = ()  # where each offered turn begins, and then the next free ref
    sources: tuple[Section, ...] = ()  # blocks to distil
    nbytes: int = 0  # of what is offered

    def instruction(self, tool: str | None) -> str:
        pack = self.view.pack
        paragraphs = [_OPENING.format(answer=_BY_TOOL.format(tool=tool) if tool else _BY_TEXT)]
        paragraphs += [f"{_ENTRIES} {pack.summary_rules}"] if self.refs else ["Leave `content` empty."]
        paragraphs += [pack.distil_rules] if self.sources else []
        return "\n\n".join([*paragraphs, _CHECKPOINT.format(words=self.checkpoint_words), self.ranges])


def checkpoint_only(view: View, turns: int, limits: Limits) -> SummaryRequest:
    return SummaryRequest(
        view,
        turns,
        PendingSummary(view.covered, ()),
        max(_FEWEST_WORDS, min(_MOST_CHECKPOINT_WORDS, limits.room // 100)),
    )


def offer(
    history: History,
    view: View,
    turns: int,
    limits: Limits,
    waiting: PendingSummary | None = None,
    requested: bool = False,
) -> SummaryRequest:
    """Every turn that no summary covers, applied or waiting, and the blocks that have outgrown their share."""
    start = replace(waiting or PendingSummary(view.covered, ()), requested=requested)
    start = replace(start, through=max(start.through, view.covered))
    ask, offered = replace(checkpoint_only(view, turns, limits), start=start), range(start.through, turns)
    if not offered:
        return ask
    parts = [part for turn in offered for part in history[turn].parts if part.kind is not Kind.THINKING]
    prose = sum(part.nbytes for part in parts if part.kind in (Kind.PROSE, Kind.SAID))
    nbytes = sum(part.nbytes for part in parts)
    longest = limits.to_bytes(limits.room * head.BLOCKS_SHARE / 2)
    words = _words(min(prose / _PROSE_RATIO + (nbytes - prose) / _OUTPUT_RATIO, longest))
    refs = tuple(history.ref_at(turn) for turn in (*offered, turns))
    extent = f"from {_landmark(history[offered[0]])} to the newest message"
    lines = ["Compressible ranges", f"{span(refs[0], refs[-1] - 1)} {extent}, in about {words} words"]
    if sources := () if waiting else tuple(head.due_for_distilling(view.head, limits)):
        words = _words(min(sum(byte_size(source.text) for source in sources) / _DISTIL_RATIO, longest))
        lines.append(f"b{sources[0].block}–b{sources[-1].block} these summaries as one, in about {words} words")
    return replace(ask, ranges="\n".join(lines), refs=refs, sources=sources, nbytes=nbytes)


def accept(ask: SummaryRequest, *calls: Json) -> PendingSummary:
    """Raises `Refused`, naming the defect and the ranges that would work."""
    try:
        entries = [_entry(entry) for arguments in calls for entry in _entries(arguments)]
        checkpoint = _prose(next(filter(None, (arguments.get("checkpoint") for arguments in calls)), ""))
        if not entries and (ask.refs or not checkpoint):
            raise Refused("`content` must list at least one {startId, endId, summary}")
        draft = _with_distilled(ask, ask.start, sorted(entry[1:] for entry in entries if entry[0] == "b"))
        draft = _with_fresh(ask, draft, sorted(entry[1:] for entry in entries if entry[0] == "m"))
    except Refused as defect:
        raise Refused(f"Nothing was folded: {defect}.\n{ask.ranges}") from None
    return replace(draft, checkpoint=checkpoint[: ask.checkpoint_words * _BYTES_PER_WORD * 4] or draft.checkpoint)


def _with_fresh(ask: SummaryRequest, draft: PendingSummary, entries: list[tuple[int, int, str]]) -> PendingSummary:
    if not entries:
        if ask.refs and not draft.blocks:
            raise Refused("the summary would not make the context smaller")
        return draft
    if not ask.refs:
        raise Refused("no messages can be compressed now")
    expected = ask.refs[0]
    for first, last, _ in entries:
        if first != expected or last >= ask.refs[-1]:
            raise Refused(f"{span(first, last)} must begin at {label(expected)} and end by {label(ask.refs[-1] - 1)}")
        expected = last + 1
    # Only whole turns leave, so that no call is parted from its result.
    whole = sum(ref <= expected for ref in ask.refs[1:])
    summary = "\n\n".join(text for _, _, text in entries)
    if not whole or byte_size(summary) >= ask.nbytes:
        raise Refused("the summary would not make the context smaller")
    block = Block(ask.view.next_block + len(draft.blocks), 1, ask.refs[0], ask.refs[whole] - 1, summary)
    return replace(draft, through=draft.through + whole, blocks=(*draft.blocks, block))


def _with_distilled(ask: SummaryRequest, draft: PendingSummary, entries: list[tuple[int, int, str]]) -> PendingSummary:
    if not entries:
        return draft
    numbers = [source.block for source in ask.sources]
    first, last, summary = entries[0]
    if len(entries) > 1 or first not in numbers or last not in numbers:
        raise Refused(f"b{first}–b{last} is not a range of summaries on offer")
    sources = [source for source in ask.sources if first <= source.block <= last]
    if byte_size(summary) >= sum(byte_size(source.text) for source in sources):
        return draft
    tier = max(source.tier for source in sources) + 1
    refs = sources[0].first_ref, sources[-1].last_ref
    block = Block(ask.view.next_block, tier, *refs, summary, tuple(source.block for source in sources))
    return replace(draft, blocks=(block,))


def _entries(arguments: Json) -> list[Any]:
    content = arguments.get("content", arguments if "summary" in arguments else [])
    content = loosely(content) if isinstance(content, str) else content
    return content if isinstance(content, list) else [content]


def _entry(entry: Any) -> tuple[str, int, int, str]:
    if not isinstance(entry, dict):
        raise Refused("each entry of `content` must be an object with startId, endId and summary")
    start, end = (_ID.fullmatch(str(entry.get(f"{side}Id", entry.get(f"{side}Ref")))) for side in ("start", "end"))
    if not start or not end or start[1].lower() != end[1].lower():
        raise Refused("startId and endId must both be refs (m00012) or both be summaries (b1)")
    if int(start[2]) > int(end[2]):
        raise Refused(f"{start[0]} comes after {end[0]}")
    if not (summary := _prose(entry.get("summary") or "")):
        raise Refused(f"the summary of {start[0]}–{end[0]} is blank")
    return start[1].lower(), int(start[2]), int(end[2]), summary


def _prose(value: Any) -> str:
    """Asked for headings, models sometimes give an object."""
    if isinstance(value, dict):
        return "\n".join(f"{key}: {_prose(item)}" for key, item in value.items())
    return "\n".join(map(_prose, value)) if isinstance(value, list) else str(value).strip()


def _words(nbytes: float) -> int:
    return max(_FEWEST_WORDS, round(int(nbytes / _BYTES_PER_WORD), -1))


def _landmark(turn: Turn) -> str:
    """Live messages carry no refs, so the model is told where a range begins by what it did there."""
    if prose := turn.of(Kind.PROSE):
        return f'your step "{clip(prose[0].text, 80)}"'
    if turn.exchanges:
        return f"your call {turn.exchanges[0].call.tool} {clip(turn.exchanges[0].action.locator, 80)}"
    return "the first step that no summary covers"
