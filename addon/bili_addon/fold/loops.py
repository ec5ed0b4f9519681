"""The loop watch: notices when the model goes round in circles, and tells it so.

A step is one turn's calls with their results. Two steps are the same if they differ only in figures that change on
every run, such as timings. The model is in a loop when either of these has happened three times since the user spoke:

- it took the same step, with the same other steps in between, if any;
- it made the same change to a file, and in between changed the file back.

The first notice asks for another way. After three more rounds, the model is told to stop and report.
"""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from bili_addon.fold.actions import Action, Verb, leaves
from bili_addon.fold.history import Exchange, History, Kind, Speaker, Turn
from bili_addon.fold.prompts import FROM_US
from bili_addon.fold.stubs import clip

_ROUNDS = 3  # before each notice
_LONGEST_ROUND = 10  # steps
_LOOK_BACK = 60  # steps
_LONGEST_SCANNED = 200_000  # characters; a longer result must be the same to the letter
_TRIED = 5  # steps before the loop that the notice lists

_REMARKS = ("description", "explanation", "justification", "timeout", "timeout_ms", "yield_time_ms")  # arguments
_VOLATILE = re.compile(
    r"""\b\d[\d.,]{0,12}+\ ?(?:[nµum]?s|secs?|seconds?|m|min|minutes?|milliseconds?|秒|毫秒)(?![a-z])
      | \b\d\d?:\d\d(?::\d\d)?(?:[.,]\d+)?
      | (?<=\dT)\d\d:[\d:.]+
      | \b0x[0-9a-f]{6,}
      | \b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}
      | (?:duration|elapsed|time|took|seed|pid|pgid|goroutine|chunk\ id|request.?id)\w{0,12}\W{1,4}[\da-f][\w.]*
      | /(?:tmp|var/folders)/[^\s:'"]+""",
    re.VERBOSE | re.IGNORECASE,
)
_WAITING_TOOL = re.compile(r"sleep|wait|poll|watch|status|output|stdin|logs|read_bash|process", re.IGNORECASE)
_WAITING_COMMAND = re.compile(
    r"\b(?:sleep|wait|watch|poll|logs|(?<!git )status)\b"
    r"|(?:^|&& |; )(?:tail|ps|pgrep|curl|gh (?:run|pr checks)|kubectl get|docker ps|squeue|nvidia-smi)\b"
)


@dataclass(frozen=True)
class Loop:
    call: str  # that the model keeps making
    notice: str  # empty if the model has just been told


class _Step:
    """A turn as the watch compares it. Results are looked at only once the calls have matched."""

    def __init__(self, turn: Turn) -> None:
        self._returned, self._dialect = turn.of(Kind.RESULT, Kind.SAID), turn.dialect
        self.exchanges = turn.exchanges
        self.by_user = any(each.speaker is not Speaker.UNSURE for each in turn.utterances)
        self.calls: tuple[Hashable, ...] = tuple(map(_call_of, turn.exchanges))
        self.text_call = ""
        if not turn.has_tools and (prose := turn.of(Kind.PROSE)) and turn.dialect.ends_in_a_call(prose[-1].text):
            self.text_call = prose[-1].text.rstrip().rpartition("\n\n")[2]
            self.calls = (self.text_call,)
        self.changes = [each for each in turn.exchanges if each.action.verb in (Verb.EDIT, Verb.WRITE)]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Step) or self.calls != other.calls:
            return False
        if self._media != other._media or len(self._texts) != len(other._texts):
            return False
        if self._texts == other._texts:
            return True
        # Counting lines tells most results apart, at a hundredth of the cost of looking for timings.
        as_long = all(one.count("\n") == two.count("\n") for one, two in zip(self._texts, other._texts, strict=True))
        return as_long and self._without_figures == other._without_figures

    @cached_property
    def _texts(self) -> list[str]:
        own_words = self._dialect.own_words
        return [part.text if part.kind is Kind.RESULT else own_words(part.text) for part in self._returned]

    @cached_property
    def _media(self) -> list[str]:
        return [media.data for part in self._returned for media in part.media]

    @cached_property
    def _without_figures(self) -> int:
        texts = map(self._dialect.own_words, self._texts)
        return hash(tuple(_VOLATILE.sub("", text) if len(text) <= _LONGEST_SCANNED else text for text in texts))

    @property
    def waits(self) -> bool:
        """Whether it waits for something outside, which is rightly done again and again."""
        return any(map(_waits, self.exchanges)) or bool(_WAITING_COMMAND.search(self.text_call))

    @property
    def described(self) -> str:
        return _described(self.exchanges[0]) if self.exchanges else clip(self.text_call.replace("`", ""), 100)


