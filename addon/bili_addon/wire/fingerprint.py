"""Knowing a reply again when the client sends it back."""

from collections.abc import Iterable, Sequence
from hashlib import blake2b

from bili_addon.fold.actions import leaves
from bili_addon.fold.history import Kind, Part, Turn, encode
from bili_addon.wire.base import Wire

_UNIQUE_ID_LENGTH = 20  # shorter call ids are often just counters
_DIGEST_LENGTH = 16


def reply_key(wire: Wire, parts: Iterable[Part]) -> str:
    """Names a reply by what every client echoes faithfully: its call ids, or failing those its words.

    Where the ids would not tell a retry from the first attempt, a digest of the arguments follows.
    """
    parts = list(parts)
    calls = [part for part in parts if part.kind is Kind.CALL]
    names = [call.call_id if wire.gives_call_ids else call.tool for call in calls]
    words = [] if calls and wire.gives_call_ids else ["".join(p.text.split()) for p in parts if p.kind is Kind.PROSE]
    key = _digest("".join(words) + "\0".join(["", *names]))
    if not calls or (wire.gives_call_ids and has_unique_id(calls)):
        return key
    texts = (leaf for call in calls for _, leaf in sorted(leaves(call.arguments), key=str) if isinstance(leaf, str))
    return key + _digest("\0".join(texts))


def has_unique_id(calls: Sequence[Part]) -> bool:
    return any(len(call.call_id) >= _UNIQUE_ID_LENGTH and call.call_id != call.tool for call in calls)


class ReplyFingerprint:
    """The client's copy of the reply that begins a turn."""

    def __init__(self, wire: Wire, turn: Turn | None) -> None:
        self._whole = reply_key(wire, turn.parts) if turn else ""
        first = [part for part in turn.parts if part.place[0] == 0] if turn else []
        spoke = any(part.kind in (Kind.PROSE, Kind.OPAQUE) for part in first)
        self._first = reply_key(wire, first) if spoke and not any(part.kind is Kind.CALL for part in first) else ""

    def repeats(self, key: str) -> bool:
        """Whatever the arguments, since clients tidy them."""
        return bool(key) and key[:_DIGEST_LENGTH] == self._whole[:_DIGEST_LENGTH]

    def repeats_exactly(self, key: str) -> bool:
        return bool(key) and key == self._whole

    def continues(self, key: str) -> bool:
        """Whether that reply was paused, and the turn also holds the one that went on from it."""
        return bool(key) and key == self._first != self._whole


def _digest(text: str) -> str:
    # A stream may part the halves of a surrogate pair, which the client then joins.
    joined = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    return blake2b(encode(joined), digest_size=_DIGEST_LENGTH // 2).hexdigest()
