"""Replies that a provider left unfinished. Its token resumes them only with the very request that began them."""

from dataclasses import dataclass, replace
from typing import Any

from cachetools import TTLCache

from bili_addon.fold.history import Json, Part
from bili_addon.wire.render import PLAIN, Extras
from bili_addon.wire.request import Request

_MOST_REMEMBERED, _LONGEST_SECONDS = 64, 3600
_ONE_ALPHABET = str.maketrans("-_", "+/", "=")  # an SDK decodes the token, and sends it back in URL-safe base64


@dataclass(frozen=True)
class Progress:
    """How far one reply to the client has come."""

    extras: Extras = PLAIN
    visible: tuple[Part, ...] = ()  # of the rounds that are complete
    begun: tuple[Json, ...] = ()  # of the round that is not


class Continuations:
    """Remembers how far each unfinished reply had come."""

    def __init__(self) -> None:
        self._waiting: TTLCache[tuple[bytes, str], Progress] = TTLCache(_MOST_REMEMBERED, _LONGEST_SECONDS)

    def note(self, request: Request, extras: Extras, visible: list[Part], body: Any) -> None:
        """Remember this reply if it is unfinished."""
        token, begun = request.wire.unfinished(body)
        if token:
            extras = replace(extras, resumed_after=len(extras.rounds))
            self._waiting[_key(request, token)] = Progress(extras, tuple(visible), tuple(begun))

    def resumed_by(self, request: Request) -> Progress:
        """The progress of the reply that a request resumes. None has been made if it resumes none."""
        return self._waiting.get(_key(request, request.envelope.continuation)) or Progress()


def _key(request: Request, token: str) -> tuple[bytes, str]:
    """What names an unfinished reply: the history that it answers, and its token."""
    return request.history.spans[-1].hash, token.translate(_ONE_ALPHABET)
