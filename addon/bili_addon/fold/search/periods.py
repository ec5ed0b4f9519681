"""Periods of time as people and models write them: `yesterday`, `3 days ago`, `May 2026`, `2026-05-01..2026-05-08`.

Days and months are those of the local time zone. The caller says what time it is now.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from bili_addon.fold.arguments import Refused

EXAMPLES = "yesterday, 3 days ago, last week, 12h, 2026-05-08, May 2026, since Monday or 2026-05-01..2026-05-08"


@dataclass(frozen=True)
class Period:
    """From `start` up to `end`, in seconds since the epoch."""

    start: float = -math.inf
    end: float = math.inf

    def __contains__(self, moment: float) -> bool:
        return self.start <= moment < self.end

    @property
    def as_an_end(self) -> float:
        """Where a range stops that runs "until" this. `until 3d` means three days ago, and not now."""
        return self.start if self.end == math.inf else self.end


type _Bounds = tuple[datetime, datetime]

_COUNTS = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
_WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_DAYS_BACK = {"today": 0, "yesterday": 1, "今天": 0, "昨天": 1, "前天": 2}
_DAY = timedelta(days=1)
_UNITS = {
    "minute": _DAY / 1440,
    "hour": _DAY / 24,
    "day": _DAY,
    "week": 7 * _DAY,
    "month": 30 * _DAY,
    "year": 365 * _DAY,
}

_COUNT = rf"(?P<count>\d{{1,4}}|an?|{'|'.join(_COUNTS)})"
_UNIT = rf"(?P<unit>{'|'.join(_UNITS)})s?"
_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|(?:nov|dec)(?:ember)?)"
)
_DAY_OF_MONTH = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?:,? ?(?P<year>\d{4}))"
_RANGE = re.compile(r"(?:from )?(?P<first>.*?) ?(?:\.\.|–| to ) ?(?P<last>.*)")
_OPEN_ENDED = re.compile(r"(?P<word>since|from|after|until|before)[ :](?P<rest>.+)")


def parse(text: str, now: float) -> Period:
    """The period that the whole text names. Raises `Refused`."""
    words = " ".join(text[:200].lower().split())
    if ends := _RANGE.fullmatch(words):
        start = _single(ends["first"], now).start if ends["first"] else -math.inf
        end = _single(ends["last"], now).as_an_end if ends["last"] else math.inf
        if start >= end:
            raise Refused(f"the period {text[:60]!r} ends before it begins")
        return Period(start, end)
    if bound := _OPEN_ENDED.fullmatch(words):
        period = _single(bound["rest"], now)
        meanings = {
            "after": Period(start=period.as_an_end),
            "until": Period(end=period.as_an_end),
            "before": Period(end=period.start),
        }
        return meanings.get(bound["word"], Period(start=period.start))
    return _single(words, now)


def mentioned(query: str, now: float) -> tuple[Period | None, str]:
    """The first period that a query speaks of, and the words that name it."""
    for pattern, meaning in _IN_A_SENTENCE:
        if (match := re.search(pattern, query)) and (period := _period(meaning, match, now)):
            return period, match[0]
    return None, ""


def _single(words: str, now: float) -> Period:
    for pattern, meaning in (*_IN_A_SENTENCE, *_ALONE):
        match = re.fullmatch(pattern, words) or re.fullmatch(pattern, re.sub(r"^(?:(?:on|in|the) )+", "", words))
        if match and (period := _period(meaning, match, now)):
            return period
    raise Refused(f"{words[:60]!r} is not a period; write one like {EXAMPLES}")


def _period(meaning: "_Meaning", match: re.Match[str], now: float) -> Period | None:
    """None for a date that does not exist."""
    fields = {name: value.lower() for name, value in match.groupdict().items() if value}
    try:
        start, end = meaning(fields, datetime.fromtimestamp(now))
        return Period(start.timestamp(), math.inf if end == datetime.max else end.timestamp())
    except (ValueError, OverflowError, OSError):
        return None


def _whole(unit: str, moment: datetime) -> _Bounds:
    """The calendar day, week, month or year around a moment."""
    midnight = moment.replace(hour=0, minute=0, second=0, microsecond=0)
    starts = {
        "day": midnight,
        "week": midnight - midnight.weekday() * _DAY,
        "month": midnight.replace(day=1),
        "year": midnight.replace(month=1, day=1),
    }
    start = starts[unit]
    if unit in ("day", "week"):
        return start, start + _UNITS[unit]
    return start, (start + _UNITS[unit] + 2 * _DAY).replace(day=1)


def _length(fields: dict[str, str]) -> tuple[timedelta, str]:
    """The span that a count and a unit make, and the unit's full name."""
    count = fields.get("count", "one")
    number = int(count) if count.isdigit() else _COUNTS.index("one" if count in ("a", "an") else count) + 1
    unit = next(name for name in _UNITS if name.startswith(fields.get("unit", "day")))
    return number * _UNITS[unit], unit


