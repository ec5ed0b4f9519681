"""A spliced Responses stream bears its first round's id, but the provider's stored history ends with the last."""

import json
from collections import OrderedDict
from dataclasses import replace

from bili_addon.fold.history import Json
from bili_addon.upstream import Call
from bili_addon.wire import caller

_MOST_REMEMBERED = 256


class ResponseIds:
    def __init__(self) -> None:
        self._last_rounds: OrderedDict[bytes, bytes] = OrderedDict()

    def note(self, rounds: list[Json]) -> None:
        if len(rounds) > 1:
            first, last = (json.dumps(body.get("id")).encode() for body in (rounds[0], rounds[-1]))
            self._last_rounds[first] = last
            if len(self._last_rounds) > _MOST_REMEMBERED:
                self._last_rounds.popitem(last=False)

    def corrected(self, call: Call) -> Call:
        pointer = caller.previous_response(call.body) if self._last_rounds else b""
        if pointer not in self._last_rounds or caller.signs_body(call.headers):
            return call
        return replace(call, body=call.body.replace(pointer, self._last_rounds[pointer]))
