"""Applying a view to a request. Turns that the view leaves alone go out as the client's own bytes."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bili_addon.fold.history import Json, Kind
from bili_addon.fold.view import UNTREATED, Round, Tool, Treatment, View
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


PLAIN = Extras()


def render(request: Request, view: View, tools: Mapping[str, Tool], extras: Extras = PLAIN) -> bytes:
    wire, history = request.wire, request.history
    shown = view.shown(extras.turns or len(history))
    pieces = [_turn(request, view, index) for index in shown[1:]]
    if extras.instruction:
        last = _treated(request, view, shown[-1])
        wire.add_request(last, extras.instruction)
        pieces[-1] = dump(last)[1:-1]
    if extras.rounds:
        rounds = _expanded(wire, extras.rounds, [], [])
        pieces.append(dump(wire.without_thinking(rounds) if len(history) < view.bare else rounds)[1:-1])
    before, after = _envelope(request.envelope, tools, extras).split(HOLE_BYTES)
    rest = b",".join([b"", *pieces])
    mark = wire.cache_mark(request.envelope.fields, b"".join((before, history.raw(0), rest, after))) if pieces else None
    return b"".join((before, _opening(request, view, tools, mark), rest, after))


def _envelope(envelope: Envelope, tools: Mapping[str, Tool], extras: Extras) -> bytes:
    wanted = (tools, extras.output_limit, extras.forbid_tools)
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
    # We have the whole history, and the provider's copy of it would be our view rather than the client's.
    fields.pop("thread", None)
    written = dump(fields)
    envelope.written_for, envelope.written = wanted, written
    return written


def _opening(request: Request, view: View, tools: Mapping[str, Tool], mark: Json | None) -> bytes | memoryview:
    wire, parsed = request.wire, request.history.parsed(0)
    carried = {} if request.envelope.tools else tools
    if not (view.head or mark or carried or 0 in view.treatments or view.bare):
        return request.history.raw(0)
    wanted = (view.treatment(0), view.head, view.desk, bool(view.bare), mark, carried)
    if parsed.rendered_for != wanted:
        messages = _treated(request, view, 0)
        if view.head or mark:
            wire.add_head(messages, view.head_texts(), view.desk_texts(), mark)
        if carried and (definitions := wire.opening_tools(messages)) is not None:
            definitions[:] = wire.add_tools(definitions, carried)
        parsed.rendered_for, parsed.rendered = wanted, dump(messages)[1:-1]
    return parsed.rendered


def _turn(request: Request, view: View, index: int) -> bytes | memoryview:
    treatment = view.treatment(index)
    if treatment is UNTREATED and index >= view.bare:
        return request.history.raw(index)
    parsed, wanted = request.history.parsed(index), (treatment, index < view.bare)
    if parsed.rendered_for != wanted:
        parsed.rendered_for, parsed.rendered = wanted, dump(_treated(request, view, index))[1:-1]
    return parsed.rendered


def _treated(request: Request, view: View, index: int) -> list[Json]:
    wire, treatment = request.wire, view.treatment(index)
    messages = request.history.messages(index)
    for part in request.history[index].parts:
        if part.key in treatment.edits and part.kind not in (Kind.THINKING, Kind.OPAQUE, Kind.RULE):
            wire.replace(messages[part.place[0]], part.place[1], part, treatment.edits[part.key])
    for notice in treatment.notices:
        wire.add_notice(messages, notice)
    messages = _with_rounds(wire, treatment, messages)
    return wire.without_thinking(messages) if index < view.bare else messages


def _with_rounds(wire: Wire, treatment: Treatment, messages: list[Json]) -> list[Json]:
    """The client holds one merged reply; the provider must get back the rounds that it saw."""
    if not treatment.rounds or treatment.protocol != wire.name:
        return messages
    reply_end = next((n for n, message in enumerate(messages) if wire.side(message) is not Side.MODEL), len(messages))
    return _expanded(wire, treatment.rounds, messages[reply_end:], messages[:reply_end])


def _expanded(wire: Wire, rounds: Sequence[Round], following: list[Json], echo: list[Json]) -> list[Json]:
    messages: list[Json] = []
    for round_ in rounds:
        reply = [json.loads(message) for message in round_.messages]
        after, copy = (following, echo) if round_ is rounds[-1] else ([], [])
        after = wire.with_answers(reply, round_.answers, after, copy) if round_.answers else after
        messages += reply + after
    return messages
