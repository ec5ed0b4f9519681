"""One upstream round: sending it, and reading whatever comes back."""

import asyncio
import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import aiohttp
from multidict import CIMultiDict

from bili_addon.call.client_stream import ClientStream
from bili_addon.fold.history import Json, Kind, Part
from bili_addon.transport.call import Call
from bili_addon.transport.upstream import Upstream, reply_headers, whole_body
from bili_addon.wire.base import MISSHAPEN, Reply, Wire
from bili_addon.wire.splicing import Splicer
from bili_addon.wire.sse import Decoder, Event, EventTooLarge

_LINGER_SECONDS = 0.05
_STREAM = "text/event-stream"
_STREAM_OPENINGS = (b"data:", b"event", b"id:", b"retry", b":")
_ENOUGH_TO_TELL = 5  # bytes


@dataclass
class Outcome:
    """What came back from one round."""

    status: int
    headers: CIMultiDict[str]
    streamed: bool = False
    raw: bytes = b""  # of a reply that was not streamed
    body: Any = None
    reply: Reply | None = None
    broken: Json | None = None  # why a stream ended early, if it did not say so itself
    orderly: bool = False  # the HTTP body came to a proper end, whatever it held
    refusal: str = ""  # the text of an error, whether it came as a status or as an event


async def exchange(
    upstream: Upstream, call: Call, wire: Wire, splicer: Splicer, client: ClientStream | None = None
) -> Outcome:
    """Send one request and read its answer. A `client` is sent what it may see of a stream, as that comes."""
    async with upstream.send(call) as response:
        outcome = Outcome(response.status, reply_headers(response))
        peeked = b""
        if response.status == 200 and response.content_type == _STREAM:
            outcome.streamed = True
        elif response.status == 200 and not response.content_type.endswith("json"):
            peeked = await _first_bytes(response)  # some backends name no type, or a wrong one
            outcome.streamed = peeked.lstrip().startswith(_STREAM_OPENINGS)
        if outcome.streamed:
            await _stream(response, peeked, splicer, outcome, client)
        else:
            outcome.raw = peeked + await whole_body(response)
    with suppress(RecursionError, *MISSHAPEN):
        if response.status == 200:
            outcome.body = splicer.body() if outcome.streamed else json.loads(outcome.raw)
            outcome.reply = wire.reply(outcome.body)
    if splicer.error and outcome.streamed:
        outcome.refusal = json.dumps(splicer.error)
    elif not outcome.reply:
        outcome.refusal = outcome.raw[:100_000].decode(errors="replace")
        if response.status != 200:  # gateways refuse with no body at all
            outcome.refusal = outcome.refusal or response.reason or "no reason given"
    upstream.on_answer(call, outcome.status, outcome.refusal)
    return outcome


def parts_of(wire: Wire, reply: Reply | None, *kinds: Kind) -> list[Part]:
    """The parts of a reply, or only those of these kinds."""
    parts: list[Part] = []
    with suppress(*MISSHAPEN):  # the parts before a misshapen one are kept
        parts += wire.parts(reply.messages if reply else [])
    return [part for part in parts if not kinds or part.kind in kinds]


async def _first_bytes(response: aiohttp.ClientResponse) -> bytes:
    """Enough of a body to tell a stream from anything else."""
    data = b""
    with suppress(aiohttp.ClientError):  # reading on raises it again
        while len(data.lstrip()) < _ENOUGH_TO_TELL and not data.startswith(b":") and not response.content.at_eof():
            data += await response.content.readany()
    return data


async def _stream(
    response: aiohttp.ClientResponse, peeked: bytes, splicer: Splicer, outcome: Outcome, client: ClientStream | None
) -> None:
    """Read a stream to its end through the splicer. `peeked` is what has been read already."""
    if client:
        client.expect_stream(outcome.headers)
    decoder = Decoder()
    cause = "the provider's stream ended before its reply was complete"
    try:
        while not splicer.closed and (peeked or not response.content.at_eof()):
            chunk, peeked = peeked or await response.content.readany(), b""
            events = decoder.feed(chunk) + (decoder.close() if response.content.at_eof() else [])
            visible = b"".join([_fed(splicer, event) for event in events])
            if visible and client:
                await client.emit(visible, more=not response.content.at_eof())
        outcome.orderly = True
        if not response.content.at_eof():
            # Reading to the end lets the connection be used again.
            with suppress(TimeoutError):
                await asyncio.wait_for(response.content.read(), _LINGER_SECONDS)
    except EventTooLarge as error:
        cause = str(error)
    except aiohttp.ClientError as error:
        if isinstance(error, aiohttp.ClientConnectionResetError):  # raised by writing, so it is our client that left
            raise
    if not splicer.finished and not splicer.error:
        outcome.broken = {"message": f"bili: {cause}"}


def _fed(splicer: Splicer, event: Event) -> bytes:
    """What the client gets of an event. One that makes no sense passes only while nothing has been hidden."""
    try:
        return splicer.feed(event)
    except MISSHAPEN:
        return b"" if splicer.hid else event.raw
