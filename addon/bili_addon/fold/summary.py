"""Asking the model for a summary, and checking its answer."""

import re
from dataclasses import dataclass
from typing import Any

from bili_addon.fold import head
from bili_addon.fold.arguments import Refused, loosely
from bili_addon.fold.history import History, Json, Kind, Turn, label, span, weigh
from bili_addon.fold.stubs import clip
from bili_addon.fold.terms import Terms
from bili_addon.fold.view import Block, Section, View

_PROSE_RATIO, _OUTPUT_RATIO, _DISTIL_RATIO = 8, 24, 4
_BYTES_PER_WORD = 6
_FEWEST_WORDS = 60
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
class Ask:
    """What a summary request offers. It is written against `view` and the first `turns` turns."""

    view: View
    turns: int
    refs: tuple[int, ...] = ()  # where each offered turn begins, and then the next free ref
    sources: tuple[Section, ...] = ()  # blocks to distil
    weight: int = 0  # of what is offered
    ranges: str = ""
    checkpoint_words: int = 0
    requested: bool = False

    def instruction(self, tool: str | None) -> str:
        pack = self.view.pack
        paragraphs = [_OPENING.format(answer=_BY_TOOL.format(tool=tool) if tool else _BY_TEXT)]
        paragraphs += [f"{_ENTRIES} {pack.summary_rules}"] if self.refs else ["Leave `content` empty."]
        paragraphs += [pack.distil_rules] if self.sources else []
        return "\n\n".join([*paragraphs, _CHECKPOINT.format(words=self.checkpoint_words), self.ranges])


@dataclass(frozen=True)
class Draft:
    """The model's accepted answer, waiting for the fold that applies it."""

    through: int  # turns before this one are covered
    blocks: tuple[Block, ...]
    checkpoint: str = ""
    requested: bool = False  # the model or the user wants it applied now, whether or not that pays


def offer(history: History, view: View, turns: int, terms: Terms, checkpoint_only: bool = False) -> Ask:
    checkpoint_words = max(_FEWEST_WORDS, min(300, terms.room // 100))
    offered = range(view.covered, view.covered if checkpoint_only else turns)
    if not offered:
        return Ask(view, turns, ranges="Compressible ranges: none", checkpoint_words=checkpoint_words)
    parts = [part for turn in offered for part in history[turn].parts if part.kind is not Kind.THINKING]
    prose = sum(part.weight for part in parts if part.kind in (Kind.PROSE, Kind.SAID))
    weight = sum(part.weight for part in parts)
    longest = terms.weight(terms.room * head.BLOCKS_SHARE / 2)
    words = _words(min(prose / _PROSE_RATIO + (weight - prose) / _OUTPUT_RATIO, longest))
    refs = tuple(history.ref_at(turn) for turn in (*offered, turns))
    extent = f"from {_landmark(history[offered[0]])} to the newest message"
    lines = ["Compressible ranges", f"{span(refs[0], refs[-1] - 1)} {extent}, in about {words} words"]
    if sources := tuple(head.due_for_distilling(view.head, terms)):
        words = _words(min(sum(weigh(source.text) for source in sources) / _DISTIL_RATIO, longest))
        lines.append(f"b{sources[0].block}–b{sources[-1].block} these summaries as one, in about {words} words")
    return Ask(view, turns, refs, sources, weight, "\n".join(lines), checkpoint_words)


def accept(ask: Ask, *calls: Json) -> Draft:
    """Raises `Refused`, naming the defect and the ranges that would work."""
    try:
        entries = [_entry(entry) for arguments in calls for entry in _entries(arguments)]
        checkpoint = _prose(next(filter(None, (arguments.get("checkpoint") for arguments in calls)), ""))
        checkpoint = checkpoint[: ask.checkpoint_words * _BYTES_PER_WORD * 4]
        if not entries and (ask.refs or not checkpoint):
            raise Refused("`content` must list at least one {startId, endId, summary}")
        distilled = _distilled(ask, sorted(entry[1:] for entry in entries if entry[0] == "b"))
        through, fresh = _fresh(ask, sorted(entry[1:] for entry in entries if entry[0] == "m"), len(distilled))
    except Refused as defect:
        raise Refused(f"Nothing was folded: {defect}.\n{ask.ranges}") from None
    return Draft(through, (*distilled, *fresh), checkpoint)


def _fresh(ask: Ask, entries: list[tuple[int, int, str]], offset: int) -> tuple[int, list[Block]]:
    if not entries:
        return ask.view.covered, []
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
    if not whole or weigh(summary) >= ask.weight:
        raise Refused("the summary would not make the context smaller")
    block = Block(ask.view.next_block + offset, 1, ask.refs[0], ask.refs[whole] - 1, summary)
    return ask.view.covered + whole, [block]


def _distilled(ask: Ask, entries: list[tuple[int, int, str]]) -> list[Block]:
    if not entries:
        return []
    numbers = [source.block for source in ask.sources]
    first, last, summary = entries[0]
    if len(entries) > 1 or first not in numbers or last not in numbers:
        raise Refused(f"b{first}–b{last} is not a range of summaries on offer")
    sources = [source for source in ask.sources if first <= source.block <= last]
    if weigh(summary) >= sum(weigh(source.text) for source in sources):
        return []
    tier = max(source.tier for source in sources) + 1
    refs = sources[0].first_ref, sources[-1].last_ref
    return [Block(ask.view.next_block, tier, *refs, summary, tuple(source.block for source in sources))]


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


def _words(weight: float) -> int:
    return max(_FEWEST_WORDS, round(int(weight / _BYTES_PER_WORD), -1))


def _landmark(turn: Turn) -> str:
    """Live messages carry no refs, so the model is told where a range begins by what it did there."""
    if prose := turn.of(Kind.PROSE):
        return f'your step "{clip(prose[0].text, 80)}"'
    if turn.exchanges:
        return f"your call {turn.exchanges[0].call.tool} {clip(turn.exchanges[0].action.locator, 80)}"
    return "the first step that no summary covers"
