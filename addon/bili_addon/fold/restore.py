"""Restoring originals by ref, range or summary, a page at a time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from bili_addon.fold.archive import Line
from bili_addon.fold.arguments import Refused
from bili_addon.fold.history import Kind, Media, Part, Turn, label, span
from bili_addon.fold.narrowing import selected
from bili_addon.fold.unwrap import readable
from bili_addon.fold.view import Block

LONGEST_PAGE = 16_000  # characters that a model is given at once
_TARGET = re.compile(
    r"\s*(?:b(?P<block>\d{1,9})|m?(?P<first>\d{1,12})(?:\s*(?:[–-]|\.\.|to)\s*m?(?P<last>\d{1,12}))?)\s*", re.IGNORECASE
)
_CONVERSATION = re.compile(r"\b([0-9a-f]{4,64})(?:[:/] ?| )(?=[mb]\d)", re.IGNORECASE)


@dataclass(frozen=True)
class Page:
    text: str
    number: int
    more: bool
    media: tuple[Media, ...] = ()


class _Piece(NamedTuple):
    title: str  # empty where one original was asked for alone
    text: str
    media: tuple[Media, ...] = ()


def split_target(target: str) -> tuple[str, str]:
    """The conversation that `1a2b3c4d:m00042` names, and the rest. For a plain ref, the conversation is empty."""
    named = _CONVERSATION.match(target.strip())
    return (named[1].lower(), _CONVERSATION.sub("", target)) if named else ("", target)


def restore(
    line: Line,
    target: str,
    *,
    length: int | None = None,
    page: int = 1,
    lines: str = "",
    pattern: str = "",
    decoded: bool = False,
) -> Page:
    """One ref gives its original exactly. `length` is a page's size in characters; unset, there is one page.

    With `lines`, `pattern` or `decoded`, a result that is wrapped in JSON gives the text inside, as search numbers it.
    """
    text, longest = "", 0
    media: tuple[Media, ...] = ()
    for piece in _pieces(line, target, decoded or bool(lines or pattern)):
        longest = max(longest, piece.text.count("\n") + 1)
        body = selected(piece.text, lines, pattern) if lines or pattern else piece.text
        if not body and (pattern or not piece.media):
            continue
        text += f"[{piece.title}]\n{body}\n" if piece.title else body
        if page == 1:
            media += piece.media
        if length and len(text) > page * length:
            break
    if not text and not media:
        extent = f"; its last line is {longest}" if lines else ""
        raise Refused(f"nothing in {target} matches{extent}" if lines or pattern else f"{target} is empty")
    if not length:
        return Page(text, 1, False, media)
    start = (page - 1) * length
    if page < 1 or (page > 1 and len(text) <= start):
        raise Refused(f"{target} has only {-(-len(text) // length)} pages")
    return Page(text[start : start + length], page, len(text) > start + length, media)


def _pieces(line: Line, target: str, decoded: bool) -> Iterator[_Piece]:
    """What a target stands for. A summary gives the summaries that it distils, or itself and then its originals."""
    if not (named := _TARGET.fullmatch(target)):
        raise Refused(f"{target[:40]!r} is not a ref (m00042), a range (m00042-m00050) or a summary (b3)")
    if named["block"]:
        block = _block(line, int(named["block"]))
        if sources := list(filter(None, map(line.block, block.sources))):
            yield from (_Piece(_summary_title(source), source.summary) for source in sources)
            if block.task:
                yield _Piece(_ending_title(block, sources), block.task.outcome)
            return
        yield _Piece(f"{_summary_title(block)}; the originals follow", block.summary)
        yield from _originals(line, block.first_ref, block.last_ref, decoded)
        return
    first, last = sorted((int(named["first"]), int(named["last"] or named["first"])))
    pieces = _originals(line, first, last, decoded)
    if not (opening := next(pieces, None)):
        raise Refused(f"this conversation has no {target.strip()}; search_context gives refs that exist")
    yield opening
    yield from pieces


def _ending_title(entry: Block, sources: list[Block]) -> str:
    """Introduces a finished task's outcome. A summary that reaches into the next task leaves this one's end out."""
    told = [source.last_ref for source in sources if source.last_ref <= entry.last_ref]
    untold = max(told, default=entry.first_ref - 1) + 1
    if untold > entry.last_ref:
        return "How the task ended"
    return f"How the task ended. Its last steps, {span(untold, entry.last_ref)}, may be in no summary; restore them"


def _originals(line: Line, first: int, last: int, decoded: bool) -> Iterator[_Piece]:
    """The parts with these refs, but for thinking. An image comes only with a ref that was asked for alone."""
    alone = first == last
    for turn, part in ((each, part) for each in line.turns(first, last) for part in each.parts):
        if first <= part.ref <= last and part.kind is not Kind.THINKING:
            text = readable(part) if decoded else part.content
            if not alone:
                text += "".join(f"\n({media.mime}; restore {label(part.ref)} alone)" for media in part.media)
            yield _Piece("" if alone and part.numbered else _title(turn, part), text, part.media if alone else ())


def _block(line: Line, number: int) -> Block:
    if block := line.block(number):
        return block
    raise Refused(f"this conversation has no summary b{number}")


def _summary_title(block: Block) -> str:
    return f"Summary b{block.number} of {span(block.first_ref, block.last_ref)}"


def _title(turn: Turn, part: Part) -> str:
    """A part's ref and kind, with its tool or speaker. A result also has its file's path, if it has one."""
    paths = [exchange.action.path for exchange in turn.exchanges if exchange.result is part]
    return " ".join(filter(None, [label(part.ref), turn.kind_of(part), part.tool or part.name, *paths]))
