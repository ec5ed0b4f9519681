"""Task lists that the model builds with one call for each task, and then updates one task at a time."""

from collections.abc import Iterable

from bili_addon.fold.actions import Verb
from bili_addon.fold.history import Exchange, History


def open_tasks(history: History, indexes: Iterable[int]) -> list[tuple[int, Exchange]]:
    """Of these turns, the calls that together show every task that is still open, each with its turn, oldest first.

    They are the call that made the task, and the newest to set each of its fields.
    """
    newest: dict[str, dict[str, tuple[int, Exchange]]] = {}
    closed: dict[str, bool] = {}
    for index in indexes:
        for exchange in history[index].exchanges:
            if exchange.action.verb is not Verb.TASK or exchange.failed:
                continue
            change = exchange.dialect.task_change(exchange.call.arguments, exchange.result.text)
            if change.is_new:  # a client that has cleared its list gives the same ids again
                newest[change.task], closed[change.task] = {}, False
            newest.setdefault(change.task, {}).update(dict.fromkeys(change.fields, (index, exchange)))
            if change.closed is not None:
                closed[change.task] = change.closed
    calls = {
        exchange.call.ref: (index, exchange)
        for task, fields in newest.items()
        if not closed.get(task)
        for index, exchange in fields.values()
    }
    return [calls[ref] for ref in sorted(calls)]
