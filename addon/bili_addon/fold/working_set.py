"""Which old file contents stay in view, by the chance that an edit will quote them.

In recorded conversations, code that the model wrote itself is quoted far more often for its size than code that it
read, and for much longer. A file read whole is often edited a little later; a stretch of one, at once or never.
"""

from collections import defaultdict
from dataclasses import dataclass

from bili_addon.fold.actions import Verb, file_name, same_file
from bili_addon.fold.history import Exchange, History
from bili_addon.fold.limits import Limits
from bili_addon.fold.view import Holds, View

# Calls for which written code stays after its file was last touched.
_EDIT_LIFE, _WRITE_LIFE = 55, 15
# A read stays while its tokens, times the calls since its file was last touched, are below this.
_READ_ALLOWANCE = 6000
_PARTIAL_READ_FACTOR, _LEAST_IDLE = 10, 8
# Shares of the room. Code gets what summaries and the user's words leave of the head's.
_HEAD_SHARE, _LEAST_CODE_SHARE, _READ_SHARE = 0.65, 0.15, 0.1
_SHORTEST_CODE = 40  # characters
_MOSTLY = 0.6  # an edit that quotes this much of earlier code has replaced it
_REFS_A_CALL = 3
_LONGEST_LOOK_BACK = 200


@dataclass(slots=True)
class FileSnapshot:
    """File contents in view: a read, or code that the model wrote."""

    verb: str
    path: str
    text: str
    ref: int
    turn: int = 0  # 0 for code that is already in the head
    lines: str = ""
    replaced: bool = False
    idle: float = 0

    @property
    def written(self) -> bool:
        return self.verb != Verb.READ


@dataclass(frozen=True)
class WorkingSet:
    staying: list[FileSnapshot]
    replaced: set[int]  # refs that a later read or write has made stale


def survey(history: History, view: View, before: int, limits: Limits) -> WorkingSet:
    """What deserves to stay, of the head's code and of the turns older than `before`."""
    snapshots = _snapshots(history, view)
    old = [snapshot for snapshot in snapshots if snapshot.turn < before and not snapshot.replaced]
    code = [h for h in old if h.written and h.idle <= (_EDIT_LIFE if h.verb == Verb.EDIT else _WRITE_LIFE)]
    code.sort(key=lambda snapshot: (snapshot.idle, -snapshot.ref))
    allowance, room = limits.to_bytes(_READ_ALLOWANCE), limits.to_bytes(limits.room)
    reads = sorted((snapshot for snapshot in old if not snapshot.written and _rent(snapshot) <= allowance), key=_rent)
    others = sum(len(section.text) for section in view.head if section.holds is not Holds.CODE)
    staying = _within(code, max(room * _HEAD_SHARE - others, room * _LEAST_CODE_SHARE))
    return WorkingSet(staying + _within(reads, room * _READ_SHARE), {h.ref for h in snapshots if h.replaced})


def _rent(read: FileSnapshot) -> float:
    return len(read.text) * max(read.idle, _LEAST_IDLE) * (_PARTIAL_READ_FACTOR if read.lines else 1)


def _within(snapshots: list[FileSnapshot], nbytes: float) -> list[FileSnapshot]:
    chosen = []
    for snapshot in snapshots:
        if len(snapshot.text) <= nbytes:
            nbytes -= len(snapshot.text)
            chosen.append(snapshot)
    return chosen


def _snapshots(history: History, view: View) -> list[FileSnapshot]:
    by_name: dict[str, list[FileSnapshot]] = defaultdict(list)
    for section in view.head:
        if section.holds is Holds.CODE:
            code = section.text.partition("\n")[2]
            snapshot = FileSnapshot(section.verb, section.path, code, section.first_ref, replaced=section.stale)
            by_name[file_name(section.path)].append(snapshot)
    touched = {file_name(entry.subject): max(entry.refs.values()) for entry in view.index}
    for index in view.shown(len(history))[1:][-_LONGEST_LOOK_BACK:]:
        for exchange in history[index].exchanges:
            action = exchange.action
            if name := file_name(action.path):
                touched[name] = max(exchange.result.ref, touched.get(name, 0))
            if not exchange.failed:
                for changed in filter(None, (name, *map(file_name, action.removed))):
                    _mark_replaced(by_name[changed], exchange)
                by_name[name] += _held_by(exchange, index, view) if name else []
    now = history.ref_at(len(history))
    for name, snapshots in by_name.items():
        for snapshot in snapshots:
            snapshot.idle = (now - max(snapshot.ref, touched.get(name, 0))) / _REFS_A_CALL
    return [snapshot for snapshots in by_name.values() for snapshot in snapshots]


def _held_by(exchange: Exchange, index: int, view: View) -> list[FileSnapshot]:
    action, result = exchange.action, exchange.result
    if (
        action.verb is Verb.READ
        and not exchange.is_placeholder
        and result.key not in view.patch(index).edits
        and not result.media
    ):
        return [FileSnapshot(action.verb, action.path, result.text, result.ref, index, action.lines)]
    # What a shell command wrote is seldom quoted: such agents edit by writing again.
    if len(action.written) >= _SHORTEST_CODE and not action.by_shell and index >= view.cut:
        return [FileSnapshot(action.verb, action.path, action.written, exchange.call.ref, index)]
    return []


def _mark_replaced(snapshots: list[FileSnapshot], later: Exchange) -> None:
    action = later.action
    for snapshot in snapshots:
        if snapshot.replaced or snapshot.ref > later.call.ref:
            continue
        if action.verb is Verb.READ:
            # A client may answer a repeated read with a line saying that nothing has changed.
            replaces = action.lines in ("", snapshot.lines) and 2 * len(later.result.text) >= len(snapshot.text)
        else:
            replaces = action.verb is Verb.WRITE or (snapshot.written and _mostly_in(snapshot.text, action.quoted))
        gone = any(same_file(snapshot.path, path) for path in action.removed)
        snapshot.replaced = gone or (replaces and same_file(snapshot.path, action.path))


def _mostly_in(code: str, quoted: str) -> bool:
    if len(quoted) < len(code) * _MOSTLY:
        return False
    lines = set(quoted.split("\n"))
    return sum(len(line) for line in code.split("\n") if line in lines) >= len(code) * _MOSTLY
