"""Making the sections of the head, and choosing those that must go when a share is outgrown."""

from collections.abc import Iterable

from bili_addon.fold.text import well_formed
from bili_addon.fold.units import Bytes, total
from bili_addon.fold.view import Holds, Section

type Head = tuple[Section, ...]


def titled(holds: Holds, title: str, body: str, fold: int, first_ref: int = 0, last_ref: int = 0) -> Section:
    """A section with a line that says what it is."""
    return Section(holds, well_formed(f"{title}\n{body}"), fold, first_ref, last_ref, body_at=len(title) + 1)


def pointer(text: str, fold: int, first_ref: int, last_ref: int) -> Section:
    """A line that says where something went."""
    return Section(Holds.POINTER, text, fold, first_ref, last_ref)


def total_bytes(sections: Iterable[Section]) -> Bytes:
    return total(section.nbytes for section in sections)


def oldest_beyond(sections: list[Section], nbytes: Bytes, keep: int = 0) -> list[Section]:
    """The first of these sections, enough of them that the rest fit in `nbytes`. The last `keep` are never chosen.

    Any change to the head has it cached anew, so a quarter of the share is freed as well, to make that rare.
    """
    excess = total_bytes(sections) - nbytes
    if excess <= 0:
        return []
    excess += nbytes // 4
    leaving = []
    for section in sections[: len(sections) - keep]:
        if excess > 0:
            leaving.append(section)
            excess -= section.nbytes
    return leaving
