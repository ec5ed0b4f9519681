"""Applying a view to a request. Turns that the view leaves alone go out as the client's own bytes.

The same view must give the same bytes at every call, also after an upgrade. So whatever is done differently since
layout 0 is done only for views of a later layout.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from bili_addon.fold.history import Json, Kind, Part
from bili_addon.fold.text import well_formed
from bili_addon.fold.view import UNPATCHED, Round, Tool, View
from bili_addon.wire import marks, schemas
from bili_addon.wire.base import Head, Side, Wire, dump
from bili_addon.wire.envelope import HOLE_BYTES, TOOLS_HOLE
from bili_addon.wire.request import Request
from bili_addon.wire.transcript import loaded

type Piece = bytes | memoryview  # messages as they stand inside a JSON array

_NEVER_EDITED = (Kind.THINKING, Kind.OPAQUE, Kind.RULE)
_CIPHERTEXT = "gAAAA"  # how OpenAI's encrypted values begin


@dataclass(frozen=True)
class Extras:
    """What one upstream request has beyond the view."""

    turns: int | None = None  # send only this much of the history
    instruction: str = ""  # makes this a summary call
    instruction_apart: bool = False  # as a message of its own, even where notices go inside the last result
    rounds: tuple[Round, ...] = ()  # of the reply in progress
    output_limit: int | None = None
    forbid_tools: bool = False
    resumed_after: int | None = 0  # how many rounds the request had that the client's one-use token is for


@dataclass(frozen=True)
class Traits:
    """What the form of a request depends on, of the model that gets it."""

    keeps_thinking: bool = True  # a message in the middle of its turn does not cost it the turn's reasoning
    takes_breakpoints: bool = False  # OpenAI's explicit ones


PLAIN, USUAL = Extras(), Traits()


def render(
    request: Request, view: View, tools: Mapping[str, Tool], extras: Extras = PLAIN, traits: Traits = USUAL
) -> bytes:
    """The body of the upstream request. `tools` are ours, by the names that they are declared under."""
    return _Rendering(request, view, tools, extras, traits if view.layout else USUAL).body()


def holds_token(request: Request, extras: Extras) -> bool:
    """Whether the client's one-use token goes with this request. It is refused with any other body than its own."""
    return bool(request.envelope.continuation) and not extras.instruction and len(extras.rounds) == extras.resumed_after


