"""Recall without being asked: a user names something that only folded history still holds."""

import re
from collections.abc import Iterable

from bili_addon.fold.archive import Archive
from bili_addon.fold.history import History, Kind
from bili_addon.fold.prompts import FROM_US
from bili_addon.fold.search import Hit, listed, search
from bili_addon.fold.view import View

_CANDIDATE = re.compile(r"`([^`\n]{6,80})`|[「“]([^」”\n]{4,40})[」”]|([A-Za-z_][A-Za-z0-9_./-]{4,120}[A-Za-z0-9])")
_DISTINCTIVE = re.compile(r"[a-z0-9]_[a-z]|[A-Z0-9]_[A-Z]|[a-z][A-Z]|[A-Za-z]-?\d\d|\w\w\.[a-z]{1,4}$|/.*/")
_LONGEST_MESSAGE = 2000  # a longer one is a paste, full of names that nobody is asking about
_MOST_NAMES, _LINES_A_NAME, _LONGEST = 3, 2, 1200


def names(history: History, view: View, recalled: Iterable[str]) -> list[str]:
    """Distinctive names in the newest user message that are nowhere else in view."""
    last = len(history) - 1
    messages = (history[last].dialect.own_words(part.text) for part in history[last].typed)
    said = "\n".join(words for words in messages if len(words) < _LONGEST_MESSAGE)
    found = [
        code or quoted or word
        for code, quoted, word in _CANDIDATE.findall(said)
        if code or quoted or _DISTINCTIVE.search(word)
    ]
    if not found or not history[last].accepts_text:
        return []
    turns = {index: history[index] for index in view.shown(len(history))}
    newest = {part.ref for part in history[last].of(Kind.SAID)}
    visible = "\n".join(text for _, ref, text in view.passages(turns) if ref not in newest).lower()
    return [name for name in dict.fromkeys(map(str.lower, found)) if name not in visible and name not in recalled]


def notice(archive: Archive, wanted: list[str], refs: range) -> tuple[list[str], str]:
    """The names that were found within these refs, and a notice with their best lines."""
    found: list[str] = []
    hits: list[Hit] = []
    for name in wanted[: 3 * _MOST_NAMES]:
        lines = search(archive, f'"{name}"', 3 * _LINES_A_NAME)
        lines = [hit for hit in lines if _is_within(hit, refs)][:_LINES_A_NAME]
        more = hits + [hit for hit in lines if hit.text not in {known.text for known in hits}]
        if lines and len(found) < _MOST_NAMES and len(listed(more)) <= _LONGEST:
            found, hits = [*found, name], more
    title = f"{FROM_US} Folded history has these lines on what the message above names:]"
    return found, f"{title}\n{listed(hits)}" if hits else ""


def _is_within(hit: Hit, refs: range) -> bool:
    return refs.start == 0 if hit.ref[0] == "b" else int(hit.ref[1:]) in refs