@dataclass(frozen=True)
class _Finding:
    rounds: int
    call: str
    evidence: str  # completes "You have ..."
    began: int  # how many steps ago


def find(history: History) -> Loop | None:
    """The loop that the newest turn is part of, if there is one."""
    recent = _steps(history, _LONGEST_ROUND + 1)
    if not recent or not (recent[0].changes or recent[0] in recent[1:]):
        return None
    steps = _steps(history, _LOOK_BACK)
    if not (finding := _finding(steps)):
        return None
    level = finding.rounds // _ROUNDS
    earlier = (_finding(steps[back:]) for back in range(1, min(finding.began, _LONGEST_ROUND) + 1))
    told = next((each.rounds // _ROUNDS for each in earlier if each), 0)
    is_new = finding.rounds % _ROUNDS == 0 and level > told and history[len(history) - 1].accepts_text
    if not is_new:
        return Loop(finding.call, "")
    if level > 1:
        stop = "Stop now: make no more calls, and tell the user what you tried and what blocks you."
        return Loop(finding.call, f"{FROM_US} You have {finding.evidence}, in spite of a notice. {stop}]")
    advice = "Unless you are waiting for something, try another way, or tell the user what blocks you."
    before = [exchange for step in reversed(steps[finding.began + 1 :][:_TRIED]) for exchange in step.exchanges]
    tried = [f"\n- {_described(exchange)} -> {clip(exchange.result.text, 80)}" for exchange in before]
    listed = "\nTried before that:" + "".join(tried) if tried else ""
    return Loop(finding.call, f"{FROM_US} You have {finding.evidence}. {advice}]{listed}")


def _steps(history: History, most: int) -> list[_Step]:
    """The steps since the user last spoke, newest first."""
    steps = []
    for index in range(len(history) - 1, 0, -1)[:most]:
        memo = history[index].memo
        step = memo.get(_Step) or memo.setdefault(_Step, _Step(history[index]))
        if step.by_user:
            break
        steps.append(step)
    return steps


def _finding(steps: list[_Step]) -> _Finding | None:
    if not steps or not steps[0].calls:
        return None
    return _repeated_step(steps) or _undone_change(steps)


def _repeated_step(steps: list[_Step]) -> _Finding | None:
    times = [back for back, step in enumerate(steps) if step == steps[0]]
    rounds = [steps[newer:older] for newer, older in pairwise(times)]
    repeats = 0
    for newer, older in pairwise(rounds):
        alike = all(step in older for step in newer) and all(step in newer for step in older)
        if not alike or len(older) > _LONGEST_ROUND or any(step.waits for step in newer):
            break
        repeats += 1
    if not repeats:
        return None
    count, call = repeats + 2, steps[0].described
    others = ", ".join(f"`{step.described}`" for step in reversed(rounds[0][1:]) if step.calls)
    how = f"{count} times, taking turns with {others}," if others else f"{count} times in a row"
    return _Finding(count, call, f"made the call `{call}` {how} and got the same result each time", times[count - 1])


def _undone_change(steps: list[_Step]) -> _Finding | None:
    for newest in steps[0].changes:
        count, began, undone = 0, 0, True
        for back, step in enumerate(steps):
            for change in reversed(step.changes):
                if change.action.path != newest.action.path or change.failed:
                    continue
                if change.action == newest.action and undone:
                    count, began, undone = count + 1, back, False
                undone = undone or _undoes(change.action, newest.action)
        if count >= _ROUNDS and not newest.failed:
            evidence = f"made the same change to {newest.action.path} {count} times, and changed it back in between"
            return _Finding(count, _described(newest), evidence, began)
    return None


def _undoes(later: Action, change: Action) -> bool:
    if later.verb is Verb.WRITE:
        return later != change
    return (later.quoted, later.written) == (change.written, change.quoted)


def _call_of(exchange: Exchange) -> Hashable:
    arguments = {key: value for key, value in exchange.call.arguments.items() if key not in _REMARKS}
    return exchange.call.tool, tuple(leaves(arguments or exchange.call.arguments))


def _waits(exchange: Exchange) -> bool:
    if exchange.result.failed:
        return False
    by_command = exchange.action.subject != exchange.action.path and _WAITING_COMMAND.search(exchange.action.subject)
    return bool(by_command or _WAITING_TOOL.search(exchange.call.tool))


def _described(exchange: Exchange) -> str:
    return f"{exchange.call.tool} {clip(exchange.action.locator, 100)}".strip()
