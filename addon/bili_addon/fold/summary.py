"""Asking the model for a summary, and checking its answer."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from bili_addon.fold import head, tasks
from bili_addon.fold.actions import leaves
from bili_addon.fold.arguments import Refused, loosely
from bili_addon.fold.history import History, Json, Kind, Turn, byte_size, label, span
from bili_addon.fold.limits import Limits
from bili_addon.fold.sections import total_bytes
from bili_addon.fold.tasks import TaskReport
from bili_addon.fold.text import characters_in, clip, well_formed
from bili_addon.fold.units import NO_BYTES, Bytes, total
from bili_addon.fold.view import Block, Section, View

# How many times smaller a summary is than prose, tool traffic and other summaries.
_PROSE_RATIO, _OUTPUT_RATIO, _DISTIL_RATIO = 8, 24, 4
_BYTES_PER_WORD = 7.4  # in summaries that real models wrote
_FEWEST_WORDS, _MOST_CHECKPOINT_WORDS = 60, 250
_CHECKPOINT_OVERRUN = 4  # times its words, beyond which a checkpoint is cut
_MOST_CANDIDATES, _CANDIDATE_LENGTH = 24, 70
_ID = re.compile(r"\s*([mb])0*(\d{1,12})\s*", re.IGNORECASE)

_OPENING = """\
[This message comes from the context manager, not from the user. Do not go on with the task in this reply.]
{answer} Write in the language that the user writes in."""
_BY_TOOL = "Call `{tool}` once, and no other tool."
_BY_TEXT = (
    'Reply with one JSON object and nothing else: {"content": [{"startId": "…", "endId": "…", "summary": "…"}], '
    '"checkpoint": "…"}, with any other keys named below.'
)
_ENTRIES = "Give `content` one entry for each range listed at the end, with its ids as listed."
_CHECKPOINT = """\
Give `checkpoint` the state of the task in hand, in at most {words} words. It replaces the previous checkpoint, and is \
the only place for its open work. Use those of these headings that have something to say: Task, Done (and how it was \
verified), State (jobs still running too), Remaining, Constraints, Failed attempts (carry over those that still \
matter), Open questions."""
_RULES = """\
Give `rules` each instruction of the user's that is meant to outlast its task, such as "never push to main", copied \
word for word from their message. Leave out orders for one task, and rules that are listed as lasting already."""
_LIFTED = f"""\
If the user has since ended a listed rule, give `lifted` one text for it: the rule, then "{tasks.LIFTED_BY}", then the \
user's exact words that end it."""
_TASKS = """\
Give `taskBegan` the ref of the user's message that began the task now in hand. Answers, approvals, corrections and \
follow-ups belong to the task before them, so if in doubt name the earlier message. If it is not the first one below, \
give `finished` at most 80 words on what the work before it came to, with whatever was left undone, and leave that \
work out of the summary. Everything before `taskBegan` then leaves your context, so check those messages for \
`rules` once more. The user's messages:
{candidates}"""


@dataclass(frozen=True)
class PendingSummary:
    """The model's accepted answer, waiting for the fold that applies it."""

    through: int  # turns before this one are covered
    blocks: tuple[Block, ...]
    checkpoint: str = ""
    requested: bool = False  # the model or the user wants it applied now, whether or not that pays
    report: TaskReport = field(default_factory=TaskReport)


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
    nbytes: Bytes = NO_BYTES  # of what is offered
    messages: tuple[tasks.Message, ...] = ()  # the user's, at each of which a task may have begun

    def instruction(self, tool: str | None) -> str:
        """The text that asks the model, which knows `compress` as `tool`, or has no tools."""
        pack = self.view.pack
        paragraphs = [
            _OPENING.format(answer=_BY_TOOL.format(tool=tool) if tool else _BY_TEXT),
            f"{_ENTRIES} {pack.summary_rules}" if self.refs else "Leave `content` empty.",
            pack.distil_rules if self.sources else "",
            _CHECKPOINT.format(words=self.checkpoint_words),
            *self._about_tasks(),
            self.ranges,
        ]
        return well_formed("\n\n".join(filter(None, paragraphs)))

    def _about_tasks(self) -> list[str]:
        if not self.messages:
            return []
        rules = f"{_RULES} {_LIFTED}" if self.view.standing else _RULES
        first, *later = self.messages
        if not later:
            return [rules]
        lines = [
            f'{label(message.ref)} "{message.opening_words(_CANDIDATE_LENGTH)}"'
            for message in (first, *later[-_MOST_CANDIDATES:])
        ]
        if len(later) > _MOST_CANDIDATES:
            lines.insert(1, "(and those that stand with their refs in the folded history)")
        return [rules, _TASKS.format(candidates="\n".join(lines))]


