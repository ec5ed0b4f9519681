"""Applying a view to a request. Turns that the view leaves alone go out as the client's own bytes."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bili_addon.fold.history import Json, Kind
from bili_addon.fold.view import UNPATCHED, Round, Tool, View
from bili_addon.wire.base import Side, Wire, dump
from bili_addon.wire.request import HOLE_BYTES, Envelope, Request


@dataclass(frozen=True)
class Extras:
    """What one upstream request has beyond the view."""

    turns: int | None = None  # send only this much of the history
    instruction: str = ""
    rounds: tuple[Round, ...] = ()  # of the reply in progress
    output_limit: int | None = None
    forbid_tools: bool = False
    resumed_after: int = 0  # the rounds that came before the reply which the client's continuation token resumes


PLAIN = Extras()


def render(request: Request, view: View, tools: Mapping[str, Tool], extras: Extras = PLAIN) -> bytes:
    wire, history = request.wire, request.history
    shown = view.shown(extras.turns or len(history))
    pieces = [_turn(request, view, index) for index in shown[1:]]
    if extras.instruction and pieces:
        last = _patched(request, view, shown[-1])
        if shown[-1] < len(history) - 1:  # the cache is read only from a breakpoint, and the client's has moved on
            wire.move_mark(history.messages(len(history) - 1), last)
        pieces[-1] = _elements(wire, last, extras.instruction)
    if extras.rounds:
        rounds = _expanded(wire, extras.rounds, [], [], [])
        pieces.append(_elements(wire, wire.without_thinking(rounds) if len(history) < view.bare else rounds))
    envelope = _envelope(request.envelope, tools, extras)
    rest = b",".join([b"", *filter(None, pieces)])
    mark = wire.cache_mark(request.envelope.fields, envelope, bytes(history.raw(0)), rest) if rest else None
    opening = _opening(request, view, tools, mark, "" if len(shown) > 1 else extras.instruction)
    before, after = envelope.split(HOLE_BYTES)
    return b"".join((before, opening, rest, after))


def _elements(wire: Wire, messages: list[Json], instruction: str = "") -> bytes:
    if instruction:
        wire.add_request(messages, instruction)
    return dump(messages)[1:-1]


def _envelope(envelope: Envelope, tools: Mapping[str, Tool], extras: Extras) -> bytes:
    spent = envelope.continuation and (extras.instruction or len(extras.rounds) != extras.resumed_after)
    wanted = (tools, extras.output_limit, extras.forbid_tools, bool(spent))
    if envelope.written_for == wanted:
        return envelope.written
    wire, fields = envelope.wire, json.loads(envelope.raw)
    if tools and envelope.tools:
        wire.inner(fields)["tools"] = wire.add_tools(envelope.definitions, tools)
    if extras.output_limit:
        holder = wire.limit_holder(fields)
        holder |= {key: extras.output_limit for key in wire.limit_keys if key in holder}
    if extras.forbid_tools:
        wire.forbid_tools(fields)
    if spent:
        del wire.inner(fields)[wire.continuation_key]
    wire.detach(fields)
    written = dump(fields)
    envelope.written_for, envelope.written = wanted, written
    return written


def _opening(
    request: Request, view: View, tools: Mapping[str, Tool], mark: Json | None, instruction: str
) -> bytes | memoryview:
    wire, parsed = request.wire, request.history.parsed(0)
    carried = {} if request.envelope.tools else tools
    if not (view.head or mark or carried or instruction or 0 in view.patches or view.bare):
        return request.history.raw(0)
    wanted = (view.patch(0), view.head, view.desk, bool(view.bare), mark, carried, instruction)
    if parsed.rendered_for != wanted:
        messages = _patched(request, view, 0)
        if view.head or mark:
            wire.add_head(messages, view.head_texts(), view.desk_texts(), mark)
        if carried and (definitions := wire.opening_tools(messages)) is not None:
            definitions[:] = wire.add_tools(definitions, carried)
        parsed.rendered_for, parsed.rendered = wanted, _elements(wire, messages, instruction)
    return parsed.rendered


def _turn(request: Request, view: View, index: int) -> bytes | memoryview:
    patch = view.patch(index)
    if patch is UNPATCHED and index >= view.bare:
        return request.history.raw(index)
    parsed, wanted = request.history.parsed(index), (patch, index < view.bare)
    if parsed.rendered_for != wanted:
        parsed.rendered_for, parsed.rendered = wanted, _elements(request.wire, _patched(request, view, index))
    return parsed.rendered


def _patched(request: Request, view: View, index: int) -> list[Json]:
    wire, patch = request.wire, view.patch(index)
    messages = request.history.messages(index)
    for part in request.history[index].parts:
        if part.key in patch.edits and part.kind not in (Kind.THINKING, Kind.OPAQUE, Kind.RULE):
            wire.replace(messages[part.place[0]], part.place[1], part, patch.edits[part.key])
    for notice in patch.notices:
        wire.add_notice(messages, notice)
    if patch.rounds and patch.protocol == wire.name:
        # The client holds one merged reply; the provider must get back the rounds that it saw.
        theirs = (n for n, message in enumerate(messages) if wire.side(message) is not Side.MODEL)
        end = 1 if patch.paused else next(theirs, len(messages))
        edits = [patch.edits.get(call.key) for call in request.history[index].of(Kind.CALL)]
        messages = _expanded(wire, patch.rounds, messages[:end], edits, messages[end:])
    return wire.without_thinking(messages) if index < view.bare else messages


def _expanded(
    wire: Wire, rounds: Sequence[Round], echo: list[Json], edits: list[str | None], following: list[Json]
) -> list[Json]:
    """The calls to the client's tools are all in the last round. `edits` has the new arguments of each, or None."""
    messages: list[Json] = []
    for round_ in rounds[:-1]:
        reply = [json.loads(message) for message in round_.messages]
        messages += reply + wire.with_answers(reply, round_.answers, [], [])
    reply, answers = [json.loads(message) for message in rounds[-1].messages], rounds[-1].answers
    if any(edits):
        ours = {answer.tool for answer in answers}
        theirs = [part for part in wire.parts(reply) if part.kind is Kind.CALL and part.tool not in ours]
        for call, edit in zip(theirs, edits, strict=False):
            if edit:
                wire.replace(reply[call.place[0]], call.place[1], call, edit)
    return messages + reply + wire.with_answers(reply, answers, following, echo)
