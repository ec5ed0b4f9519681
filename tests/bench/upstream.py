"""The provider's end: the mock's strict protocols, with no record of past requests and with its own time accounted."""

import asyncio
import itertools
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

from aiohttp import web

from tests.mock.exchange import Refusal
from tests.mock.network import LOOPBACK, Authority
from tests.mock.provider import PROTOCOLS

DISCARD = "x-bench-discard"  # a request with this header is read and dropped, which times the moving of its bytes
MEGABYTE = bytes(range(250)) * 4000


class Upstream:
    """Use it in a `with` block. `GET /megabytes/N` is a download."""

    def __init__(self, port=0, tls=False):
        self.models = {}  # the model's name in a request: the `Model` that answers it
        self._port, self._tls, self._serials = port, tls, itertools.count(1)

    def __enter__(self):
        self._folder, self._loop = tempfile.TemporaryDirectory(), asyncio.new_event_loop()
        self._loop.run_until_complete(self._listen())
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.run_until_complete(self._runner.cleanup())
        self._loop.close()
        self._folder.cleanup()

    async def _listen(self):
        app = web.Application(client_max_size=2**30)
        app.add_routes([web.get("/megabytes/{count}", self._download), web.post("/{path:.*}", self._call)])
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.01)
        await self._runner.setup()
        authority = Authority(Path(self._folder.name))
        context = authority.server_context() if self._tls else None
        await web.TCPSite(self._runner, LOOPBACK, self._port, ssl_context=context).start()
        self.port, self.ca_file = self._runner.addresses[0][1], authority.file
        self.url = f"https://localhost:{self.port}" if self._tls else f"http://{LOOPBACK}:{self.port}"

    async def _download(self, request):
        return await _send(request, "application/octet-stream", [MEGABYTE] * int(request.match_info["count"]))

    async def _call(self, request):
        if DISCARD in request.headers:
            while await request.content.readany():
                pass
            return web.json_response({})
        raw = await request.read()
        arrived = time.perf_counter()
        protocol = next(protocol for protocol in PROTOCOLS if protocol.paths.search(request.path))
        exchange = protocol(request.rel_url, request.headers, raw, None, next(self._serials))
        prompt = exchange.parse()
        model = self.models[prompt.model]
        exchange.rules = model.rules
        try:
            exchange.admit(prompt)
        except Refusal as refusal:
            model.tally.refusals.append(refusal)
            return web.json_response(exchange.error(refusal), status=refusal.status)
        reply, ready = model.answer(prompt, arrived)
        reply = exchange.complete(prompt, reply, model.cache)
        answer = exchange.answer(prompt, reply)
        frames = [frame.encode() for frame in exchange.frames(list(exchange.events(answer, reply)))]
        model.answered(prompt, arrived)
        if ready:
            await asyncio.wrap_future(ready)
        if not prompt.streamed:
            return web.json_response(answer)
        return await _send(request, exchange.content_type, frames, model.pace)


async def _send(request, content_type, pieces, pace=0):
    response = web.StreamResponse(headers={"Content-Type": content_type})
    with suppress(ConnectionError):  # a proxy may be stopped while its summary is on the way
        await response.prepare(request)
        for piece in pieces:
            await response.write(piece)
            if pace:
                await asyncio.sleep(pace)
        await response.write_eof()
    return response
