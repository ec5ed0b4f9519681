"""Whether a proxy is working, judged from what its `/__bili/stats` says."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from bili_addon.reports.wording import counted

_MOST_NAMED = 5


class Condition(StrEnum):
    MANAGED = "managing"
    PASSING = "passing through"
    IDLE = "no model traffic"
    SILENT = "not answering"


@dataclass(frozen=True)
class Health:
    lane: str
    state: Condition
    detail: str
    warnings: list[str]


def judge(stats: Mapping[str, Any]) -> Health:
    """A proxy's state, the counts that show it, and its warnings."""
    state, detail = _traffic(stats)
    warnings = list(stats["warnings"])
    if stats["stale"]:
        warnings.append("this proxy is older than the installed code; start it again to use the new")
    if stats["modelCalls"]:
        warnings += stats["unmatchedProviders"]
    return Health(stats["lane"], state, detail, warnings)


def _traffic(stats: Mapping[str, Any]) -> tuple[Condition, str]:
    passes: dict[str, int] = stats["passedThrough"]
    managed = stats["modelCalls"] - sum(passes.values())
    passed = [f"{count:,} passed through: {reason}" for reason, count in passes.items()]
    if managed > 0:
        return Condition.MANAGED, "; ".join([f"{counted(managed, 'call')} seen and managed", *passed])
    if passed:
        return Condition.PASSING, "; ".join(passed)
    others = {"tunnelled unread": stats["blindTunnels"], "not model calls": stats["unrecognizedPaths"]}
    seen = [f"{what}: {', '.join(list(names)[:_MOST_NAMED])}" for what, names in others.items() if names]
    return Condition.IDLE, "; ".join(seen) or "nothing has come through yet"
