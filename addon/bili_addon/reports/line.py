"""The status in one line, for a client's status bar. It holds none of the conversation's text."""

from bili_addon.reports.health import Condition
from bili_addon.reports.sessions import Overview
from bili_addon.reports.wording import counted, tokens

_CALLS_THAT_SHOW_A_FOLD = 5


def status_line(overview: Overview) -> str:
    """Such as `bili 9.1K/60K · just folded 45.6K → 8.9K · saved $1.93 (47%)`."""
    words = [*_proxy(overview), *_conversation(overview)]
    warnings = bool(overview.store_error) + sum(len(proxy.warnings) for proxy in overview.proxies[:1])
    if warnings:
        words.append(counted(warnings, "warning"))
    return f"bili {' · '.join(words) or Condition.MANAGED}"


def _proxy(overview: Overview) -> list[str]:
    """The nearest proxy's state, unless all is well."""
    if not overview.proxies:
        return ["not running"]
    state = overview.proxies[0].state
    return [] if state is Condition.MANAGED else [state.value]


def _conversation(overview: Overview) -> list[str]:
    session, fold = overview.session, overview.last_fold
    if not session or not (status := session.conversation.status):
        return []
    folds = counted(session.totals.folds, "fold")
    if fold and fold.calls_since < _CALLS_THAT_SHOW_A_FOLD:
        folds += f", just folded {fold.sizes}"
    words = [f"{tokens(status.context)}/{tokens(status.ledgers.budget)}", folds, session.totals.saving]
    troubles = {"looping": status.loop, "fell back after a refusal": status.fallback}
    return words + [name for name, holds in troubles.items() if holds]
