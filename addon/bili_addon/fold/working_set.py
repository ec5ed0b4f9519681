"""Which old file contents stay in view, and how much of each is still current.

In recorded sessions, the chance that an edit quotes a piece falls with each call since its file was last touched. So a
piece's **rent** is its size times those calls, and it stays while that is within the allowance for its kind:

- Code that the model wrote is quoted more often than code that it read.
- A file read whole is often edited a little later; a stretch of one, at once or never.
- Any part of a file that the model wrote whole may be edited, so its size counts for less.

Code is shown as it stands now or not at all. A later edit takes out the lines that it quotes, and anything else that
may have changed the file takes out the whole piece.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import groupby

from bili_addon.fold.actions import Action, Verb, file_name, same_file
from bili_addon.fold.commands import effects_of
from bili_addon.fold.history import Exchange, History, byte_size
from bili_addon.fold.limits import Limits
from bili_addon.fold.text import clip
from bili_addon.fold.units import Allowance, Bytes, Tokens
from bili_addon.fold.unwrap import readable
from bili_addon.fold.view import Code, View

_CODE_ALLOWANCE, _READ_ALLOWANCE, _STRETCH_ALLOWANCE = Tokens(42_000), Tokens(34_000), Tokens(6000)
_LEAST_IDLE = 8  # calls
_SMALL_FILE, _LARGE_FILE_POWER = Bytes(4500), 0.4  # a larger written file's size counts by this power
_AROUND_A_READ = Bytes(400)  # its turn stays with it
_SHARE = 0.45  # of the room
_SHORTEST_CODE, _LEAST_BETWEEN_GAPS = Bytes(50), Bytes(120)
_DISTINCT_LINE, _SHORT_LINE = 20, 4  # characters; a shorter line than the first may stand in many places
_LONGEST_RESULT = 80  # characters quoted
_REFS_A_CALL = 3
_LONGEST_LOOK_BACK = 400  # turns
GAP = "[…]"  # stands for lines that a later edit quoted


@dataclass(slots=True)
class FileSnapshot:
    """File contents in view: a read, or code that the model wrote."""

    verb: str
    path: str
    text: str
    ref: int
    turn: int = 0  # 0 for code whose turn has left
    lines: str = ""
    result: str = ""  # what the call that wrote it was answered
    replaced: bool = False
    edited_in: int = 0  # the ref of the newest later edit of a file that was read
    idle: float = 0  # calls since the file was last touched

    @property
    def written(self) -> bool:
        return self.verb != Verb.READ

    @property
    def nbytes(self) -> Bytes:
        return byte_size(self.text)

    def as_code(self) -> Code:
        return Code(self.path, str(self.verb), self.ref, self.result, self.text)


@dataclass(frozen=True)
class WorkingSet:
    staying: list[FileSnapshot]
    replaced: set[int]  # refs of contents that a later read or write has made stale


def survey(history: History, view: View, before: int, limits: Limits) -> WorkingSet:
    """What deserves to stay, of the view's code and of the turns older than `before`."""
    snapshots = _snapshots(history, view)
    old = [each for each in snapshots if each.turn < before and not each.replaced]
    wanted = sorted((each for each in old if _is_wanted(each, limits)), key=lambda each: _rent_share(each, limits))
    allowance = Allowance(limits.share(_SHARE))
    staying = [each for each in wanted if allowance.take(each.nbytes)]
    return WorkingSet(staying, {snapshot.ref for snapshot in snapshots if snapshot.replaced})


def outcome(exchange: Exchange) -> str:
    """What came of a change, in the first words of its result."""
    first_line = readable(exchange.result).strip().partition("\n")[0]
    return clip(first_line.replace(exchange.action.path or "\0", file_name(exchange.action.path)), _LONGEST_RESULT)


def _is_wanted(snapshot: FileSnapshot, limits: Limits) -> bool:
    is_trivial = snapshot.written and snapshot.nbytes < _SHORTEST_CODE
    return not is_trivial and _rent_share(snapshot, limits) <= 1


def _rent_share(snapshot: FileSnapshot, limits: Limits) -> float:
    """A piece's rent, as a share of its allowance."""
    size: float = snapshot.nbytes
    allowance = _CODE_ALLOWANCE
    if not snapshot.written:
        size += _AROUND_A_READ
        allowance = _STRETCH_ALLOWANCE if snapshot.lines else _READ_ALLOWANCE
    elif snapshot.verb == Verb.WRITE and size > _SMALL_FILE:
        size = _SMALL_FILE * (size / _SMALL_FILE) ** _LARGE_FILE_POWER
    return size * max(snapshot.idle, _LEAST_IDLE) / limits.to_bytes(allowance)


def _snapshots(history: History, view: View) -> list[FileSnapshot]:
    """All file contents in view that belong to the task in hand, each brought up to date."""
    turns = view.shown(len(history))[1:]
    by_name: dict[str, list[FileSnapshot]] = defaultdict(list)
    for code in view.code if len(turns) <= _LONGEST_LOOK_BACK else ():
        by_name[file_name(code.path)].append(
            FileSnapshot(code.verb, code.path, code.text, code.ref, result=code.result)
        )
    touched: dict[str, dict[str, int]] = defaultdict(dict)  # by name and then by path, the newest ref
    for entry in view.index:
        touched[file_name(entry.subject)][entry.subject] = max(entry.refs.values())
    for index in turns[-_LONGEST_LOOK_BACK:]:
        for exchange in history[index].exchanges:
            _update(by_name, exchange)
            if name := file_name(exchange.action.path):
                paths, path = touched[name], exchange.action.path
                paths[path] = max(exchange.result.ref, paths.get(path, 0))
                by_name[name] += _held_by(exchange, index, view)
    now, found = history.ref_at(len(history)), []
    for name, snapshots in by_name.items():
        for snapshot in snapshots:
            touches = [ref for path, ref in touched[name].items() if same_file(path, snapshot.path)]
            last_touched = max([snapshot.ref, *touches])
            if last_touched >= view.task_ref:
                found.append(replace(snapshot, idle=(now - last_touched) / _REFS_A_CALL))
    return found


