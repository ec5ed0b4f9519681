"""What a tool call does, read from the shape of its arguments, since every client names its tools differently."""

import re
from collections.abc import Iterator
from typing import Any

from bili_addon.dialects.client import any_of
from bili_addon.dialects.registry import CLIENTS
from bili_addon.fold.actions import Action, TaskChange, Verb, leaves

_PATH_KEYS = ("file_path", "filePath", "path", "absolute_path", "notebook_path", "target_file", "filename")
_SUBJECT_KEYS = ("command", "cmd", "url", "pattern", "query", "skill", "name", "description", "prompt", "input")
_OLD_KEYS = {"old_string", "oldString", "oldText", "old_text", "old_str", "old"}
_NEW_KEYS = {"new_string", "newString", "newText", "new_text", "new_str", "new", "new_source"}
_WHOLE_KEYS = ("content", "contents", "file_text")
_START_KEYS = ("offset", "start_line", "line_offset", "startLine")
_COUNT_KEYS = ("limit", "n_lines")
_END_KEYS = ("end_line", "endLine")
_TASK_KEYS = ("taskId", "task_id", "id")
# The built-in patch tool of the Responses protocol makes one call a file.
_FILE_OPERATIONS = {"create_file": "Add File", "update_file": "Update File", "delete_file": "Delete File"}
_CLOSED = ("completed", "deleted", "cancelled")

_READ_TOOL = re.compile(r"read|view|open|cat", re.IGNORECASE)
_TASK_NUMBER = any_of([pattern for client in CLIENTS.values() for pattern in client.markup.task_numbers])
_CALL_AT_THE_END = re.compile(r"(?:</[\w:.-]+>|/>|```|\})\Z")
_CALL_ANYWHERE = re.compile(r"<function[=_]|<tool_call>|<invoke |^Action(?: Input)?: |^```(?:ba)?sh\n", re.MULTILINE)
_PATCH_TITLE = re.compile(r"\*\*\* (Update File|Add File|Delete File|Move to): ([^\n\\]+)")
_ESCAPE = re.compile(r"\\(.)")
_PRINTS_FILE = re.compile(
    r"(?:^|&& |; |\")(?:cat|nl|head|tail|sed -n \S+)(?: +-\w+| +\d+)* +['\"]?([\w~/.][\w/.-]*\.\w+)"
)
_WRITES_FILE = re.compile(r"\bcat\b[^\n>|]{0,40}> *['\"]?([\w~/.][\w/.-]*\.\w+)")
_LONGEST_COMMAND_HEAD = 400


def _plain(tool: str) -> str:
    return tool.replace("_", "").lower()


_KNOWN_TOOLS = {_plain(tool): verb for client in CLIENTS.values() for tool, verb in client.tools.items()}


def action_of(tool: str, arguments: dict[str, Any]) -> Action:
    """What a call does. Plans, skills and questions are known by the tool's whole name, and the rest by shape."""
    path, subject = _first(arguments, _PATH_KEYS), _first(arguments, _SUBJECT_KEYS)
    names = (tool, *(f"{tool}.{argument}" for argument in arguments))
    if verb := next(filter(None, (_KNOWN_TOOLS.get(_plain(name)) for name in names)), None):
        subjects = {Verb.PLAN: "", Verb.TASK: _first(arguments, ("subject",))}
        return Action(verb, subjects.get(verb, subject))
    if path and (title := _FILE_OPERATIONS.get(_first(arguments, ("type",)))):
        return _patch(f"*** {title}: {path}\n{_first(arguments, ('diff',))}")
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
    if subject and not path:
        return _command(subject)
    return Action(Verb.RUN, f"{subject} {path}".strip())


def task_change(arguments: dict[str, Any], result: str) -> TaskChange:
    """What a call did to one entry of a task list. A new task gets its id in the result."""
    given = next((str(arguments[key]) for key in _TASK_KEYS if key in arguments), "")
    if not given:
        numbered = _TASK_NUMBER.match(result)
        task = numbered[numbered.lastindex or 0] if numbered else result
        return TaskChange(task, frozenset({"existence"}), is_new=True)
    fields = frozenset(arguments).difference(_TASK_KEYS)
    closed = arguments["status"] in _CLOSED if "status" in arguments else None
    return TaskChange(given.removeprefix("#"), fields, closed)


def ends_in_a_call(reply: str) -> bool:
    """Whether a reply may hold a tool call written in text: in XML, in JSON or in a code block."""
    return bool(_CALL_AT_THE_END.search(reply[-_LONGEST_COMMAND_HEAD:].rstrip()) or _CALL_ANYWHERE.search(reply))


def _command(command: str) -> Action:
    """A shell command, which may print or write a file."""
    head = command[:_LONGEST_COMMAND_HEAD].partition("\n")[0]
    if written := _WRITES_FILE.search(head):
        return Action(Verb.EDIT if ">>" in head else Verb.WRITE, command, written[1], written=command)
    if printed := _PRINTS_FILE.search(head):
        whole = command.strip() == f"cat {printed[1]}"
        return Action(Verb.READ, command, printed[1], "" if whole else head)
    return Action(Verb.RUN, command)


def _patch(text: str) -> Action:
    """An edit in the `*** Begin Patch` format, which may touch several files."""
    lines = [line for patch in _patches_in(text) for line in patch.split("\n")]
    paths: list[str] = []
    removed: list[str] = []
    new: list[str] = []
    for line in lines:
        if title := _PATCH_TITLE.match(line):
            operation, path = title.groups()
            if operation == "Move to" and paths:
                removed.append(paths.pop())
            (removed if operation == "Delete File" else paths).append(path)
            if new:  # without its title, this file's code would pass for the first file's
                new.append(line)
        elif line.startswith((" ", "+")):
            new.append(line[1:])
    old = "\n".join(line[1:] for line in lines if line.startswith((" ", "-")))
    first = paths[0] if paths else ""
    return Action(Verb.EDIT, ", ".join(paths or removed), first, "", old, "\n".join(new), tuple(removed))


def _patches_in(text: str) -> list[str]:
    """The patches in a text. One may stand inside a script, even in a quoted string."""
    patches = [piece.partition("*** End Patch")[0] for piece in text.split("*** Begin Patch")[1:]] or [text]
    return [patch if "\n" in patch else _ESCAPE.sub(_unescaped, patch) for patch in patches]


def _unescaped(escape: re.Match[str]) -> str:
    return {"n": "\n", "t": "\t"}.get(escape[1], escape[1])


def _line_range(arguments: dict[str, Any]) -> str:
    """The lines that a read asks for, such as `10-14` or `10-end`. Empty for the whole file."""
    if isinstance(pair := arguments.get("view_range"), list):
        return "-".join(map(str, pair))
    start, count, end = (_number(arguments, keys) for keys in (_START_KEYS, _COUNT_KEYS, _END_KEYS))
    if not (start or count or end):
        return ""
    start = start or 1
    if count and not end:
        end = start + count - 1
    return f"{start}-{end or 'end'}"


def _number(arguments: dict[str, Any], keys: tuple[str, ...]) -> int:
    return next((arguments[key] for key in keys if isinstance(arguments.get(key), int)), 0)


def _first(arguments: dict[str, Any], keys: tuple[str, ...]) -> str:
    """The text under the first of these keys that has any."""
    for key in keys:
        if words := [text for _, text in _strings(arguments.get(key)) if text]:
            return " ".join(words)
    return ""


def _strings(value: Any) -> Iterator[tuple[str, str]]:
    return ((key, leaf) for key, leaf in leaves(value) if isinstance(leaf, str))
