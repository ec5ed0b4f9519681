"""The index: the files and commands that have left the view, newest last, with the refs of their newest traces."""

from collections.abc import Iterable

from bili_addon.fold.actions import Verb, same_file
from bili_addon.fold.history import Turn, label, weigh
from bili_addon.fold.injections import is_placeholder
from bili_addon.fold.stubs import clip, outline
from bili_addon.fold.view import Entry

_MOST_COMMANDS = 6
_COMMAND_VERBS = {Verb.RUN, "failed"}


def extended(index: tuple[Entry, ...], turns: Iterable[Turn], weight: int) -> tuple[Entry, ...]:
    entries = {entry.subject: entry for entry in index}
    for exchange in (exchange for turn in turns for exchange in turn.exchanges):
        action, result = exchange.action, exchange.result
        for path in () if exchange.failed else action.removed:
            entries = {subject: entry for subject, entry in entries.items() if not same_file(subject, path)}
        if action.path and not exchange.failed and not is_placeholder(result.text):
            earlier = entries.pop(action.path, Entry(action.path, {}))
            ref = result.ref if action.verb is Verb.READ else exchange.call.ref
            whole = action.verb is Verb.WRITE or (action.verb is Verb.READ and not (action.lines and earlier.outline))
            names = outline(action.written or result.text, 120) if whole else earlier.outline
            entries[action.path] = Entry(action.path, {**earlier.refs, action.verb.value: ref}, names)
        elif action.verb is Verb.RUN and action.subject:
            subject = f"{result.tool} {clip(action.subject, 100)}"
            entries.pop(subject, None)
            entries[subject] = Entry(subject, {"failed" if result.failed else Verb.RUN.value: result.ref})
    stale = {entry.subject for entry in [e for e in entries.values() if _is_command(e)][:-_MOST_COMMANDS]}
    newest: list[Entry] = []
    for entry in reversed(entries.values()):
        if entry.subject not in stale and (weight := weight - weigh(_line(entry))) >= 0:
            newest.append(entry)
    return tuple(reversed(newest))


def text(index: tuple[Entry, ...]) -> str:
    files = sorted(_line(entry) for entry in index if not _is_command(entry))
    commands = [_line(entry) for entry in index if _is_command(entry)]
    lists = (("Files in the folded history:", files), ("Last commands there:", commands))
    return "\n".join("\n".join([title, *lines]) for title, lines in lists if lines)


def _is_command(entry: Entry) -> bool:
    return not _COMMAND_VERBS.isdisjoint(entry.refs)


def _line(entry: Entry) -> str:
    traces = ", ".join(f"{verb} {label(ref)}" for verb, ref in entry.refs.items())
    return f"- {entry.subject} ({traces}){': ' if entry.outline else ''}{entry.outline}"
