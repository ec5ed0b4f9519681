"""The outcome of one check."""

from dataclasses import dataclass
from enum import StrEnum


class Verdict(StrEnum):
    """Only a problem makes `bili doctor` exit with status 1."""

    OK = "ok"
    FIXED = "fixed"
    NOTE = "note"  # works as it is, but could be better
    WARNING = "warning"
    PROBLEM = "problem"


@dataclass(frozen=True)
class Finding:
    """One row of the doctor's table. Any verdict but ok and fixed comes with a remedy."""

    check: str
    verdict: Verdict
    detail: str
    remedy: str = ""
