"""The proxy process: one listening socket, served until it is told to stop."""

import asyncio
import gc
import logging
import os
import signal
import socket
import sys
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError

from bili_addon import paths
from bili_addon.config import Config
from bili_addon.intercept import Intercept
from bili_addon.lane import Lane
from bili_addon.proxy import cleanup, site
from bili_addon.proxy.listener import Listener
from bili_addon.proxy.mitm import Mitm
from bili_addon.proxy.tether import Tether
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
UNNOTICED_SECONDS = 0.05  # a wait at the exit that nobody will notice


def serve(
    config: Config, lane: Lane, listening: socket.socket, hosts: frozenset[str], tether: Tether | None = None
) -> None:
    """Run until a signal comes or, for a lane's proxy, until its keeper dismisses it. The log must have been set up."""
    os.umask(0o077)
    _log_libraries()
    asyncio.run(_serve(config, lane, listening, hosts, tether))


async def _serve(
    config: Config, lane: Lane, listening: socket.socket, hosts: frozenset[str], tether: Tether | None
) -> None:
    """Start the parts, serve, and close them in the opposite order."""
    loop = asyncio.get_running_loop()
    # Each mitmproxy hook is a task. Started eagerly, one that does not wait costs no turn of the loop.
    loop.set_task_factory(asyncio.eager_task_factory)
    signalled = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(signalled.set))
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
        if tether is None:
            await signalled.wait()
            return
        tether.say_serving()
        await _unless_signalled(asyncio.to_thread(tether.dismissed.wait), signalled)
        tether.dismissed.set()  # After a signal, this ends the thread that was waiting.
        server.close()
        if not signalled.is_set():
            await _unless_signalled(_finish_summaries(service, tether), signalled)


async def _finish_summaries(service: Service, tether: Tether) -> None:
    """Wait for the summaries that have been paid for. If that takes time, the launcher is told not to wait too."""
    finishing = asyncio.create_task(service.pipeline.finish_summaries())
    await asyncio.wait([finishing], timeout=UNNOTICED_SECONDS)
    if not finishing.done():
        logger.info("lane %s has ended, and its proxy stays to finish a summary", service.lane.name)
        tether.linger()
    await finishing


async def _unless_signalled(work: Coroutine[Any, Any, object], signalled: asyncio.Event) -> None:
    """Run `work` to its end, or until a signal comes."""
    tasks = [asyncio.create_task(work), asyncio.create_task(signalled.wait())]
    done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in pending:
        task.cancel()
    await asyncio.gather(*done)


def _log_libraries() -> None:
    """Send the libraries' warnings to our log, except about malformed requests: those quote headers, hence keys."""
    logging.getLogger().handlers = logger.handlers
    logging.getLogger("aiohttp.server").addFilter(
        lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
    )
