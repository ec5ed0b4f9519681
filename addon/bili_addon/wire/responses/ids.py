"""A client that goes on from `previous_response_id` must go on from where the provider's own history ends.

A spliced stream bears its first round's id, and the last round may hold a call of ours that still needs its answer.
"""

import json
import re
from dataclasses import replace

from cachetools import LRUCache

from bili_addon.fold.history import Json
from bili_addon.fold.text import well_formed
from bili_addon.fold.view import Round
from bili_addon.wire.base import MISSHAPEN, Wire, dump
from bili_addon.wire.responses.messages import Responses

_POINTER = re.compile(rb'"previous_response_id"\s*:\s*("[^"]*")')
_MOST_REMEMBERED = 256


class ResponseIds:
    """Remembers where each spliced reply really ended."""

    def __init__(self) -> None:
        self._endings: LRUCache[bytes, tuple[object, list[Json]]] = LRUCache(_MOST_REMEMBERED)

    def note(self, wire: Wire, bodies: list[Json], rounds: tuple[Round, ...]) -> None:
        """Remember a reply that had hidden rounds."""
        if rounds and isinstance(wire, Responses):
            answers = [replace(answer, text=well_formed(answer.text)) for answer in rounds[-1].answers]
            unanswered = wire.with_answers([], answers, [], [])
            for body in (bodies[0], bodies[-1]):  # an unstreamed reply bears the last round's id
                self._endings[dump(body.get("id"))] = (bodies[-1].get("id"), unanswered)

    def corrected(self, body: bytes) -> bytes:
        """A request that goes on from such a reply, pointed at its last round and with our open answers."""
        pointer = _POINTER.search(body) if self._endings else None
        if not pointer or pointer[1] not in self._endings:
            return body
        last, answers = self._endings[pointer[1]]
        try:
            fields = json.loads(body) | {"previous_response_id": last}
            return dump(fields | {"input": answers + fields["input"]} if answers else fields)
        except MISSHAPEN:
            return body
