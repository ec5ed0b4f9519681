"""Cache breakpoints, which requests carry as marks on their blocks.

Anthropic's `cache_control` is also taken by some Chat Completions hosts. OpenAI's is `prompt_cache_breakpoint`.
"""

import json
import re
from collections.abc import Iterable, Iterator

from bili_addon.fold.history import Json
from bili_addon.wire.parts import blocks_of

OPENAI_MARK: Json = {"prompt_cache_breakpoint": {"mode": "explicit"}}

_KEYS = ("cache_control", "prompt_cache_breakpoint")
_MOST_MARKS = 4
_MARK = re.compile(rb'"cache_control"\s*:\s*\{[^{}]*')
_HOUR_MARK = re.compile(_MARK.pattern + rb'"1h"')
_LIVES = (  # the first that matches decides
    (re.compile(rb'"prompt_cache_retention"\s*:\s*"24h"'), 24 * 3600),
    (re.compile(rb'"prompt_cache_(?:options|breakpoint)"\s*:\s*\{[^{}]*"12h"'), 12 * 3600),
    (_HOUR_MARK, 3600),
    (_MARK, 300),
)


def asked_seconds(body: bytes) -> int | None:
    """The cache life that a request asks for, in any protocol's words."""
    return next((seconds for pattern, seconds in _LIVES if pattern.search(body)), None)


def on(blocks: Iterable[Json]) -> Json:
    """The marks on these blocks, as fields for a block that takes their place."""
    return {key: block[key] for block in blocks for key in _KEYS if block.get(key)}


def used_in(*pieces: bytes | memoryview) -> list[bytes]:
    """The `cache_control` marks in these pieces of a request, as they are written."""
    return [mark for piece in pieces for mark in _MARK.findall(piece)]


def for_head(fields: Json, envelope: list[bytes], opening: list[bytes], rest: list[bytes]) -> Json | None:
    """A `cache_control` mark for the end of the head: None if the client uses none, empty if it has left none free.

    The lists are the marks that are used in the request's envelope, in its first turn and in the others.
    """
    used = len(envelope + opening + rest)
    if not used:
        return None
    if used >= _MOST_MARKS:
        return {}
    # No mark may be shorter-lived than one after it. The envelope's automatic mark comes last of all.
    automatic = json.dumps(on([fields])).encode()
    if any(map(_HOUR_MARK.search, [*rest, automatic])):
        return {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    return {} if any(map(_HOUR_MARK.search, opening)) else {"cache_control": {"type": "ephemeral"}}


def mark_head(blocks: list[Json], mark: Json) -> None:
    """Mark the end of the head's blocks.

    OpenAI reads an entry only at a breakpoint, so there the end of the previous fold's head is marked too.
    """
    for block in blocks[-2:] if mark == OPENAI_MARK else blocks[-1:]:
        block |= mark


def take_last(messages: list[Json]) -> Json:
    """Remove the last mark from these messages. Returns it as fields, which are empty if there was none."""
    for holder in reversed(list(_holders(messages))):
        if mark := on([holder]):
            for key in mark:
                del holder[key]
            return mark
    return {}


def put_last(messages: list[Json], mark: Json) -> None:
    """Mark the last block on the user's side of these messages, unless it has a mark."""
    takers = [message for message in messages if message.get("role") in ("user", "tool") and message.get("content")]
    if mark and takers:
        blocks = takers[-1]["content"] = blocks_of(takers[-1]["content"])
        blocks[-1] |= mark | on(blocks[-1:])


def _holders(values: list[Json]) -> Iterator[Json]:
    """All that can carry a mark, in order: messages, their blocks and the blocks inside results."""
    for value in values:
        if isinstance(inner := value.get("content"), list):
            yield from _holders([block for block in inner if isinstance(block, dict)])
        yield value
