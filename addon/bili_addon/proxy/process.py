"""The proxy process: one listening socket, served until it is told to stop."""

import asyncio
import gc
import logging
import os
import signal
import socket
import sys
import threading
from contextlib import AsyncExitStack

from aiohttp import web
from aiohttp.http import HttpProcessingError

from bili_addon import log, paths
from bili_addon.config import Config
from bili_addon.intercept import Intercept
from bili_addon.lane import Lane
from bili_addon.proxy import cleanup, site
from bili_addon.proxy.listener import Listener
from bili_addon.proxy.mitm import Mitm
from bili_addon.secret import install_secret
from bili_addon.service import Service
from bili_addon.transport.addresses import authority
from bili_addon.transport.limits import MAX_HEADER_BYTES, READ_BYTES
from bili_addon.transport.tickets import SERVER_OPTIONS
from bili_addon.web.access import Access
from bili_certs.authority import authority_for

logger = logging.getLogger("bili")

GC_ALLOCATIONS = 10_000  # The default of 700 would collect several times in each call.
# The loop must win the interpreter back after every system call. At the default of 5 ms, a thread that is parsing a
# huge history would hold up a busy loop for a second.
SWITCH_SECONDS = 0.0001


def serve(
    config: Config, lane: Lane, listening: socket.socket, hosts: frozenset[str], orphaned: threading.Event | None = None
) -> None:
    """Run until a signal comes or, for a lane's proxy, until `orphaned` is set. The daemon also logs to stderr."""
    os.umask(0o077)
    log.setup(config, to_stderr=orphaned is None)
    _log_libraries()
    asyncio.run(_serve(config, lane, listening, hosts, orphaned or threading.Event()))


async def _serve(
    config: Config, lane: Lane, listening: socket.socket, hosts: frozenset[str], stop: threading.Event
) -> None:
    loop = asyncio.get_running_loop()
    # Each mitmproxy hook is a task. Started eagerly, one that does not wait costs no turn of the loop.
    loop.set_task_factory(asyncio.eager_task_factory)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    host, port = listening.getsockname()[:2]
    service = Service(config, lane, hosts)
    service.guard.own_ports.add(port)
    access = Access(host, install_secret(), service.callers)
    runner = web.AppRunner(
        site.application(service, access),
        shutdown_timeout=0.1,
        read_bufsize=READ_BYTES,
        max_line_size=MAX_HEADER_BYTES,
        max_field_size=MAX_HEADER_BYTES,
        **SERVER_OPTIONS,
    )
    mitm = Mitm(Intercept(service), authority_for(hosts, paths.ca_dir()).folder)
    async with AsyncExitStack() as stack:
        await service.start()
        stack.push_async_callback(service.close)
        await mitm.start()
        stack.push_async_callback(mitm.close)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        assert runner.server
        server = await loop.create_server(Listener(service, access, mitm, runner.server).accept, sock=listening)
        stack.callback(server.close)
        if config.sessions.gc.enabled:
            stack.callback(asyncio.create_task(cleanup.run(config.sessions.gc, service.activity)).cancel)
        # What has been loaded by now lives for ever; scanning it again would stall a call for tens of milliseconds.
        gc.freeze()
        sys.setswitchinterval(SWITCH_SECONDS)
        gc.set_threshold(GC_ALLOCATIONS)
        logger.info("lane %s is listening on %s, %s", lane.name, authority(host, port), service.routes.describe())
        await asyncio.to_thread(stop.wait)


def _log_libraries() -> None:
    """Send the libraries' warnings to our log, except about malformed requests: those quote headers, hence keys."""
    logging.getLogger().handlers = logger.handlers
    logging.getLogger("aiohttp.server").addFilter(
        lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
    )
