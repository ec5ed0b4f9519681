"""Hits: the lines that a search gives, each with what a reader needs to judge it and to open it."""

from dataclasses import dataclass

from bili_addon.fold.actions import same_file
from bili_addon.fold.search.index import Index, Located
from bili_addon.fold.search.passages import SUMMARY, Document
from bili_addon.fold.search.reading import MarkedLine, Span

# Characters of a line. What people and summaries say is shown whole where it can be: the answer is often at its end.
_LONGEST_OF_SUMMARY, _LONGEST_OF_SPEECH, _LONGEST_OF_OTHER = 2000, 640, 320
_LINES_AROUND = 2
_LONGEST_LINE_AROUND = 200
_RENEWALS_READ = 8


@dataclass(frozen=True)
class Hit:
    ref: str  # m00042 or b3
    origin: str
    line: int
    text: str
    score: float = 0
    at: float = 0
    conversation: str = ""
    title: str = ""
    prefix: str = ""  # goes before the ref of a hit in another conversation than the present one
    marks: tuple[Span, ...] = ()  # where the keywords stand in `text`
    context: tuple[tuple[int, str], ...] = ()  # the lines around it, with their numbers
    superseded: str = ""  # says by what, if the text may be out of date
    kind: str = ""  # the start of `origin`: user, assistant, call, result, summary
    complete: bool = False  # it has every one of several keywords


def line_at(located: Located, spans: list[Span]) -> tuple[str, tuple[Span, ...]]:
    """The line that holds these spans, cut down around the first if it is long, and their places in what is left."""
    document = located.passage.document
    text, position = document.text, spans[0][0]
    longest = _longest_line(document)
    line_start, line_end = _line_bounds(text, position)
    start = max(line_start, min(position - longest // 3, line_end - longest))
    end = min(line_end, start + longest)
    opening, shown = "…" * (start > line_start), text[start:end].lstrip()
    shift = len(opening) - (end - len(shown))
    marks = sorted({(first + shift, last + shift) for first, last in spans if start <= first < last <= end})
    return opening + shown.rstrip() + "…" * (end < line_end), tuple(marks)


def hit_at(located: Located, line: MarkedLine, score: float, superseded: str) -> Hit:
    """The hit for one line of a passage."""
    document, source, position = located.passage.document, located.source, line.spans[0][0]
    number = document.text.count("\n", 0, position) + 1
    text, marks = line_at(located, line.spans)
    longest_around = _LONGEST_OF_SPEECH if document.kind == SUMMARY else _LONGEST_LINE_AROUND
    context = _lines_around(document.text, position, number, longest_around)
    return Hit(
        document.ref,
        document.origin,
        number,
        text,
        score,
        at=located.at,
        conversation=source.conversation,
        title=source.title,
        prefix=source.prefix,
        marks=marks,
        context=context,
        superseded=superseded,
        kind=document.kind,
        complete=line.complete,
    )


def superseded_by(index: Index, located: Located, renewals: list[int]) -> str:
    """A note on the newest of `renewals` that came after a passage and is about the same thing; or else nothing."""
    document = located.passage.document
    for later in filter(None, map(index.read, renewals[-_RENEWALS_READ:][::-1])):
        other = later.passage.document
        ref = later.source.prefix + other.ref
        if not _is_later(later, located):
            continue
        if document.kind == SUMMARY:
            if later.source == located.source:
                return f"distilled into {ref}"
        elif not document.path:
            return f"run again in {ref}"
        elif same_file(document.path, other.path):
            return f"the file was changed in {ref}"
    return ""


def _longest_line(document: Document) -> int:
    if document.kind == SUMMARY:
        return _LONGEST_OF_SUMMARY
    return _LONGEST_OF_SPEECH if document.is_speech else _LONGEST_OF_OTHER


def _is_later(one: Located, other: Located) -> bool:
    if one.source != other.source:
        return one.at > other.at
    # A change's result comes one ref after its call, so it is not superseded by that call.
    return int(one.passage.document.ref[1:]) > int(other.passage.document.ref[1:])


def _line_bounds(text: str, position: int) -> Span:
    end = text.find("\n", position)
    return text.rfind("\n", 0, position) + 1, end if end >= 0 else len(text)


def _lines_around(text: str, position: int, number: int, longest: int) -> tuple[tuple[int, str], ...]:
    """The lines before and after the one at `position`, but for the empty ones."""
    lines = {}
    start, end = _line_bounds(text, position)
    for distance in range(1, _LINES_AROUND + 1):
        if start > 0:
            start, before_end = _line_bounds(text, start - 1)
            lines[number - distance] = text[start:before_end].strip()
        if end < len(text):
            after_start, end = _line_bounds(text, end + 1)
            lines[number + distance] = text[after_start:end].strip()
    return tuple((at, line[:longest] + "…" * (len(line) > longest)) for at, line in sorted(lines.items()) if line)
