"""Recall without being asked: a user names something that only folded history still holds.

The notice goes upstream in the user's role, where a fetched page's words would speak with the user's authority. So it
quotes nothing that is stored. It gives the user's own word and the refs that hold it, and the model restores them.
"""

import re
from collections.abc import Iterable

from bili_addon.fold.archive import Archive
from bili_addon.fold.history import History, Kind
from bili_addon.fold.prompts import FROM_US
from bili_addon.fold.search import Hit, find
from bili_addon.fold.search.index import Located
from bili_addon.fold.search.passages import SUMMARY
from bili_addon.fold.view import View

_CANDIDATE = re.compile(r"`([^`\n]{6,80})`|[「“]([^」”\n]{4,40})[」”]|([A-Za-z_][A-Za-z0-9_./-]{4,120}[A-Za-z0-9])")
_DISTINCTIVE = re.compile(r"[a-z0-9]_[a-z]|[A-Z0-9]_[A-Z]|[a-z][A-Z]|[A-Za-z]-?\d\d|\w\w\.[a-z]{1,4}$|/.*/")
_LONGEST_MESSAGE = 2000  # a longer one is a paste, full of names that nobody is asking about
_MOST_NAMES, _MOST_SEARCHES, _MOST_HITS, _PLACES_A_NAME = 3, 9, 30, 3


def names(history: History, view: View, recalled: Iterable[str]) -> list[str]:
    """Distinctive names in the newest user message that are nowhere else in view. None if refs cannot be restored."""
    newest = history[len(history) - 1]
    messages = (each.text for each in newest.utterances if not each.in_result and len(each.text) < _LONGEST_MESSAGE)
    found = [
        code or quoted or word
        for code, quoted, word in _CANDIDATE.findall("\n".join(messages))
        if code or quoted or _DISTINCTIVE.search(word)
    ]
    if not (found and newest.accepts_text and view.tools):
        return []
    turns = {index: history[index] for index in view.shown(len(history))}
    asking = {part.ref for part in newest.of(Kind.SAID)}
    visible = "\n".join(text for _, ref, text in view.passages(turns) if ref not in asking).lower()
    return [name for name in dict.fromkeys(map(str.lower, found)) if name not in visible and name not in recalled]


def notice(archive: Archive, wanted: list[str], refs: range, tool: str = "decompress") -> tuple[list[str], str]:
    """The names that were found within these refs, and a notice that says where. `tool` restores a ref."""

    def is_within(located: Located) -> bool:
        document = located.passage.document
        return refs.start == 0 if document.kind == SUMMARY else int(document.ref[1:]) in refs

    own, places = archive.alone(), {}
    for name in wanted[:_MOST_SEARCHES]:
        phrase = '"{}"'.format(name.replace('"', " "))
        hits = find(own, phrase, _MOST_HITS, wanted=is_within).hits
        # Search also gives longer names that hold this one, which the user did not mean.
        whole = re.compile(rf"(?<!\w){re.escape(name)}(?!\w)", re.ASCII)
        if hits := [hit for hit in hits if whole.search(f"{hit.text}\n{hit.origin}".lower())]:
            places[name] = ", ".join(map(_place, hits[:_PLACES_A_NAME]))
        if len(places) == _MOST_NAMES:
            break
    title = f"{FROM_US} Folded history has what the message above names. To read it, call {tool} with a ref.]"
    return list(places), "\n".join([title, *(f"{name}: {where}" for name, where in places.items())])


def _place(hit: Hit) -> str:
    """Not its origin, which may hold a command or an address."""
    return f"{hit.ref} ({hit.kind}, line {hit.line})"
