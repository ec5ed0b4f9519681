"""The index: the task's files and commands that have left the view, with the refs of their newest traces."""

import re
from collections.abc import Iterable
from dataclasses import replace

from bili_addon.fold.actions import Verb, same_file
from bili_addon.fold.commands import effects_of
from bili_addon.fold.history import Exchange, Turn, byte_size, label
from bili_addon.fold.stubs import defines_names, outline
from bili_addon.fold.text import clip
from bili_addon.fold.units import Allowance, Bytes
from bili_addon.fold.unwrap import readable
from bili_addon.fold.view import IndexEntry
from bili_addon.fold.working_set import outcome

_MOST_COMMANDS = 5
_LONGEST_OUTLINE, _LONGEST_COMMAND = 80, 100  # characters
_FAILED = "failed"
_COMMAND_VERBS = {Verb.RUN, _FAILED}
_SCRATCH = re.compile(r"(?:^|/)(?:te?mp|scratch\w*|node_modules)/[^/]*$|\.(?:tmp|bak|orig|log|output)$", re.IGNORECASE)

type _Entries = dict[str, IndexEntry]  # by subject, the newest last


def extended(
    index: tuple[IndexEntry, ...], turns: Iterable[Turn], nbytes: Bytes, task_ref: int = 0
) -> tuple[IndexEntry, ...]:
    """The index with these turns added, within `nbytes`. What was last touched before `task_ref` is left out."""
    entries = {entry.subject: entry for entry in index}
    for exchange in (exchange for turn in turns for exchange in turn.exchanges):
        entries = _without_removed(entries, exchange)
        if entry := _file_entry(entries, exchange) or _command_entry(exchange):
            entries.pop(entry.subject, None)
            entries[entry.subject] = entry if defines_names(entry.subject) else replace(entry, outline="")
    newest = [entry for entry in reversed(entries.values()) if max(entry.refs.values()) >= task_ref]
    commands = [entry for entry in newest if _is_command(entry)][:_MOST_COMMANDS]
    files = sorted((entry for entry in newest if not _is_command(entry)), key=_was_only_read)
    allowance = Allowance(nbytes)
    ranked = [*commands[:2], *files, *commands[2:]]
    chosen = {entry.subject for entry in ranked if allowance.take(byte_size(_line(entry)))}
    return tuple(entry for entry in entries.values() if entry.subject in chosen)


def text(index: tuple[IndexEntry, ...]) -> str:
    """The index as the model reads it."""
    files = sorted(_line(entry) for entry in index if not _is_command(entry))
    commands = [_line(entry) for entry in index if _is_command(entry)]
    lists = (("Files in the folded history:", files), ("Last commands there:", commands))
    return "\n".join("\n".join([title, *lines]) for title, lines in lists if lines)


def _without_removed(entries: _Entries, exchange: Exchange) -> _Entries:
    """The entries without the files that a call removed, nor the outlines of those that a command may have changed."""
    action = exchange.action
    if exchange.failed:
        return entries
    if action.removed:
        return {path: entry for path, entry in entries.items() if not any(same_file(path, p) for p in action.removed)}
    if action.verb is not Verb.RUN or (effects := effects_of(exchange.call.tool, action.subject)).only_looks:
        return entries
    return {
        path: replace(entry, outline="") if entry.outline and effects.may_change(path) else entry
        for path, entry in entries.items()
        if _is_command(entry) or not effects.removes(path)
    }


def _file_entry(entries: _Entries, exchange: Exchange) -> IndexEntry | None:
    action, result = exchange.action, exchange.result
    if not action.path or exchange.failed or exchange.is_placeholder or _SCRATCH.search(action.path):
        return None
    earlier = entries.get(action.path, IndexEntry(action.path, {}))
    refs = {verb: ref for verb, ref in earlier.refs.items() if verb in Verb}
    if action.verb is Verb.READ:
        keeps_outline = action.lines and earlier.outline
        names = earlier.outline if keeps_outline else outline(readable(result), _LONGEST_OUTLINE)
        return IndexEntry(action.path, {**refs, Verb.READ.value: result.ref}, names)
    if not (exchange.confirmed or action.by_shell):  # we cannot tell whether it was made, so the result speaks
        trace = f'a change was answered "{outcome(exchange)}" in'
        return IndexEntry(action.path, {**refs, trace: result.ref}, earlier.outline)
    names = earlier.outline
    if action.verb is Verb.WRITE:
        names = outline(action.written, _LONGEST_OUTLINE)
    elif outline(action.quoted) not in outline(action.written):  # it may have removed or renamed one of them
        names = ""
    return IndexEntry(action.path, {**refs, action.verb.value: exchange.call.ref}, names)


def _command_entry(exchange: Exchange) -> IndexEntry | None:
    action, result = exchange.action, exchange.result
    if action.verb is not Verb.RUN or not action.subject or effects_of(result.tool, action.subject).only_looks:
        return None
    subject = f"{result.tool} {clip(action.subject, _LONGEST_COMMAND)}"
    return IndexEntry(subject, {_FAILED if result.failed else Verb.RUN.value: result.ref})


def _is_command(entry: IndexEntry) -> bool:
    return not _COMMAND_VERBS.isdisjoint(entry.refs)


def _was_only_read(entry: IndexEntry) -> bool:
    return entry.refs.keys() == {Verb.READ}


def _line(entry: IndexEntry) -> str:
    traces = ", ".join(f"{verb} {label(ref)}" for verb, ref in entry.refs.items())
    return f"- {entry.subject} ({traces}){': ' if entry.outline else ''}{entry.outline}"
