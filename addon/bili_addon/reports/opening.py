"""What a ref stands for, as passages: one message, a range of them, a summary or an entry of the task log."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from bili_addon.fold.history import Kind
from bili_addon.fold.unwrap import readable
from bili_addon.reports import passages
from bili_addon.reports.contents import Contents, Summary
from bili_addon.reports.passages import Passage
from bili_addon.reports.selection import NotFound

_REF = re.compile(r"b(?P<block>\d{1,9})|m(?P<first>\d{1,12})(?:\s*[–-]\s*m?(?P<last>\d{1,12}))?", re.IGNORECASE)
_PAGE_LENGTH = 100_000  # characters, with those of images


@dataclass(frozen=True)
class Opened:
    block: Summary | None
    sources: list[Summary]  # that the block replaced
    passages: list[Passage]  # a page of the originals
    next: int  # the ref at which the next page begins, or 0


def open_ref(contents: Contents, ref: str, start: int = 0, decoded: bool = False) -> Opened:
    """A page that begins at the ref `start`, or at the first. Raises `NotFound`."""
    block, first, last = resolved(contents, ref)
    page: list[Passage] = []
    length = following = 0
    for number, passage in originals(contents, max(first, start), last, decoded):
        if length > _PAGE_LENGTH and passage.ref != page[-1].ref:
            following = number
            break
        page.append(passage)
        length += len(passage.text) + sum(len(media.data) for media in passage.media)
    return Opened(block, sources(contents, block), page, following)


def resolved(contents: Contents, ref: str) -> tuple[Summary | None, int, int]:
    """The block that a ref names, if it names one, and the first and last refs of the originals."""
    if not (named := _REF.fullmatch(ref.strip())):
        raise NotFound(f"{ref[:40]!r} is not a ref (m00042), a range (m00042-m00050), or a summary or task (b3)")
    if not named["block"]:
        first, last = sorted((int(named["first"]), int(named["last"] or named["first"])))
        if not any(originals(contents, first, last)):
            raise NotFound(f"this conversation has no {ref.strip()}")
        return None, first, last
    if not (block := contents.originals.block(int(named["block"]))):
        raise NotFound(f"this conversation has no summary or task {ref.strip()}")
    return contents.described(block), block.first_ref, block.last_ref


def sources(contents: Contents, block: Summary | None) -> list[Summary]:
    """The summaries, or the entries of the log, that a block replaced."""
    found = (resolved(contents, ref)[0] for ref in (block.sources if block else ()))
    return [each for each in found if each]


def originals(contents: Contents, first: int, last: int, decoded: bool = False) -> Iterator[tuple[int, Passage]]:
    """The parts from one ref to another, each with its ref. `decoded` gives results in the form that search reads."""
    for turn in contents.with_answer.turns(first, last):
        for part in turn.parts:
            if first <= part.ref <= last:
                passage = passages.original(part, turn)
                unwrap = decoded and part.kind is Kind.RESULT
                yield part.ref, replace(passage, text=readable(part)) if unwrap else passage
