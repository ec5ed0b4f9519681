"""Dividing a logged session into the turns that the proxy would have seen."""

from dataclasses import dataclass, field

from bili_addon.dialects import ANY_CLIENT, title_of
from bili_addon.dialects.logs.records import Call, Compaction, Log, Message, Session, reading
from bili_addon.fold.history import Kind, Part, Turn, numbered_turn
from bili_addon.fold.nesting import MAX_DEPTH, depth_of
from bili_addon.fold.stubs import clip
from bili_addon.fold.units import Bytes
from bili_addon.wire import WIRES
from bili_addon.wire.base import Side

_TURNS_FOR_A_TITLE = 4
_LONGEST_TITLE = 120


@dataclass
class Step:
    """One turn: a reply and all that the client added before the next one. The first has no reply."""

    parts: list[Part] = field(default_factory=list)
    at: float = 0  # of its last message
    call: Call | None = None  # that produced the reply
    compaction: Compaction | None = None  # between the reply and the next
    answered: bool = False  # the user's side has added something

    @property
    def final_answer(self) -> str:
        """The reply's text, if it ended the model's turn and nothing has followed."""
        if self.answered or any(part.kind is Kind.CALL for part in self.parts):
            return ""
        return "\n\n".join(part.text for part in self.parts if part.kind is Kind.PROSE)


class Turns:
    """A history that is built by adding turns."""

    def __init__(self) -> None:
        self._turns: list[Turn] = []
        self._refs, self._sizes = [1], [0]

    def __len__(self) -> int:
        return len(self._turns)

    def __getitem__(self, index: int) -> Turn:
        return self._turns[index]

    def ref_at(self, index: int) -> int:
        return self._refs[index]

    def bytes_before(self, index: int) -> Bytes:
        return Bytes(self._sizes[index])

    def add(self, parts: list[Part]) -> Turn:
        turn, next_ref = numbered_turn(parts, ANY_CLIENT, self._refs[-1])
        self._turns.append(turn)
        self._refs.append(next_ref)
        self._sizes.append(self._sizes[-1] + turn.nbytes)
        return turn


def read(log: Log) -> tuple[Session, list[Step]]:
    """A log's session and its steps, of which there are none if the model never replied. Raises `UnreadableLog`."""
    session = log.read()
    with reading(log.name):
        steps = _steps(session)
        session.entries.clear()
        _check(session, steps)
        session.title = clip(session.title or _first_words(steps), _LONGEST_TITLE)
    return session, steps if len(steps) > 1 else []


def _steps(session: Session) -> list[Step]:
    """The entries as steps. A call that produced no reply joins the session's other calls."""
    wire, steps = WIRES[session.protocol], [Step()]
    early_call = None  # some clients log a call before its reply
    reply_is_over = True
    for entry in session.entries:
        step = steps[-1]
        match entry:
            case Message(at, body, injected):
                is_reply = wire.side(body) is Side.MODEL
                if is_reply and reply_is_over:
                    steps.append(step := Step(call=early_call))
                    early_call = None
                reply_is_over = not is_reply
                step.answered |= not is_reply
                step.at = max(step.at, at)
                step.parts += [_from_the_client(part) if injected else part for part in wire.parts([body])]
            case Call() if step.call is None and len(steps) > 1:
                step.call, reply_is_over = entry, True
            case Call():
                session.other_calls += filter(None, [early_call])
                early_call, reply_is_over = entry, True
            case Compaction():
                step.compaction, reply_is_over = entry, True
    session.other_calls += filter(None, [early_call])
    steps[0].at = steps[0].at or steps[-1].at
    return steps


def _check(session: Session, steps: list[Step]) -> None:
    """Refuse values of the wrong type here, where the log can still be skipped whole."""
    calls = [*session.other_calls, *(step.call for step in steps)]
    compactions = [step.compaction for step in steps if step.compaction]
    calls += [compaction.call for compaction in compactions]
    parts = [part for step in steps for part in step.parts]
    texts = [session.title, session.family, *(part.text for part in parts), *(each.summary for each in compactions)]
    texts += [text for call in calls if call for text in (call.id, call.model)]
    if not all(isinstance(text, str) for text in texts):
        raise TypeError("a text is no string")
    if not all(isinstance(count, int) and count >= 0 for call in calls if call for count in call.tokens):
        raise TypeError("a count of tokens is no whole number")
    if any(depth_of(part.arguments) > MAX_DEPTH for part in parts if part.arguments):
        raise ValueError(f"a call's arguments are nested more than {MAX_DEPTH} levels deep")


def _from_the_client(part: Part) -> Part:
    return Part(Kind.REMINDER, part.text) if part.kind is Kind.SAID and part.text else part


def _first_words(steps: list[Step]) -> str:
    history = Turns()
    for step in steps[:_TURNS_FOR_A_TITLE]:
        history.add(step.parts)
    return title_of(history)
