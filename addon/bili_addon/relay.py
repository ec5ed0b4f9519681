"""One client call in, one reply out. Whatever goes wrong in our own code, the call still goes upstream."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from aiohttp import web

from bili_addon import catalogue
from bili_addon.activity import SIDE_REQUEST, Activity
from bili_addon.config import Config
from bili_addon.fold import tools
from bili_addon.lane import Lane
from bili_addon.session import planning
from bili_addon.session.admission import admit
from bili_addon.session.hidden_loop import HiddenLoop
from bili_addon.session.services import Services
from bili_addon.session.visit import Role, Visit
from bili_addon.store.database import StoreError
from bili_addon.transport.call import Call
from bili_addon.transport.replies import error_reply, too_large
from bili_addon.upstream import Upstream
from bili_addon.wire import WIRES, caller, wire_for
from bili_addon.wire.anthropic import THREADS_DECLINED
from bili_addon.wire.base import TooDeep, Unreadable, Wire
from bili_addon.wire.encoding import TooLarge
from bili_addon.wire.responses.ids import ResponseIds

_NOT_FOLDED = "kept a request from being folded"


class Relay:
    def __init__(self, config: Config, upstream: Upstream, lane: Lane, activity: Activity) -> None:
        self._services = Services(config, upstream, lane, activity)
        self._response_ids = ResponseIds()

    async def start(self) -> None:
        if self._services.config.passthrough:
            return
        # Both are needed by the first call, and neither should delay the launch.
        self._services.store.write_later(lambda db: None)
        asyncio.get_running_loop().run_in_executor(None, catalogue.lookup, "", "")

    async def close(self) -> None:
        with suppress(StoreError):
            await self._services.close()

    async def caught_up(self) -> None:
        await self._services.store.caught_up()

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
            return error_reply(400, str(TooDeep()))
        except Unreadable as reason:
            services.activity.passed(str(reason))
            visit, outgoing = None, self._unfolded(call)
        except Exception:
            services.report_fault(_NOT_FOLDED)
            visit, outgoing = None, call
        if visit is None or not caller.generates(call.url):
            return await services.upstream.pass_through(outgoing, request)
        if visit.model.single_slot:
            services.forks.give_way(visit.model)
        loop = HiddenLoop(visit, request)
        response = await loop.run(outgoing)
        self._response_ids.note(visit.wire, loop.bodies, loop.rounds)
        return response

    def _unfolded(self, call: Call) -> Call:
        editable = not call.content_encoding and not caller.signs_body(call.headers)
        return replace(call, body=self._response_ids.corrected(call.body)) if editable else call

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
                self._services.activity.passed(SIDE_REQUEST)
            return await visit.upstream_call()
        except Exception:
            self._services.report_fault(_NOT_FOLDED)
            visit.fall_back()
            return await visit.upstream_call()


class _ThreadContinued(Exception):
    """The request holds only what is new in an Anthropic message thread."""
