"""Hits as text, for a model or a terminal."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

from bili_addon.fold.history import byte_size
from bili_addon.fold.search.hits import Hit
from bili_addon.fold.stubs import clip

NO_MATCH = "No line matches. Try fewer or other words."
_LONGEST_TITLE = 60
_SHARE_FOR_LINES = 0.95  # of the room; the rest is for the lines around them
_SHARE_FOR_COMPLETE_LINES = 1.4  # among lines that all have every keyword, any cut is arbitrary


def day_and_time(at: float) -> str:
    """In local time."""
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(at)) if at else "undated"


def listed(hits: Sequence[Hit]) -> str:
    """Lines under the ref that restores them. `12:` is a line that matches, and `11-` one beside it, as in grep."""
    groups: dict[tuple[str, str, str], list[Hit]] = {}
    for hit in hits:
        groups.setdefault((hit.prefix, hit.ref, hit.origin), []).append(hit)
    rows, titled = [], {""}
    for group in groups.values():
        rows.append(_heading(group[0], with_title=group[0].prefix not in titled))
        titled.add(group[0].prefix)
        lines = {number: [f"  {number}- {text}"] for hit in group for number, text in hit.context}
        lines |= {hit.line: [f"  {it.line}: {it.text}" for it in group if it.line == hit.line] for hit in group}
        rows += [row for number in sorted(lines) for row in lines[number]]
    return "\n".join(rows)


def fitted(hits: Sequence[Hit], nbytes: int, most: float = math.inf) -> list[Hit]:
    """As many hits as can be listed in about `nbytes`, and never above `most`, with the lines around the best.

    Hits of the present conversation and of others take turns for the room, so neither can leave the other none.
    """
    present = [position for position, hit in enumerate(hits) if not hit.prefix]
    others = [position for position, hit in enumerate(hits) if hit.prefix]
    ranks = {position: rank for group in (present, others) for rank, position in enumerate(group)}
    chosen: dict[int, Hit] = {}

    def fits(position: int, hit: Hit, room: float) -> bool:
        """Choose the hit, if there is room."""
        if chosen and byte_size(listed(list((chosen | {position: hit}).values()))) > room:
            return False
        chosen[position] = hit
        return True

    for position in sorted(ranks, key=lambda position: (ranks[position], position)):
        share = _SHARE_FOR_COMPLETE_LINES if hits[position].complete else _SHARE_FOR_LINES
        if not fits(position, replace(hits[position], context=()), min(nbytes * share, most)):
            break
        if len(chosen) == 1:  # the best hit's surroundings matter more than further hits do
            fits(position, hits[position], nbytes / 2)
    for position in list(chosen):
        fits(position, hits[position], nbytes)
    return [chosen[position] for position in sorted(chosen)]


def _heading(hit: Hit, with_title: bool) -> str:
    heading = f"{hit.prefix}{hit.ref} {hit.origin}, {day_and_time(hit.at)}"
    if with_title and hit.title:
        heading += f', in "{clip(hit.title, _LONGEST_TITLE)}"'
    return f"{heading} (superseded: {hit.superseded})" if hit.superseded else heading