def checkpoint_only(view: View, turns: int, limits: Limits) -> SummaryRequest:
    """A request for a new checkpoint, which folds nothing."""
    words = max(_FEWEST_WORDS, min(_MOST_CHECKPOINT_WORDS, limits.room // 100))
    return SummaryRequest(view, turns, PendingSummary(view.covered, ()), words)


def offer(
    history: History,
    view: View,
    turns: int,
    limits: Limits,
    waiting: PendingSummary | None = None,
    requested: bool = False,
) -> SummaryRequest:
    """A request for every turn that no summary covers, applied or waiting, and for blocks that outgrew their share."""
    start = waiting or PendingSummary(view.covered, ())
    start = replace(start, through=max(start.through, view.covered), requested=requested)
    ask, offered = replace(checkpoint_only(view, turns, limits), start=start), range(start.through, turns)
    if not offered:
        return ask
    parts = [part for turn in offered for part in history[turn].parts if part.kind is not Kind.THINKING]
    prose = total(part.nbytes for part in parts if part.kind in (Kind.PROSE, Kind.SAID))
    nbytes = total(part.nbytes for part in parts)
    longest = limits.share(head.BLOCKS_SHARE / 2)
    words = _words(min(prose // _PROSE_RATIO + (nbytes - prose) // _OUTPUT_RATIO, longest))
    refs = tuple(history.ref_at(turn) for turn in (*offered, turns))
    extent = f"from {_landmark(history[offered[0]])} to the newest message"
    lines = ["Compressible ranges", f"{span(refs[0], refs[-1] - 1)} {extent}, in about {words} words"]
    sources = () if waiting else tuple(head.due_for_distilling(view.head, limits))
    if sources:
        words = _words(min(total_bytes(sources) // _DISTIL_RATIO, longest))
        lines.append(f"b{sources[0].block}–b{sources[-1].block} these summaries as one, in about {words} words")
    said = tuple(tasks.messages(history, view, turns))
    return replace(ask, ranges="\n".join(lines), refs=refs, sources=sources, nbytes=nbytes, messages=said)


def accept(ask: SummaryRequest, *calls: Json) -> PendingSummary:
    """The summary in the arguments of these calls. Raises `Refused`, naming the defect and the ranges that work."""
    try:
        entries = [_entry(entry) for arguments in calls for entry in _entries(arguments)]
        checkpoint = _prose(_first_given(calls, "checkpoint"))
        if not entries and (ask.refs or not checkpoint):
            raise Refused("`content` must list at least one {startId, endId, summary}")
        draft = _with_distilled(ask, ask.start, sorted(entry[1:] for entry in entries if entry[0] == "b"))
        draft = _with_fresh(ask, draft, sorted(entry[1:] for entry in entries if entry[0] == "m"))
    except Refused as defect:
        raise Refused(f"Nothing was folded: {defect}.\n{ask.ranges}") from None
    longest = Bytes(int(ask.checkpoint_words * _BYTES_PER_WORD * _CHECKPOINT_OVERRUN))
    if byte_size(checkpoint) > longest:
        checkpoint = checkpoint[: characters_in(checkpoint, longest)] + "…"
    return replace(draft, checkpoint=checkpoint or draft.checkpoint, report=draft.report.followed_by(_report(calls)))


def _report(calls: tuple[Json, ...]) -> TaskReport:
    """What the calls say of tasks and rules. A slip here retires nothing, and is no reason to refuse the summary."""
    began = re.match(r"\W*m?0*(\d{1,12})\b", str(_first_given(calls, "taskBegan")), re.IGNORECASE)
    rules, lifted = (tuple(text for call in calls for text in _texts(call.get(key))) for key in ("rules", "lifted"))
    return TaskReport(int(began[1]) if began else 0, _prose(_first_given(calls, "finished")), rules, lifted)


def _first_given(calls: tuple[Json, ...], key: str) -> Any:
    return next(filter(None, (arguments.get(key) for arguments in calls)), "")


def _texts(value: Any) -> list[str]:
    """A list of texts, which models also give as JSON in a string, as lines, or as objects."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        with suppress(Refused):
            value = loosely(value)
    if isinstance(value, str):
        return [line.removeprefix("- ") for line in value.split("\n")]
    return [well_formed(leaf) for _, leaf in leaves(value) if isinstance(leaf, str)]


def _with_fresh(ask: SummaryRequest, draft: PendingSummary, entries: list[tuple[int, int, str]]) -> PendingSummary:
    """The draft with one more block, made of the entries for messages."""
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
    """The draft with the block that distils earlier summaries, if there is one and it is smaller than they are."""
    if not entries:
        return draft
    numbers = [source.block for source in ask.sources]
    first, last, summary = entries[0]
    if len(entries) > 1 or first not in numbers or last not in numbers:
        raise Refused(f"b{first}–b{last} is not a range of summaries on offer")
    sources = [source for source in ask.sources if first <= source.block <= last]
    if byte_size(summary) >= total_bytes(sources):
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
    """A value as text. Asked for headings, models sometimes give an object."""
    if isinstance(value, dict):
        return "\n".join(f"{key}: {_prose(item)}" for key, item in value.items())
    return "\n".join(map(_prose, value)) if isinstance(value, list) else well_formed(str(value).strip())


def _words(nbytes: Bytes) -> int:
    return max(_FEWEST_WORDS, round(int(nbytes / _BYTES_PER_WORD), -1))


def _landmark(turn: Turn) -> str:
    """What the model did in a turn. Live messages carry no refs, so this tells it where a range begins."""
    if prose := turn.of(Kind.PROSE):
        return f'your step "{clip(prose[0].text, 80)}"'
    if turn.exchanges:
        return f"your call {turn.exchanges[0].call.tool} {clip(turn.exchanges[0].action.locator, 80)}"
    return "the first step that no summary covers"
