"""A client that goes on from `previous_response_id` must go on from where the provider's own history ends.

A spliced stream bears its first round's id, and the last round may hold a call of ours that still needs its answer.
"""

import json
from collections import OrderedDict
from dataclasses import replace

from bili_addon.fold.history import Json
from bili_addon.fold.view import Round
from bili_addon.session.reader import content_encoding
from bili_addon.upstream import Call
from bili_addon.wire import WIRES, caller
from bili_addon.wire.base import MISSHAPEN, dump

_MOST_REMEMBERED = 256


class ResponseIds:
    def __init__(self) -> None:
        self._endings: OrderedDict[bytes, tuple[object, list[Json]]] = OrderedDict()

    def note(self, bodies: list[Json], rounds: tuple[Round, ...]) -> None:
        if not rounds:
            return
        unanswered = WIRES["responses"].with_answers([], rounds[-1].answers, [], [])
        for body in (bodies[0], bodies[-1]):  # an unstreamed reply bears the last round's id
            self._endings[dump(body.get("id"))] = (bodies[-1].get("id"), unanswered)
        while len(self._endings) > _MOST_REMEMBERED:
            self._endings.popitem(last=False)

    def corrected(self, call: Call) -> Call:
        pointer = caller.previous_response(call.body) if self._endings and not content_encoding(call) else b""
        if pointer not in self._endings or caller.signs_body(call.headers):
            return call
        last, answers = self._endings[pointer]
        try:
            fields = json.loads(call.body) | {"previous_response_id": last}
            return replace(call, body=dump(fields | {"input": answers + fields["input"]} if answers else fields))
        except MISSHAPEN:
            return call
