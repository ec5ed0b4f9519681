"""One client call in, one reply out. Whatever goes wrong in our own code, the call still goes upstream."""

import asyncio
import json
import logging
from collections import OrderedDict
from contextlib import suppress
from dataclasses import replace

from aiohttp import web

from bili_addon import catalogue
from bili_addon.activity import Activity
from bili_addon.config import Config
from bili_addon.fold import tools
from bili_addon.lane import Lane
from bili_addon.session import planning
from bili_addon.session.admission import admit
from bili_addon.session.hidden_loop import HiddenLoop
from bili_addon.session.services import Services
from bili_addon.session.visit import Role, Visit
from bili_addon.store.database import StoreError
from bili_addon.transport.replies import error_reply, too_large
from bili_addon.upstream import Call, Upstream
from bili_addon.wire import WIRES, caller, wire_for
from bili_addon.wire.anthropic import THREADS_DECLINED
from bili_addon.wire.base import Unreadable, Wire
from bili_addon.wire.encoding import TooLarge

logger = logging.getLogger("bili")

_MOST_RENAMED = 256


class Relay:
    def __init__(self, config: Config, upstream: Upstream, lane: Lane, activity: Activity) -> None:
        self._services = Services(config, upstream, lane, activity)
        self._last_rounds: OrderedDict[bytes, bytes] = OrderedDict()

    async def start(self) -> None:
        if self._services.config.passthrough:
            return
        # Both are needed by the first call, and neither should delay the launch.
        self._services.store.write_later(lambda db: None)
        asyncio.get_running_loop().run_in_executor(None, catalogue.lookup, "", "")

    async def close(self) -> None:
        with suppress(StoreError):
            await self._services.close()

    def unmatched_providers(self) -> list[str]:
        return self._services.config.unmatched_providers()

    async def serve(self, call: Call, request: web.BaseRequest) -> web.StreamResponse:
        services = self._services
        try:
            wire = self._wire(call)
            visit = await self._admit(wire, call) if wire else None
            outgoing = await self._prepare(visit) if visit else call
        except _ThreadContinued:
            return web.json_response(THREADS_DECLINED, status=400)
        except TooLarge:
            return too_large()
        except RecursionError:
            return error_reply(400, "the request's JSON is nested too deeply")
        except Unreadable as reason:
            services.activity.passed(str(reason))
            visit, outgoing = None, self._pointing_at_last_round(call)
        except Exception:
            self._report_fault()
            visit, outgoing = None, call
        if visit is None or not caller.generates(call.url):
            return await services.upstream.pass_through(outgoing, request)
        if visit.model.single_slot:
            services.forks.give_way(visit.model)
        loop = HiddenLoop(visit, request)
        response = await loop.run(outgoing)
        self._note_rounds(visit, loop)
        return response

    def _wire(self, call: Call) -> Wire | None:
        config = self._services.config
        _, provider = config.provider_for(call.url, call.intercepted) or ("", None)
        forced = call.protocol or (provider.protocol if provider else None)
        wire = WIRES[forced] if forced else wire_for(call.url)
        if call.method != "POST" or wire is None:
            return None
        if config.passthrough or (provider and provider.passthrough):
            raise Unreadable("passthrough is set")
        if caller.signs_body(call.headers):
            raise Unreadable("its body is signed")
        return wire

    async def _admit(self, wire: Wire, call: Call) -> Visit:
        request = await self._services.reader.read(wire, call)
        if tools.is_managed(request.tools):
            self._services.activity.warn("another compressor is already in the path, so its calls pass untouched")
            raise Unreadable("another compressor manages it")
        if caller.continues_thread(request.envelope.fields):
            raise _ThreadContinued
        return await admit(self._services, call, request)

    async def _prepare(self, visit: Visit) -> Call:
        try:
            await planning.prepare(visit)
            if visit.role is Role.UNTOUCHED:
                self._services.activity.passed("a side request, or a short one with no tools")
            return await visit.upstream_call()
        except Exception:
            self._report_fault()
            visit.view, visit.meter, visit.ask = visit.earlier.view, visit.earlier.meter, None
            return await visit.upstream_call()

    def _report_fault(self) -> None:
        logger.exception("a request went out with no new fold")
        self._services.activity.warn("a fault in bili kept a request from being folded; the log has the details")

    def _note_rounds(self, visit: Visit, loop: HiddenLoop) -> None:
        """A spliced stream bears its first round's id, but the provider's stored history ends with the last."""
        if len(loop.bodies) > 1 and visit.wire.name == "responses":
            first, last = (json.dumps(body.get("id")).encode() for body in (loop.bodies[0], loop.bodies[-1]))
            self._last_rounds[first] = last
            if len(self._last_rounds) > _MOST_RENAMED:
                self._last_rounds.popitem(last=False)

    def _pointing_at_last_round(self, call: Call) -> Call:
        pointer = caller.previous_response(call.body) if self._last_rounds else b""
        if pointer not in self._last_rounds or caller.signs_body(call.headers):
            return call
        return replace(call, body=call.body.replace(pointer, self._last_rounds[pointer]))


class _ThreadContinued(Exception):
    """The request holds only what is new in an Anthropic message thread."""
