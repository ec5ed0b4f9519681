"""The client's own compaction: the transcript that it asks to have summarised, and the history that follows."""

import re
from collections.abc import Iterable

from bili_addon.fold.history import Kind, Turn, own_words, weigh
from bili_addon.fold.view import View

_SHORTEST_MARK, _LONGEST_MARK = 24, 80
_OPENING_SHARE = 0.15
_SHARED_WORDS = 0.6


def is_transcript(text: str, samples: Iterable[Turn]) -> bool:
    """Whether the text quotes most of these turns."""
    marks = [mark for turn in samples if (mark := _mark(turn))]
    return len(marks) > 1 and 2 * sum(mark in text for mark in marks) > len(marks)


def rewords(opening: Turn, before: Turn) -> bool:
    """Whether a new opening is the user's edit of the one before, rather than a summary of all that followed it."""
    if opening.of(Kind.OPAQUE) or len(opening.of(Kind.SAID)) != len(before.of(Kind.SAID)):
        return False
    new, old = (
        {word for part in turn.of(Kind.SAID) for word in re.findall(r"\w+", own_words(part.text).lower())}
        for turn in (opening, before)
    )
    return len(new & old) >= _SHARED_WORDS * len(new | old)


def shortened(transcript: str, view: View, weight: int) -> str:
    """Both ends, which hold the client's instructions and the newest steps, around our summaries of the middle."""
    middle = "\n\n".join(
        ["[The middle of this transcript is given as summaries.]", *view.head_texts(), *view.desk_texts()]
    )
    length = max(weight - weigh(middle), weight // 4) * len(transcript) // weigh(transcript)
    opening = int(length * _OPENING_SHARE)
    ending = transcript[len(transcript) - length + opening :]
    return f"{transcript[:opening]}\n\n{middle}\n\n[The transcript resumes.]\n\n{ending}"


def _mark(turn: Turn) -> str:
    """Clients cut long results short, so the mark comes from the start of one."""
    parts = turn.of(Kind.RESULT) + turn.of(Kind.PROSE, Kind.SAID)
    lines = (line.strip() for part in parts for line in part.text[:400].split("\n"))
    return next((line[:_LONGEST_MARK] for line in lines if len(line) >= _SHORTEST_MARK), "")