@dataclass
class _Rendering:
    """The writing of one request. What is written of an envelope or a turn is kept with it, for the next call."""

    request: Request
    view: View
    tools: Mapping[str, Tool]
    extras: Extras
    traits: Traits

    @property
    def wire(self) -> Wire:
        return self.request.wire

    @cached_property
    def dormant(self) -> tuple[str, ...]:
        return self.request.dormant_among(self.view.dormant)

    def body(self) -> bytes:
        """The envelope around the opening with its head, the other turns, and the hidden rounds or the instruction."""
        shown = self.view.shown(self.extras.turns or len(self.request.history))
        envelope = self._envelope()
        rest = [piece for index in shown[1:] if (piece := self._turn(index))]
        if self.extras.instruction and rest:
            rest[-1] = self._with_instruction(rest[-1], shown[-1])
        rounds = self._rounds_so_far()
        pieces = [self._opening(rest), *rest]
        if self.extras.instruction and not rest:
            pieces[0] = self._with_instruction(pieces[0], 0)
        if rounds:
            pieces[-1:] = self._followed_by(pieces[-1], rounds)
        messages = b",".join(pieces)
        if self.view.layout and self.view.folds:
            messages = self.wire.mended_after_fold(messages)
        before, after = envelope.split(HOLE_BYTES)
        return b"".join((before, messages, after))

    def _envelope(self) -> bytes:
        """All but the messages, for which it has a hole."""
        wire, envelope, extras = self.wire, self.request.envelope, self.extras
        drops_token = bool(envelope.continuation) and not holds_token(self.request, extras)
        is_summary_call = bool(extras.instruction)
        declared = (self.tools, self.dormant, self.view.layout)
        wanted = (declared, extras.output_limit, extras.forbid_tools, drops_token, is_summary_call)
        if envelope.written_for == wanted:
            return envelope.written
        fields = envelope.editable()
        if self.view.layout and (self.tools or self.dormant):
            wire.after_tools_changed(fields)
        if extras.output_limit:
            holder = wire.limit_holder(fields)
            holder |= {key: extras.output_limit for key in wire.limit_keys if key in holder}
        if extras.forbid_tools:
            wire.forbid_tools(fields)
        if drops_token:
            wire.drop_token(fields)
        if is_summary_call:
            wire.free_answer(fields)
        wire.detach(fields)
        written = dump(fields).replace(dump(TOOLS_HOLE), self._envelope_tools(), 1)
        envelope.written_for, envelope.written, envelope.written_marks = wanted, written, marks.used_in(written)
        return written

    def _envelope_tools(self) -> bytes:
        """The envelope's list of tools as it is sent."""
        listed = self.request.envelope.tools
        wanted = (self.tools, self.dormant, self.view.layout)
        if listed.written_for != wanted:
            definitions = self._declared(json.loads(dump(listed.definitions)), self.tools if listed.by_name else {})
            listed.written_for, listed.written = wanted, dump(definitions)
        return listed.written

    def _declared(self, definitions: list[Json], ours: Mapping[str, Tool]) -> list[Json]:
        """The client's tools, with the dormant ones edited to their short form, and then ours."""
        if self.dormant:
            for name, function in self.wire.plain_functions(definitions).items():
                if name in self.dormant:
                    schemas.make_dormant(function)
        return self.wire.add_tools(definitions, ours, match_strict=bool(self.view.layout)) if ours else definitions

    def _opening(self, rest: list[Piece]) -> Piece:
        """Turn 0 with the head. The other turns are for counting the client's cache marks."""
        request, view = self.request, self.view
        mark = self._head_mark(rest)
        carried = {} if request.envelope.tools.by_name else self.tools
        holds_tools = bool(carried) or bool(self.dormant and request.opening_tools.by_name)
        if not (view.head or mark or holds_tools or 0 in view.patches or view.bare):
            return request.history.raw(0)
        parsed = request.history.parsed(0)
        declared = (carried, self.dormant, view.layout)
        wanted = (view.patch(0), view.head, view.desk_texts(), bool(view.bare), mark, declared, self.traits)
        if parsed.rendered_for != wanted:
            messages = self._patched(0)
            if view.head or mark:
                lasting, passing = ([*map(well_formed, texts)] for texts in (view.head_texts(), view.desk_texts()))
                self.wire.add_head(messages, Head(lasting, passing, mark))
            if holds_tools and (definitions := self.wire.opening_tools(messages)) is not None:
                definitions[:] = self._declared(definitions, carried)
            parsed.rendered_for, parsed.rendered = wanted, _elements(messages)
        return parsed.rendered

    def _head_mark(self, rest: list[Piece]) -> Json | None:
        """The breakpoint at the end of the head, from which the call after the next fold reads the cache."""
        wire, view = self.wire, self.view
        if view.head and self.traits.takes_breakpoints and wire.has_openai_marks:
            return marks.OPENAI_MARK
        may_mark = wire.always_marks or (wire.has_marks and view.layout and view.head)
        if not may_mark or not (rest or self.extras.rounds):
            return None
        in_envelope, in_opening = self.request.envelope.written_marks, marks.used_in(self.request.history.raw(0))
        if not (wire.always_marks or in_envelope or in_opening):  # spares most requests a scan of all their turns
            return None
        return marks.for_head(self.request.envelope.fields, in_envelope, in_opening, marks.used_in(*rest))

    def _turn(self, index: int) -> Piece:
        """A turn other than the opening."""
        history, patch, bare = self.request.history, self.view.patch(index), index < self.view.bare
        if patch is UNPATCHED and not bare:
            return history.raw(index)
        parsed, wanted = history.parsed(index), (patch, bare, self.view.layout, self.traits)
        if parsed.rendered_for != wanted:
            parsed.rendered_for, parsed.rendered = wanted, _elements(self._patched(index))
        return parsed.rendered

    def _patched(self, index: int) -> list[Json]:
        """A turn's messages with its edits, notices and hidden rounds."""
        wire, patch, turn = self.wire, self.view.patch(index), self.request.history[index]
        messages = self.request.history.messages(index)
        edited = [part for part in turn.parts if part.key in patch.edits and part.kind not in _NEVER_EDITED]
        edits = {part.key: self._sparing_ciphertext(part, well_formed(patch.edits[part.key])) for part in edited}
        for part in edited:
            wire.replace(messages[part.place[0]], part.place[1], part, edits[part.key])
        for notice in patch.notices:
            self._add_notice(messages, well_formed(notice))
        if patch.rounds and patch.protocol == wire.name:
            # The client holds one merged reply; the provider must get back the rounds that it saw.
            theirs = (n for n, message in enumerate(messages) if wire.side(message) is not Side.MODEL)
            end = 1 if patch.paused else next(theirs, len(messages))
            arguments = [edits.get(call.key) for call in turn.of(Kind.CALL)]
            messages = _expanded(wire, patch.rounds, messages[:end], arguments, messages[end:])
        return wire.without_thinking(messages) if index < self.view.bare else messages

    def _sparing_ciphertext(self, part: Part, edit: str) -> str:
        """An edit that leaves a call's encrypted arguments whole, since the provider refuses them cut."""
        if part.kind is not Kind.CALL or not self.view.layout:
            return edit
        names = schemas.encrypted_parameters(self.request.tools.get(part.tool, {}))
        whole = {
            name: value
            for name, value in part.arguments.items()
            if name in names or (isinstance(value, str) and value.startswith(_CIPHERTEXT))
        }
        return json.dumps(json.loads(edit) | whole, ensure_ascii=False) if whole else edit

    def _add_notice(self, messages: list[Json], text: str) -> None:
        """Add text at the end of a turn: inside its last result, where a message would cost the turn's reasoning."""
        inside = self.wire.notices_in_results or not self.traits.keeps_thinking
        if not (inside and self.wire.extend_result(messages, text)):
            self.wire.add_request(messages, text)

    def _with_instruction(self, turn: Piece, index: int) -> bytes:
        """The last turn of a summary call."""
        history, messages = self.request.history, loaded(turn)
        newest = len(history) - 1
        if index < newest and self.wire.has_marks:  # the cache is read only from a mark, and the client's has moved on
            marks.put_last(messages, marks.take_last(history.messages(newest)))
        add = self.wire.add_request if self.extras.instruction_apart else self._add_notice
        add(messages, well_formed(self.extras.instruction))
        return _elements(messages)

    def _rounds_so_far(self) -> list[Json]:
        """The hidden rounds of the reply in progress, each with our answers."""
        if not self.extras.rounds:
            return []
        messages = _expanded(self.wire, self.extras.rounds, [], [], [])
        return self.wire.without_thinking(messages) if len(self.request.history) < self.view.bare else messages

    def _followed_by(self, turn: Piece, rounds: list[Json]) -> list[Piece]:
        """The last turn and the hidden rounds. The client's cache mark moves to their end, so each is paid for once."""
        if self.view.layout and self.wire.has_marks:
            messages = loaded(turn)
            if mark := marks.take_last(messages):
                marks.put_last(rounds, mark)
                turn = _elements(messages)
        return [turn, _elements(rounds)]