def _ago(fields: dict[str, str], now: datetime) -> _Bounds:
    """Days are counted on the calendar. With any other unit, half of one is allowed on either side."""
    length, unit = _length(fields)
    if unit == "day":
        return _whole(unit, now - length)
    return now - length - _UNITS[unit] / 2, now - length + _UNITS[unit] / 2


def _up_to_now(fields: dict[str, str], now: datetime) -> _Bounds:
    return now - _length(fields)[0], datetime.max


def _this_or_last(fields: dict[str, str], now: datetime) -> _Bounds:
    start, end = _whole(fields["unit"], now)
    return _whole(fields["unit"], start - _DAY) if fields["which"] == "last" else (start, end)


def _named_day(fields: dict[str, str], now: datetime) -> _Bounds:
    """A weekday is the newest such day before today."""
    name = fields["name"]
    days_back = _DAYS_BACK[name] if name in _DAYS_BACK else (now.weekday() - _WEEKDAYS.index(name) - 1) % 7 + 1
    return _whole("day", now - days_back * _DAY)


def _date(fields: dict[str, str], now: datetime) -> _Bounds:
    """A day, a month or a year. With no year given, it is the newest that has begun."""
    month = fields.get("month", "1")
    number = int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1
    day = int(fields.get("day", 1))
    newest_year = now.year - ((number, day) > (now.month, now.day))
    unit = next(unit for unit in ("day", "month", "year") if unit in fields)
    return _whole(unit, datetime(int(fields.get("year", newest_year)), number, day))


def _minute(fields: dict[str, str], _now: datetime) -> _Bounds:
    moment = datetime.fromisoformat(fields["moment"].upper())
    return moment, moment + _UNITS["minute"]


type _Meaning = Callable[[dict[str, str], datetime], _Bounds]


def _forms(*forms: tuple[str, _Meaning]) -> list[tuple[str, _Meaning]]:
    """The patterns as whole words in any case. They are not compiled here, since most commands never need them."""
    return [(rf"(?ai)(?<![\w-])(?:{form})(?![\w-])", meaning) for form, meaning in forms]


_IN_A_SENTENCE = _forms(
    (rf"{_COUNT} {_UNIT} ago", _ago),
    (r"(?P<count>\d{1,4}) ?天前", _ago),
    (rf"(?:last|past) {_COUNT} {_UNIT}", _up_to_now),
    (rf"past {_UNIT}", _up_to_now),
    (r"(?P<which>this|last) (?P<unit>week|month|year)", _this_or_last),
    (r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)", _date),
    (rf"{_DAY_OF_MONTH} (?:of )?{_MONTH}{_YEAR}?", _date),
    (rf"{_MONTH} {_DAY_OF_MONTH}{_YEAR}?", _date),
    (rf"{_MONTH}{_YEAR}", _date),
    (rf"(?:in|during) {_MONTH}", _date),
    (rf"(?:last |on )(?P<name>{'|'.join(_WEEKDAYS)})", _named_day),
    (rf"(?P<name>{'|'.join(_DAYS_BACK)})", _named_day),
)
# In a sentence, these more often mean something else.
_ALONE = _forms(
    (rf"(?P<name>{'|'.join(_WEEKDAYS)})", _named_day),
    (rf"(?:last )?(?:{_COUNT} ?)?{_UNIT}", _up_to_now),
    (r"(?P<count>\d{1,4}) ?(?P<unit>min|mo|[hdwy])", _up_to_now),
    (r"(?P<count>\d{1,4}) ?(?P<unit>min|mo|[hdwy]) ago", _ago),
    (r"(?P<moment>\d{4}-\d\d-\d\d[t ]\d\d:\d\d[\d:.+z-]*)", _minute),
    (r"(?P<year>\d{4})(?:-(?P<month>\d\d))?", _date),
    (_MONTH, _date),
)
