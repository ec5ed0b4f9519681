"""Reading a query: a few keywords, an identifier, a pasted error or a whole question."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from bili_addon.fold.search import periods, terms
from bili_addon.fold.search.periods import Period

_LONGEST_QUERY = 2000  # characters
_MOST_KEYWORDS = 40
_SHORTEST_PREFIX = 4
_PIECE = f'"(?P<phrase>[^"]+)"|(?P<run>[{terms.UNSPACED}]+)|(?P<chunk>[^\\s"{terms.UNSPACED}]+)'  # slow to compile
_PUNCTUATION_AT_ENDS = re.compile(r"^\W+|(?:['’]s)?\W*$")
_HYPHENATED = re.compile(r"[^\W\d_]+(?:[-'’][^\W\d_]+)+")
_STOP_WORDS = frozenset(
    """a about after all also am an and any are as at be been before being but by can could d did didn do does doesn
    doing don for from had has have having he her here hers him his how i if in into is isn it its ll m me my no not of
    on or our re s she should so some t than that the their them then there these they this those to ve was we were
    what when where which while who whom whose why will with would you your""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Keyword:
    """One thing to look for. A passage has it if it has the term `whole`, or all of the terms in `parts`."""

    text: str  # as written, in lower case
    whole: str = ""
    parts: tuple[str, ...] = ()
    quoted: bool = False

    @property
    def is_prefix(self) -> bool:
        """Whether longer terms that begin with `whole` count too, as a commit's full hash does for its start."""
        return len(self.whole) >= _SHORTEST_PREFIX

    @property
    def is_unspaced(self) -> bool:
        return bool(terms.UNSPACED_RUN.match(self.text))


@dataclass(frozen=True)
class Query:
    text: str  # in lower case, without the words for its period
    keywords: tuple[Keyword, ...]
    period: Period | None = None  # that it mentions; passages from then rank higher

    @property
    def is_question(self) -> bool:
        """Whether it has several plain words, and so asks about a matter rather than for a name."""
        return sum(not (keyword.quoted or keyword.parts) for keyword in self.keywords) > 1


def parse(text: str, now: float) -> Query:
    """Split a query into keywords. Words such as "the" count only in a query that has no others."""
    text = text[:_LONGEST_QUERY]
    period, period_words = (None, "") if '"' in text else periods.mentioned(text, now)
    # A date may also be what a log says, but "3 days ago" is not what anyone looks for.
    is_relative = period and not re.search(r"\d{4}", period_words)
    if is_relative and _telling(list(_keywords(rest := text.replace(period_words, " ", 1)))):
        text = rest
    keywords = list(dict.fromkeys(_keywords(text)))
    return Query(" ".join(text.lower().split()), tuple((_telling(keywords) or keywords)[:_MOST_KEYWORDS]), period)


def _telling(keywords: list[Keyword]) -> list[Keyword]:
    return [keyword for keyword in keywords if keyword.quoted or keyword.text not in _STOP_WORDS]


def _keywords(text: str) -> Iterator[Keyword]:
    for piece in re.finditer(_PIECE, text):
        if phrase := piece["phrase"]:
            yield from _compound(phrase, quoted=True)
        elif run := piece["run"]:
            yield from (Keyword(pair, pair) for pair in terms.pairs(run) or [run])
        else:
            yield from _unquoted(_PUNCTUATION_AT_ENDS.sub("", piece["chunk"]))


def _unquoted(chunk: str) -> Iterator[Keyword]:
    """A path is also looked for by its file name, and `well-known` or `key=value` by each of their words."""
    yield from _compound(chunk)
    words = terms.WORD.findall(chunk)
    if len(words) < 2:
        return
    if re.fullmatch(r"[\w./\\:~@-]+", chunk) and not _HYPHENATED.fullmatch(chunk):
        name = re.split(r"[/\\]", chunk)[-1]
        narrower = [name.partition(":")[0]] if "." in name else [name]
    else:
        narrower = words
    for each in narrower:
        yield from _compound(each)


def _compound(text: str, quoted: bool = False) -> Iterator[Keyword]:
    """The one keyword for a word, an identifier, a path or a phrase; none for mere punctuation."""
    words, runs = [word for word in terms.WORD.findall(text) if word.strip("_")], terms.UNSPACED_RUN.findall(text)
    if len(words) == 1 and not runs:
        parts = terms.parts(words[0])
        yield Keyword(text.lower(), terms.stem(words[0]), tuple(map(terms.stem, parts)) if parts[1:] else (), quoted)
    elif len(runs) == 1 and len(runs[0]) == 1 and not words:
        yield Keyword(text.lower(), runs[0], (), quoted)
    elif needed := [*map(terms.stem, words), *(pair for run in runs for pair in terms.pairs(run))]:
        yield Keyword(text.lower(), "", tuple(dict.fromkeys(needed))[:_MOST_KEYWORDS], quoted)