def _held_by(exchange: Exchange, index: int, view: View) -> list[FileSnapshot]:
    action, result = exchange.action, exchange.result
    if exchange.failed:
        return []
    if action.verb is Verb.READ:
        is_shown = not (exchange.is_placeholder or result.media or result.key in view.patch(index).edits)
        return (
            [FileSnapshot(action.verb, action.path, result.text, result.ref, index, action.lines)] if is_shown else []
        )
    # What a shell command wrote is seldom quoted: such agents edit by writing again.
    if not action.written or action.by_shell or index < view.cut:
        return []
    return [FileSnapshot(action.verb, action.path, action.written, exchange.call.ref, index, result=outcome(exchange))]


def _update(by_name: dict[str, list[FileSnapshot]], later: Exchange) -> None:
    """Bring the snapshots up to date with one later call."""
    action = later.action
    by_command = (
        action.verb is Verb.RUN or action.by_shell or (action.verb is Verb.READ and action.subject != action.path)
    )
    # A command that failed may have done a part of its work.
    if by_command and not (effects := effects_of(later.call.tool, action.subject)).only_looks:
        for snapshot in (each for snapshots in by_name.values() for each in snapshots):
            if not snapshot.replaced and snapshot.ref < later.call.ref and effects.may_change(snapshot.path):
                snapshot.replaced = True
    if later.failed:
        return
    # A patch of several files names them all in its subject.
    paths = action.subject.split(", ") if action.verb is Verb.EDIT and not by_command else []
    for path in filter(None, {action.path, *paths, *action.removed}):
        earlier = [
            each for each in by_name[file_name(path)] if each.ref < later.call.ref and same_file(each.path, path)
        ]
        is_a_surprise = len(paths) <= 1 and _quotes_unknown_lines(action, earlier)
        for snapshot in (each for each in earlier if not each.replaced):
            is_void = path in action.removed or (is_a_surprise and snapshot.verb == Verb.WRITE)
            _apply(snapshot, later, is_void)


def _quotes_unknown_lines(edit: Action, earlier: list[FileSnapshot]) -> bool:
    """Whether an edit quotes what the model never wrote. Then something else has changed the file, as formatters do."""
    if not edit.quoted or not any(each.verb == Verb.WRITE and not each.replaced for each in earlier):
        return False
    known = "\n".join(each.text for each in earlier if each.written)
    lines = (line.strip() for line in edit.quoted.split("\n"))
    return any(line not in known for line in lines if len(line) >= _SHORT_LINE)


def _apply(snapshot: FileSnapshot, later: Exchange, is_void: bool) -> None:
    action = later.action
    if is_void or action.verb is Verb.WRITE:
        snapshot.replaced = True
    elif action.verb is Verb.READ:
        # A client may answer a repeated read with a line saying that nothing has changed.
        snapshot.replaced = action.lines in ("", snapshot.lines) and 2 * later.result.nbytes >= snapshot.nbytes
    elif not snapshot.written:
        snapshot.edited_in = later.call.ref
    elif action.quoted:
        snapshot.text = _without_quoted(snapshot.text, action.quoted, action.written)
        snapshot.replaced = _is_in_scraps(snapshot.text)


def _is_in_scraps(code: str) -> bool:
    """Whether so little is left between the gaps that the code would mislead more than it tells."""
    return byte_size(code.replace(GAP, "")) < code.count(GAP) * _LEAST_BETWEEN_GAPS


def _without_quoted(code: str, quoted: str, written: str) -> str:
    """The lines of `code` that an edit has left alone, whether or not that edit was made."""
    lines = code.split("\n")
    if (start := code.find(quoted)) >= 0 and code.find(quoted, start + 1) < 0:
        first = code.count("\n", 0, start)
        touched = set(range(first, first + quoted.rstrip("\n").count("\n") + 1))
    else:
        unchanged = {line.strip() for line in written.split("\n")}
        wanted = {line.strip() for line in quoted.split("\n")} - {""}
        needles = [line for line in wanted if (len(line) >= _DISTINCT_LINE or line not in unchanged) and line in code]
        needles = [line for line in needles if any(map(str.isalnum, line)) or len(wanted) == 1]
        if len(needles) == 1 and needles[0] in unchanged:  # one line of context, which another place shares
            return code
        touched = {number for number, line in enumerate(lines) if any(needle in line for needle in needles)}
    if not touched:
        return code
    stretches = []
    for is_gap, numbers in groupby(range(len(lines)), key=lambda number: number in touched or lines[number] == GAP):
        text = "\n".join(lines[number] for number in numbers)
        stretches.append(GAP if is_gap or len(text.strip()) < _DISTINCT_LINE else text)
    return "\n".join(stretch for stretch, _ in groupby(stretches))
