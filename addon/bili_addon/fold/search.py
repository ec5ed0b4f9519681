"""Keyword search: the index names likely turns, and their lines are then read and ranked."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from bili_addon.fold.archive import Archive
from bili_addon.fold.history import Kind, Turn, label
from bili_addon.fold.stubs import clip
from bili_addon.fold.view import Block

NO_MATCH = "No line matches. Try fewer or other words."
_TERM = re.compile(r'"([^"]+)"|(\S+)')
_MOST_TERMS, _LONGEST_TERM = 12, 200
_FEWEST_DOCUMENTS, _MOST_DOCUMENTS = 24, 160
_LONGEST_LINE = 320
_CLOSE_ENOUGH, _MOST_NEAR_MISSES = 0.4, 8


@dataclass(frozen=True)
class Hit:
    ref: str  # m00042 or b3
    origin: str
    line: int
    text: str
    score: float = 0


def terms_of(query: str) -> list[str]:
    terms = ((phrase or word.strip("`'\",;:?!()")).lower()[:_LONGEST_TERM] for phrase, word in _TERM.findall(query))
    return list(dict.fromkeys(term for term in terms if re.search(r"[^\W_]", term)))[:_MOST_TERMS]


def search(archive: Archive, query: str, limit: int) -> list[Hit]:
    """The best distinct lines. Rare terms count for more, and among equals the newest comes first."""
    holders = {term: found for term in terms_of(query) if (found := archive.matching(term))}
    rarity = {term: math.log(2 + len(archive) / len(found)) for term, found in holders.items()}
    promise: dict[int, float] = {}
    for term, found in holders.items():
        for number in found:
            promise[number] = promise.get(number, 0) + rarity[term]
    best: dict[str, Hit] = {}
    scores: Counter[float] = Counter()
    ranked = sorted(promise, key=lambda number: (promise[number], number), reverse=True)
    for read, number in enumerate(ranked[:_MOST_DOCUMENTS]):
        unbeatable = sum(count for score, count in scores.items() if score >= promise[number] - 1e-9)
        if unbeatable >= limit or (unbeatable and read >= _FEWEST_DOCUMENTS and promise[number] < max(scores) - 1e-9):
            break
        floor = sorted(scores.elements(), reverse=True)[limit - 1] if len(best) >= limit else 0
        for hit in _hits(archive.document(number), rarity, floor):
            if hit.text not in best:
                best[hit.text] = hit
                scores[hit.score] += 1
    hits = sorted(best.values(), key=lambda hit: -hit.score)[:limit]
    # Lines that match less well than the best are worth only a little room.
    return [
        hit
        for rank, hit in enumerate(hits)
        if hit.score >= hits[0].score * (_CLOSE_ENOUGH if rank < _MOST_NEAR_MISSES else 1 - 1e-9)
    ]


def listed(hits: list[Hit]) -> str:
    """Lines under the ref that restores them."""
    groups: dict[tuple[str, str], list[Hit]] = {}
    for hit in hits:
        groups.setdefault((hit.ref, hit.origin), []).append(hit)
    return "\n".join(
        f"{ref} {origin}\n" + "\n".join(f"  {hit.line}: {hit.text}" for hit in sorted(group, key=lambda h: h.line))
        for (ref, origin), group in groups.items()
    )


def passages(document: Turn | Block) -> Iterator[tuple[str, str, str]]:
    """Ref, origin and text of all that is searchable in a document."""
    if isinstance(document, Block):
        yield f"b{document.number}", "summary", document.summary
        return
    locators = {exchange.result.ref: clip(exchange.action.locator, 120) for exchange in document.exchanges}
    for part in document.parts:
        if part.kind is not Kind.THINKING:
            origin = " ".join(filter(None, (part.kind.value, part.tool, locators.get(part.ref))))
            yield label(part.ref), origin, part.content


def _hits(document: Turn | Block, rarity: dict[str, float], floor: float) -> Iterator[Hit]:
    """The lines that score above `floor`."""
    for ref, origin, text in passages(document):
        lowered = text.lower()
        present = [term for term in rarity if term in lowered]
        if sum(rarity[term] for term in present) <= floor:
            continue
        for number, (line, low) in enumerate(zip(text.split("\n"), lowered.split("\n"), strict=True), 1):
            found = [term for term in present if term in low]
            if found and (score := sum(rarity[term] for term in found)) > floor:
                yield Hit(ref, origin, number, _around(line, low.find(max(found, key=rarity.__getitem__))), score)


def _around(line: str, position: int) -> str:
    if len(line.strip()) <= _LONGEST_LINE:
        return line.strip()
    start = max(0, position - _LONGEST_LINE // 3)
    return f"{'…' if start else ''}{line[start : start + _LONGEST_LINE].strip()}…"
