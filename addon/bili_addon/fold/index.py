"""The index: the files and commands that have left the view, newest last, with the refs of their newest traces."""

from collections.abc import Iterable

from bili_addon.fold.actions import Verb, same_file
from bili_addon.fold.history import Turn, byte_size, label
from bili_addon.fold.stubs import clip, outline
from bili_addon.fold.view import IndexEntry

_MOST_COMMANDS = 6
_COMMAND_VERBS = {Verb.RUN, "failed"}


def extended(index: tuple[IndexEntry, ...], turns: Iterable[Turn], nbytes: int) -> tuple[IndexEntry, ...]:
    entries = {entry.subject: entry for entry in index}
    for exchange in (exchange for turn in turns for exchange in turn.exchanges):
        action, result = exchange.action, exchange.result
        for path in () if exchange.failed else action.removed:
            entries = {subject: entry for subject, entry in entries.items() if not same_file(subject, path)}
        if action.path and not exchange.failed and not exchange.is_placeholder:
            earlier = entries.pop(action.path, IndexEntry(action.path, {}))
            ref = result.ref if action.verb is Verb.READ else exchange.call.ref
            whole = action.verb is Verb.WRITE or (action.verb is Verb.READ and not (action.lines and earlier.outline))
            names = outline(action.written or result.text, 120) if whole else earlier.outline
            entries[action.path] = IndexEntry(action.path, {**earlier.refs, action.verb.value: ref}, names)
        elif action.verb is Verb.RUN and action.subject:
            subject = f"{result.tool} {clip(action.subject, 100)}"
            entries.pop(subject, None)
            entries[subject] = IndexEntry(subject, {"failed" if result.failed else Verb.RUN.value: result.ref})
    stale = {entry.subject for entry in [e for e in entries.values() if _is_command(e)][:-_MOST_COMMANDS]}
    newest: list[IndexEntry] = []
    for entry in reversed(entries.values()):
        if entry.subject not in stale and (nbytes := nbytes - byte_size(_line(entry))) >= 0:
            newest.append(entry)
    return tuple(reversed(newest))


def text(index: tuple[IndexEntry, ...]) -> str:
    files = sorted(_line(entry) for entry in index if not _is_command(entry))
    commands = [_line(entry) for entry in index if _is_command(entry)]
    lists = (("Files in the folded history:", files), ("Last commands there:", commands))
    return "\n".join("\n".join([title, *lines]) for title, lines in lists if lines)


def _is_command(entry: IndexEntry) -> bool:
    return not _COMMAND_VERBS.isdisjoint(entry.refs)


def _line(entry: IndexEntry) -> str:
    traces = ", ".join(f"{verb} {label(ref)}" for verb, ref in entry.refs.items())
    return f"- {entry.subject} ({traces}){': ' if entry.outline else ''}{entry.outline}"
