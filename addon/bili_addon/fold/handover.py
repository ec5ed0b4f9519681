"""Reading what a client does to its history: flattening it, opening anew on a summary, or respelling it."""

import re
from collections.abc import Iterable

from bili_addon.fold import desk
from bili_addon.fold.history import History, Kind, Turn, byte_size
from bili_addon.fold.text import characters_in, well_formed
from bili_addon.fold.units import Bytes
from bili_addon.fold.view import View

_SHORTEST_MARK, _LONGEST_MARK = 24, 80
_OPENING_SHARE = 0.15
_MOST_MARKS = 5
_SHORTEST_SUMMARY = 600  # characters
_SHARED_WORDS = 0.6


def is_transcript(text: str, samples: Iterable[Turn]) -> bool:
    """Whether the text quotes most of these turns."""
    marks = [mark for turn in samples if (mark := _mark(turn))]
    return len(marks) > 1 and quotes_most(text, marks)


def quotes_most(text: str, marks: list[str]) -> bool:
    """Whether the text holds more than half of these lines."""
    return 2 * sum(mark in text for mark in marks) > len(marks)


def marks_of(summary: str) -> list[str]:
    """Lines by which a summary can be recognised: its last, since clients cut off the model's deliberation."""
    lines = (line.strip() for line in summary.split("\n"))
    marks = [line[:_LONGEST_MARK] for line in lines if len(line) >= _SHORTEST_MARK][-_MOST_MARKS:]
    return marks if sum(map(len, marks)) >= _LONGEST_MARK // 2 else []


def opening_text(history: History) -> str:
    """The text in which a summary may stand. Some clients give it as the model's first reply."""
    return "\n".join(part.text for turn in range(min(len(history), 2)) for part in history[turn].parts)


def could_be_summary(history: History) -> bool:
    """Whether a new history has enough in it to open on a client's summary."""
    said = sum(len(history[0].dialect.own_words(part.text)) for part in history[0].of(Kind.SAID))
    return len(history) > 1 or bool(history[0].of(Kind.OPAQUE)) or said >= _SHORTEST_SUMMARY


def same_work(turn: Turn, other: Turn, results: bool) -> bool:
    """Whether a turn differs from a stored one only in what clients respell: prose, reasoning, ids, their own notices.

    An earlier release may have stored a call that it could not read. That is known by its id.
    """
    unread = "\n".join(part.text for part in other.of(Kind.OPAQUE))

    def work(turn: Turn) -> tuple[object, ...]:
        said = "".join(turn.dialect.own_words(part.text) for part in turn.typed).split()
        parts = [part for part in turn.parts if not (part.call_id and f'"{part.call_id}"' in unread)]
        output = [part.text.strip() for part in parts if results and part.kind is Kind.RESULT]
        return "".join(said), [(part.tool, part.arguments) for part in parts if part.kind is Kind.CALL], output

    return work(turn) == work(other)


def rewords(opening: Turn, before: Turn) -> bool:
    """Whether a new opening is the user's edit of the one before, rather than a summary of all that followed it."""
    if opening.of(Kind.OPAQUE) or len(opening.of(Kind.SAID)) != len(before.of(Kind.SAID)):
        return False
    new, old = (
        " ".join(turn.dialect.own_words(part.text) for part in turn.of(Kind.SAID)).lower() for turn in (opening, before)
    )
    if new.find(old) > 0 or len(new) >= len(old) + _SHORTEST_SUMMARY:  # a summary may quote the task
        return False
    new_words, old_words = (set(re.findall(r"\w+", text)) for text in (new, old))
    return len(new_words & old_words) >= _SHARED_WORDS * len(new_words | old_words)


def shortened(transcript: str, view: View, nbytes: int) -> str:
    """The transcript within about `nbytes`: our summaries between its ends, which hold the instructions and news."""
    folded = [*(section.text for section in view.head), *desk.texts(view)]
    middle = "\n\n".join(["[The middle of this transcript is given as summaries.]", *folded])
    length = characters_in(transcript, Bytes(max(nbytes - int(byte_size(middle)), nbytes // 4)))
    opening = int(length * _OPENING_SHARE)
    ending = transcript[len(transcript) - length + opening :]
    return well_formed(f"{transcript[:opening]}\n\n{middle}\n\n[The transcript resumes.]\n\n{ending}")


def _mark(turn: Turn) -> str:
    """A line by which a turn can be recognised. It comes from the start of a text, since clients cut long ones."""
    parts = turn.of(Kind.RESULT) + turn.of(Kind.PROSE, Kind.SAID)
    lines = (line.strip() for part in parts for line in part.text[:400].split("\n"))
    return next((line[:_LONGEST_MARK] for line in lines if len(line) >= _SHORTEST_MARK), "")
