"""The mock provider: a server in a background thread that answers from a model and records what it was asked."""

import asyncio
import itertools
import tempfile
import threading
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple

from aiohttp import web

from tests.mock.anthropic import Anthropic
from tests.mock.cache import PrefixCache
from tests.mock.chat import Chat
from tests.mock.delivery import send_stream, send_whole
from tests.mock.exchange import Refusal, Rules
from tests.mock.gemini import Gemini
from tests.mock.network import LOOPBACK, Authority, serve_proxy
from tests.mock.prompt import Prompt
from tests.mock.reply import Reply
from tests.mock.responses import Responses

PROTOCOLS = (Anthropic, Chat, Responses, Gemini)
MALFORMED = (AttributeError, LookupError, OSError, TypeError, ValueError)


class Rejection(NamedTuple):
    status: int
    message: str
    prompt: Prompt | None  # None if the request could not even be read
    raw: bytes

    def __repr__(self):
        return f"<Rejection {self.status} of {self.prompt}: {self.message}>"


class Provider:
    """Use it in a `with` block. Keywords are `Rules`; `model` and `rules` may be changed while it runs.

    url         where it listens: plain HTTP, or TLS with `tls=True`
    proxy_url   an HTTP proxy through which every host name, with either scheme, leads here
    ca_file     what a caller must trust
    """

    def __init__(self, model=lambda prompt: Reply("Hello."), *, tls=False, **rules):
        self.model, self.rules, self.cache = model, Rules(**rules), PrefixCache()
        self.prompts = []  # accepted model calls, in order of arrival
        self.counts = []  # accepted requests to count tokens
        self.rejections = []
        self.pages = {}  # path: the JSON served there, such as a list of models
        self.others = []  # "METHOD host/path" of every request that was no model call
        self.tunnels = []  # what was asked of the proxy
        self.hung_up = threading.Event()  # set when a caller leaves before its answer is complete
        self._tls, self._serials, self._failures = tls, itertools.count(1), []

    def __enter__(self):
        started = Future()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(started)), daemon=True)
        self._thread.start()
        self._stop = started.result(timeout=30)
        return self

    def __exit__(self, *_):
        self._stop()
        self._thread.join()
        if self._failures:
            raise self._failures[0]

    async def _serve(self, started):
        app = web.Application(client_max_size=2**30)
        app.router.add_route("*", "/{path:.*}", self._handle)
        runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=0.01)
        await runner.setup()
        with tempfile.TemporaryDirectory() as folder:
            authority = Authority(Path(folder))
            for context in (None, authority.server_context()):
                await web.TCPSite(runner, LOOPBACK, 0, ssl_context=context).start()
            plain_port, tls_port = (port for _, port in runner.addresses)
            proxy = await serve_proxy(plain_port, tls_port, self.tunnels)
            self.url = f"https://localhost:{tls_port}" if self._tls else f"http://{LOOPBACK}:{plain_port}"
            self.proxy_url = f"http://{LOOPBACK}:{proxy.sockets[0].getsockname()[1]}"
            self.ca_file = authority.file
            loop, stopping = asyncio.get_running_loop(), asyncio.Event()
            started.set_result(lambda: loop.call_soon_threadsafe(stopping.set))
            await stopping.wait()
            proxy.close()
            await runner.cleanup()

    async def _handle(self, request):
        protocol = next((protocol for protocol in PROTOCOLS if protocol.paths.search(request.path)), None)
        if not protocol or request.method != "POST":
            return self._answer_other(request)
        exchange = protocol(request.rel_url, request.headers, await request.read(), self.rules, next(self._serials))
        prompt = None
        try:
            try:
                prompt = exchange.parse()
                exchange.admit(prompt)
            except MALFORMED as error:
                raise Refusal(f"The request is malformed: {error!r}") from error
        except Refusal as refusal:
            self.rejections.append(Rejection(refusal.status, refusal.message, prompt, exchange.raw))
            if events := exchange.refusal_events(refusal):
                return await send_stream(request, exchange, events, Reply())
            return web.json_response(exchange.error(refusal), status=refusal.status)
        if exchange.counting:
            self.counts.append(prompt)
            return web.json_response(exchange.count(prompt))
        self.prompts.append(prompt)
        try:
            return await self._answer(request, exchange, prompt)
        except (asyncio.CancelledError, ConnectionError):
            prompt.hung_up = True
            self.hung_up.set()
            raise asyncio.CancelledError from None
        except Exception as error:
            # Most often an assertion in a test's model, which has to fail that test.
            self._failures.append(error)
            return web.json_response(exchange.error(Refusal(f"The model failed: {error!r}")), status=400)

    async def _answer(self, request, exchange, prompt):
        prompt.reply = reply = await asyncio.to_thread(self.model, prompt)
        await asyncio.sleep(reply.delay)
        if reply.status != 200 or (reply.error_after is not None and not prompt.streamed):
            status = 500 if reply.status == 200 else reply.status
            body = reply.error if isinstance(reply.error, dict) else exchange.error(Refusal(reply.error, status))
            return web.json_response(body, status=status, headers=reply.headers)
        reply = exchange.complete(prompt, reply, self.cache)
        answer = exchange.answer(prompt, reply)
        if prompt.streamed:
            return await send_stream(request, exchange, list(exchange.events(answer, reply)), reply)
        return await send_whole(request, answer, reply)

    def _answer_other(self, request):
        self.others.append(f"{request.method} {request.host}{request.path}")
        if request.headers.get("Upgrade", "").lower() == "websocket":
            return web.Response(status=426)
        if request.path in self.pages:
            return web.json_response(self.pages[request.path])
        return web.json_response({"error": {"type": "not_found_error", "message": "Not found."}}, status=404)