def _elements(messages: list[Json]) -> bytes:
    """Messages as they stand inside a JSON array."""
    return dump(messages)[1:-1]


def _answers(round_: Round) -> list[Part]:
    """Our answers in a round, as they are sent."""
    return [replace(answer, text=well_formed(answer.text)) for answer in round_.answers]


def _expanded(
    wire: Wire, rounds: Sequence[Round], echo: list[Json], edits: list[str | None], following: list[Json]
) -> list[Json]:
    """The messages of these rounds, and then the client's `following` ones. `echo` is the client's copy of the reply.

    The calls that reached the client are all in the last round. `edits` has the new arguments of each, or None.
    """
    messages: list[Json] = []
    for round_ in rounds[:-1]:
        reply = [json.loads(message) for message in round_.messages]
        messages += reply + wire.with_answers(reply, _answers(round_), [], [])
    reply, answers = [json.loads(message) for message in rounds[-1].messages], _answers(rounds[-1])
    if any(edits):
        ours = {answer.tool for answer in answers}
        theirs = [part for part in wire.parts(reply) if part.kind is Kind.CALL and part.tool not in ours]
        for call, edit in zip(theirs, edits, strict=False):
            if edit:
                wire.replace(reply[call.place[0]], call.place[1], call, edit)
    return messages + reply + wire.with_answers(reply, answers, following, echo)
