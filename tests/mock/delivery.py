"""Writes an answer to the wire, with the timing, framing and faults that its reply asks for."""

import asyncio
import socket
import struct
import zlib

from aiohttp import web

from tests.mock.exchange import Refusal, dumps

OVERLOADED = 529


async def send_stream(request, exchange, events, reply):
    gate_at = reply.gate_after
    if gate_at is None:
        gate_at = next((at + 1 for at, event in enumerate(events) if event.is_text), 1)
    if reply.error_after is not None:
        events = [*events[: reply.error_after], exchange.error_event(Refusal(reply.error, OVERLOADED))]
    frames = [frame.replace("\n", "\r\n" if reply.crlf else "\n") for frame in exchange.frames(events)]
    frames = [frame.encode(errors="backslashreplace") for frame in frames[: reply.cut_after][: reply.reset_after]]
    return await _send(request, exchange.content_type, frames[:gate_at], frames[gate_at:], reply)


async def send_whole(request, answer, reply):
    await _wait_for(reply.gate)
    data = dumps(answer).encode(errors="backslashreplace")
    if (reply.cut_after, reply.reset_after) != (None, None):
        data = data[: len(data) // 2]
    return await _send(request, "application/json", [data], [], reply)


async def _send(request, content_type, before_gate, after_gate, reply):
    headers = {"Content-Type": content_type, **reply.headers} | ({"Content-Encoding": "gzip"} if reply.gzip else {})
    response = web.StreamResponse(headers=headers)
    await response.prepare(request)
    packer = zlib.compressobj(wbits=31)

    async def write(frames):
        for frame in frames:
            data = packer.compress(frame) + packer.flush(zlib.Z_SYNC_FLUSH) if reply.gzip else frame
            size = reply.chunk_size or len(data)
            for start in range(0, len(data), size):
                await response.write(data[start : start + size])

    await write(before_gate)
    await _wait_for(reply.gate)
    await write(after_gate)
    if reply.reset_after is None:
        await response.write_eof(packer.flush() if reply.gzip else b"")
    else:
        await asyncio.sleep(0.05)  # a reset discards whatever the peer has not yet read
        linger_for_no_time = struct.pack("ii", 1, 0)
        request.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger_for_no_time)
        request.transport.abort()
    return response


async def _wait_for(gate):
    # Polling, unlike a waiting thread, ends when the caller hangs up.
    while gate and not gate.is_set():
        await asyncio.sleep(0.005)
