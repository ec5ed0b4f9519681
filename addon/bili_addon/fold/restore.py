"""Restoring originals by ref, range or block, a page at a time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from bili_addon.fold.archive import Archive
from bili_addon.fold.arguments import Refused
from bili_addon.fold.history import Kind, Media, Part, label, span
from bili_addon.fold.view import Block

LONGEST_PAGE = 16_000  # characters that a model is given at once
_TARGET = re.compile(r"\s*(?:b(\d{1,9})|m?(\d{1,12})(?:\s*(?:[–-]|\.\.|to)\s*m?(\d{1,12}))?)\s*", re.IGNORECASE)
_LINES = re.compile(r"\s*(\d{1,9})\s*(?:([–:,-])\s*(\d{1,9}|end)?)?\s*")
_LINES_AROUND_MATCH = 2


@dataclass(frozen=True)
class Page:
    text: str
    number: int
    more: bool
    media: tuple[Media, ...] = ()


def restore(
    archive: Archive, target: str, *, length: int | None = None, page: int = 1, lines: str = "", pattern: str = ""
) -> Page:
    """One ref gives its original exactly. `length` is a page's size in characters; unset, there is one page."""
    text = ""
    media: list[Media] = []
    end = page * length if length else None
    longest = 0
    for title, body, pictures in _pieces(archive, target):
        longest = max(longest, body.count("\n") + 1)
        if lines or pattern:
            body = _selected(body, lines, pattern)
        if body or (pictures and not pattern):
            text += f"[{title}]\n{body}\n" if title else body
            media += pictures if not title and page == 1 else ()
        if end and len(text) > end:
            break
    if not text and not media:
        extent = f"; its last line is {longest}" if lines else ""
        raise Refused(f"nothing in {target} matches{extent}" if lines or pattern else f"{target} is empty")
    if not length or not end:
        return Page(text, 1, False, tuple(media))
    if page < 1 or (page > 1 and len(text) <= end - length):
        raise Refused(f"{target} has only {-(-len(text) // length)} pages")
    return Page(text[end - length : end], page, len(text) > end, tuple(media))


def _pieces(archive: Archive, target: str) -> Iterator[tuple[str, str, tuple[Media, ...]]]:
    if not (named := _TARGET.fullmatch(target)):
        raise Refused(f"{target[:40]!r} is not a ref (m00042), a range (m00042-m00050) or a summary (b3)")
    if named[1]:
        block = _block(archive, int(named[1]))
        if block.sources:
            for source in (_block(archive, number) for number in block.sources):
                yield f"Summary b{source.number} of {span(source.first_ref, source.last_ref)}", source.summary, ()
            return
        first, last = block.first_ref, block.last_ref
        yield f"Summary b{block.number} of {span(first, last)}; the originals follow", block.summary, ()
    else:
        first, last = sorted((int(named[2]), int(named[3] or named[2])))
    parts = (part for turn in archive.turns(first, last) for part in turn.parts if first <= part.ref <= last)
    found = False
    for part in parts:
        found = True
        if part.kind is not Kind.THINKING:
            yield ("" if first == last and part.numbered else _title(part)), _body(part, first == last), part.media
    if not found:
        raise Refused(f"this conversation has no {target.strip()}; search_context gives refs that exist")


def _block(archive: Archive, number: int) -> Block:
    if block := archive.block(number):
        return block
    raise Refused(f"this conversation has no summary b{number}")


def _title(part: Part) -> str:
    return f"{label(part.ref)} {part.kind.value} {part.tool}".strip()


def _body(part: Part, alone: bool) -> str:
    return part.content + "".join(
        f"\n({media.mime}; restore {label(part.ref)} alone)" for media in part.media if not alone
    )


def _selected(text: str, lines: str, pattern: str) -> str:
    rows = text.split("\n")
    wanted = range(len(rows))
    if lines:
        if not (bounds := _LINES.fullmatch(lines)):
            raise Refused('`lines` must look like "10-40"')
        last = int(bounds[3]) if (bounds[3] or "").isdigit() else len(rows) if bounds[2] else int(bounds[1])
        first, last = sorted((int(bounds[1]), last)) if (bounds[3] or "").isdigit() else (int(bounds[1]), last)
        wanted = wanted[max(first - 1, 0) : last]
    if not pattern:
        return "\n".join(rows[wanted.start : wanted.stop])
    # Not a regular expression: one from a model could run for ever.
    globs = [
        "*" + piece.replace("\\", "").replace(".*", "*").replace("[", "[[]").strip("^$") + "*"
        for piece in pattern.lower()[:200].split("|")
        if piece
    ]
    matches = (
        row
        for row in wanted
        if pattern.lower() in rows[row].lower() or any(fnmatchcase(rows[row].lower(), glob) for glob in globs)
    )
    near = {row + step for row in matches for step in range(-_LINES_AROUND_MATCH, _LINES_AROUND_MATCH + 1)}
    return "\n".join(f"{row + 1}: {rows[row]}" for row in sorted(near) if row in wanted)
