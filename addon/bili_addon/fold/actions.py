"""What a tool call does, in words that are the same for every client."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

_PATH = re.compile(r"\S*[/\\]\S*|\w+\.\w+")
_CODE = re.compile(r"(?m)```|^(?:diff |Index: |--- |@@ )")
_OUTCOME = re.compile(
    r"\b(?:success|script completed|applied|updated|created|wrote|written|saved|edited|replaced"
    r"|(?P<refusal>error|fail|reject|denied|declin|refus|abort|cancel|interrupt|invalid|unable|not\b|cannot|\w+n't"
    r"|found \w+ (?:matches|occurrences)|exit(?:ed with)?[ _]code\W{1,3}[1-9]))",
    re.IGNORECASE,
)


class Verb(StrEnum):
    READ = "read"
    WRITE = "written"
    EDIT = "edited"
    RUN = "run"
    PLAN = "plan"  # the whole of it, in place of the one before
    TASK = "task"  # one entry of a task list
    SKILL = "skill"
    ASK = "asked"  # the user


@dataclass(frozen=True)
class Action:
    verb: Verb
    subject: str  # path, command, URL or query
    path: str = ""
    lines: str = ""  # the stretch of the file; empty for all of it
    quoted: str = ""  # the text that an edit replaces
    written: str = ""
    removed: tuple[str, ...] = ()  # paths that no longer exist

    @property
    def by_shell(self) -> bool:
        """Whether a command did the writing, and may have gone on to do anything else."""
        return self.written == self.subject

    @property
    def locator(self) -> str:
        """The subject, with the lines if only a stretch of a file was read."""
        return f"{self.subject} lines {self.lines}" if self.subject == self.path and self.lines else self.subject


@dataclass(frozen=True)
class TaskChange:
    """What one call did to one entry of a task list."""

    task: str  # its id
    fields: frozenset[str]  # those that the call set
    closed: bool | None = None  # None if the call left its status alone
    is_new: bool = False


def reads_as_refusal(result: str) -> bool:
    """Whether a result's first word about the outcome is a refusal. A change that was made may go on to list errors."""
    outcome = _first_outcome(result)
    return bool(outcome and outcome["refusal"])


def reads_as_success(result: str) -> bool:
    """Whether a result says that the call worked. One in other words is neither this nor a refusal."""
    outcome = _first_outcome(result)
    return bool(outcome and not outcome["refusal"])


def _first_outcome(result: str) -> re.Match[str] | None:
    before_any_code = _CODE.split(result[:300])[0]
    return _OUTCOME.search(_PATH.sub("", before_any_code))


def leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Every plain value inside some JSON, with the key that it stands under."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from leaves(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from leaves(item, key)
    else:
        yield key, value


def file_name(path: str) -> str:
    return path.rpartition("/")[2]


def same_file(one: str, other: str) -> bool:
    """Whether two paths can name one file, since agents mix absolute and relative ones."""
    short, long = sorted((one.removeprefix("./"), other.removeprefix("./")), key=len)
    return bool(short) and (short == long or long.endswith("/" + short))
