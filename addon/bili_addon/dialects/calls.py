"""What a tool call does, read from the shape of its arguments, since every client names its tools differently."""

import re
from collections.abc import Iterator
from typing import Any

from bili_addon.fold.actions import Action, Verb, leaves

_PATH_KEYS = ("file_path", "filePath", "path", "absolute_path", "notebook_path", "target_file", "filename")
_SUBJECT_KEYS = ("command", "cmd", "url", "pattern", "query", "skill", "name", "description", "prompt", "input")
_OLD_KEYS = {"old_string", "oldString", "oldText", "old_text", "old_str", "old"}
_NEW_KEYS = {"new_string", "newString", "newText", "new_text", "new_str", "new", "new_source"}
_WHOLE_KEYS = ("content", "contents", "file_text")
_START_KEYS = ("offset", "start_line", "line_offset", "startLine")
_COUNT_KEYS = ("limit", "n_lines")

_READ_TOOL = re.compile(r"read|view|open|cat", re.IGNORECASE)
_PLAN_TOOL = re.compile(r"todo|update_plan|exit_?plan", re.IGNORECASE)
_SKILL_TOOL = re.compile(r"(activate_|load_)?skill", re.IGNORECASE)
_QUESTION_TOOL = re.compile(r"question|ask_?(user|followup)(_?question)?|request_user_input", re.IGNORECASE)
_PATCH_TITLE = re.compile(r"\*\*\* (Update File|Add File|Delete File|Move to): ([^\n\\]+)")
_ESCAPE = re.compile(r"\\(.)")
_PRINTS_FILE = re.compile(
    r"(?:^|&& |; |\")(?:cat|nl|head|tail|sed -n \S+)(?: +-\w+| +\d+)* +['\"]?([\w~/.][\w/.-]*\.\w+)"
)
_WRITES_FILE = re.compile(r"\bcat\b[^\n>|]{0,40}> *['\"]?([\w~/.][\w/.-]*\.\w+)")
_LONGEST_COMMAND_HEAD = 400


def action_of(tool: str, arguments: dict[str, Any]) -> Action:
    path, subject = _first(arguments, _PATH_KEYS), _first(arguments, _SUBJECT_KEYS)
    if _PLAN_TOOL.search(tool):
        return Action(Verb.PLAN, "")
    if _SKILL_TOOL.fullmatch(tool):
        return Action(Verb.SKILL, subject)
    if _QUESTION_TOOL.fullmatch(tool):
        return Action(Verb.ASK, subject)
    strings = list(_strings(arguments))
    if patch := next((text for _, text in strings if _PATCH_TITLE.search(text)), None):
        return _patch(patch)
    if path and any(key in _NEW_KEYS for key, _ in strings):
        old, new = ("\n".join(text for key, text in strings if key in keys) for keys in (_OLD_KEYS, _NEW_KEYS))
        return Action(Verb.EDIT, path, path, quoted=old, written=new)
    if path and (content := _first(arguments, _WHOLE_KEYS)):
        appends = arguments.get("mode") == "append" or arguments.get("append") is True
        return Action(Verb.EDIT if appends else Verb.WRITE, path, path, written=content)
    if path and _READ_TOOL.search(tool):
        return Action(Verb.READ, path, path, _line_range(arguments))
    return _command(subject) if subject and not path else Action(Verb.RUN, f"{subject} {path}".strip())


def _command(command: str) -> Action:
    head = command[:_LONGEST_COMMAND_HEAD].partition("\n")[0]
    if written := _WRITES_FILE.search(head):
        return Action(Verb.EDIT if ">>" in head else Verb.WRITE, command, written[1], written=command)
    if printed := _PRINTS_FILE.search(head):
        whole = command.strip() == f"cat {printed[1]}"
        return Action(Verb.READ, command, printed[1], "" if whole else head)
    return Action(Verb.RUN, command)


def _patch(text: str) -> Action:
    lines = [line for patch in _patches_in(text) for line in patch.split("\n")]
    paths: list[str] = []
    removed: list[str] = []
    new: list[str] = []
    for line in lines:
        if title := _PATCH_TITLE.match(line):
            removed += [paths.pop()] if title[1] == "Move to" and paths else []
            (removed if title[1] == "Delete File" else paths).append(title[2])
            new += [line] if new else []  # or all would pass for the first file's
        elif line.startswith((" ", "+")):
            new.append(line[1:])
    old = "\n".join(line[1:] for line in lines if line.startswith((" ", "-")))
    first = paths[0] if paths else ""
    return Action(Verb.EDIT, ", ".join(paths or removed), first, "", old, "\n".join(new), tuple(removed))


def _patches_in(text: str) -> list[str]:
    """A patch may stand inside a script, even in a quoted string."""
    patches = [piece.partition("*** End Patch")[0] for piece in text.split("*** Begin Patch")[1:]] or [text]
    return [patch if "\n" in patch else _ESCAPE.sub(_unescaped, patch) for patch in patches]


def _unescaped(escape: re.Match[str]) -> str:
    return {"n": "\n", "t": "\t"}.get(escape[1], escape[1])


def _line_range(arguments: dict[str, Any]) -> str:
    if isinstance(pair := arguments.get("view_range"), list):
        return "-".join(map(str, pair))
    start, count, end = (
        next((arguments[key] for key in keys if isinstance(arguments.get(key), int)), 0)
        for keys in (_START_KEYS, _COUNT_KEYS, ("end_line", "endLine"))
    )
    if not (start or count or end):
        return ""
    start = start or 1
    return f"{start}-{end or (start + count - 1 if count else 'end')}"


def _first(arguments: dict[str, Any], keys: tuple[str, ...]) -> str:
    for key in keys:
        if words := [text for _, text in _strings(arguments.get(key)) if text]:
            return " ".join(words)
    return ""


def _strings(value: Any) -> Iterator[tuple[str, str]]:
    return ((key, leaf) for key, leaf in leaves(value) if isinstance(leaf, str))
