"""Which old file contents stay in view, by the chance that an edit will quote them.

In recorded conversations, code that the model wrote itself is quoted far more often for its size than code that it
read, and for much longer. A file read whole is often edited a little later; a stretch of one, at once or never.
"""

from dataclasses import dataclass

from bili_addon.fold.actions import Action, Verb, same_file
from bili_addon.fold.history import Exchange, History
from bili_addon.fold.terms import Terms
from bili_addon.fold.view import Holds, Section, View

# Calls for which written code stays after its file was last touched.
_EDIT_LIFE, _WRITE_LIFE = 80, 20
_SHORTEST_CODE = 40  # characters
_CODE_SHARE, _READ_SHARE = 0.45, 0.15  # of the room
# A read stays while its tokens, times the calls since its file was last touched, are below this.
_READ_ALLOWANCE = 8000
_PARTIAL_READ_DISCOUNT = 0.1
_LEAST_IDLE = 8
_REFS_A_CALL = 3
_LONGEST_LOOK_BACK = 200


@dataclass
class Holding:
    """File contents in view: a read, or code that the model wrote."""

    action: Action
    path: str
    text: str
    ref: int
    turn: int = 0  # 0 for code that is already in the head
    replaced: bool = False
    idle: float = 0

    @property
    def written(self) -> bool:
        return bool(self.action.written)


@dataclass(frozen=True)
class WorkingSet:
    staying: list[Holding]
    replaced: set[int]  # refs that a later read or write has made stale


def survey(history: History, view: View, before: int, terms: Terms) -> WorkingSet:
    """What deserves to stay, of the head's code and of the turns older than `before`."""
    holdings = _holdings(history, view)
    old = [holding for holding in holdings if holding.turn < before and holding.path and not holding.replaced]
    code = [holding for holding in old if holding.written and holding.idle <= _life(holding)]
    code.sort(key=lambda holding: (holding.idle, -holding.ref))
    reads = sorted((holding for holding in old if not holding.written), key=_rent)
    reads = [holding for holding in reads if _rent(holding) <= terms.weight(_READ_ALLOWANCE)]
    staying = _within(code, terms.weight(terms.room * _CODE_SHARE)) + _within(
        reads, terms.weight(terms.room * _READ_SHARE)
    )
    return WorkingSet(staying, {holding.ref for holding in holdings if holding.replaced})


def _life(holding: Holding) -> int:
    return _EDIT_LIFE if holding.action.verb is Verb.EDIT else _WRITE_LIFE


def _rent(holding: Holding) -> float:
    return len(holding.text) * max(holding.idle, _LEAST_IDLE) / (_PARTIAL_READ_DISCOUNT if holding.action.lines else 1)


def _within(holdings: list[Holding], weight: int) -> list[Holding]:
    chosen = []
    for holding in holdings:
        if len(holding.text) <= weight:
            weight -= len(holding.text)
            chosen.append(holding)
    return chosen


def _holdings(history: History, view: View) -> list[Holding]:
    holdings = [_from_head(section) for section in view.head if section.holds is Holds.CODE]
    touched = {_name(entry.subject): max(entry.refs.values()) for entry in view.index}
    for index in view.shown(len(history))[1:][-_LONGEST_LOOK_BACK:]:
        for exchange in history[index].exchanges:
            action, result = exchange.action, exchange.result
            if action.path:
                touched[_name(action.path)] = max(result.ref, touched.get(_name(action.path), 0))
            if result.failed:
                continue
            if action.path:
                _update(holdings, exchange)
            # What a shell command wrote is seldom quoted: such agents edit by writing again.
            if len(action.written) >= _SHORTEST_CODE and action.written != action.subject and index >= view.cut:
                holdings.append(Holding(action, action.path, action.written, exchange.call.ref, index))
            elif action.verb in (Verb.READ, Verb.RUN) and result.key not in view.treatment(index).edits:
                holdings.append(Holding(action, action.path, result.text, result.ref, index))
    now = history.ref_at(len(history))
    for holding in holdings:
        holding.idle = (now - max(holding.ref, touched.get(_name(holding.path), 0))) / _REFS_A_CALL
    return holdings


def _from_head(section: Section) -> Holding:
    code = section.text.partition("\n")[2]
    action = Action(Verb(section.verb), section.path, section.path, written=code)
    return Holding(action, section.path, code, section.first_ref, replaced=section.stale)


def _update(holdings: list[Holding], later: Exchange) -> None:
    action = later.action
    quote = max(map(str.strip, action.quoted.split("\n")), key=len)
    for holding in holdings:
        if holding.ref > later.call.ref:
            continue
        if not holding.path and len(quote) >= 20 and quote in holding.text:
            holding.path = action.path  # a command's output turns out to be a view of this file
        if holding.replaced or not same_file(holding.path, action.path):
            continue
        if action.verb is Verb.READ:
            # A client may answer a repeated read with a line saying that nothing has changed.
            covers = action.lines in ("", holding.action.lines) and 2 * len(later.result.text) >= len(holding.text)
            holding.replaced = covers and not holding.written
        else:
            holding.replaced = action.verb is Verb.WRITE or holding.text.strip() in action.quoted


def _name(path: str) -> str:
    return path.rpartition("/")[2]
