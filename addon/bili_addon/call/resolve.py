"""Finding the conversation that a request belongs to, or beginning one."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from bili_addon.call import classify
from bili_addon.call.context import CallContext, Role
from bili_addon.config import Config, ConfigError
from bili_addon.config.packs import load_pack
from bili_addon.conversations.lineage import Lineage
from bili_addon.conversations.succession import Succession
from bili_addon.dialects import sessions
from bili_addon.fold import tools
from bili_addon.fold.meter import Meter
from bili_addon.fold.prompts import PACKS, Pack
from bili_addon.fold.view import Tool, View
from bili_addon.lane import Lane
from bili_addon.models.registry import Model
from bili_addon.store.states import State, StateKey
from bili_addon.transport.call import Call
from bili_addon.wire.request import Request

_NO_CONVERSATION = State(StateKey("", b"", b""), b"", 1, 1, b"", View(PACKS["default"], ()), Meter())


class Resolver:
    def __init__(
        self, config: Config, lane: Lane, lineage: Lineage, succession: Succession, warn: Callable[[str], None]
    ) -> None:
        self._config = config
        self._lane = lane
        self._lineage = lineage
        self._succession = succession
        self._warn = warn

    async def resolve(self, call: Call, request: Request, model: Model) -> CallContext:
        """The call's role, and the stored state that it goes on from."""
        history = request.history
        fields = request.wire.inner(request.envelope.fields)
        named = sessions.conversation_id(fields, call.headers, self._config.session_header, history.spans[0].hash)
        earlier = await self._continued(request, model, named)
        role = classify.role_of(call, request, model, earlier)
        if role is Role.STANDALONE:
            nobody = replace(_NO_CONVERSATION, key=StateKey(named or "", b"", b""))
            return CallContext(call, request, self._lane, role, bool(named), nobody)
        if earlier is None:
            earlier = await self._succession.begin(history, named, self._first_view(call, request, model))
        elif len(history) >= earlier.meter.for_model(model.name).fallback.paused_until:
            earlier = replace(earlier, view=with_our_tools(earlier.view, request, model))
        history.number_from(earlier.base_ref)
        return CallContext(call, request, self._lane, role, bool(named), earlier)

    async def _continued(self, request: Request, model: Model, named: str | None) -> State | None:
        """The state that the history continues, also where the client has respelled it."""
        history = request.history
        found = await self._lineage.find(history, named)
        known_turns = found.meter.turns if found else 1
        if not request.tools or len(history) <= known_turns + 1:
            return found
        heir = await self._succession.respelled(history, named, known_turns)
        return replace(heir, view=_after_new_prefix(heir.view, model, request)) if heir else found

    def _first_view(self, call: Call, request: Request, model: Model) -> View:
        try:
            pack = load_pack(model.settings.prompt_pack, call.folder or Path.cwd())
        except ConfigError as error:
            self._warn(f"{error}. New conversations use the default pack")
            pack = PACKS["default"]
        view = View(pack, _our_tools(pack, request))
        if pack.guide:
            view = view.with_notice(0, pack.guide)
        return _after_new_prefix(view, model, request)


def with_our_tools(view: View, request: Request, model: Model) -> View:
    """The view with our tools, if it has none so far and the request has room for them."""
    if view.tools or not (ours := _our_tools(view.pack, request)):
        return view
    return _after_new_prefix(replace(view, tools=ours), model, request)


def _our_tools(pack: Pack, request: Request) -> tuple[Tool, ...]:
    return tools.fitting(tools.definitions(pack), request.room_for_tools) if request.tools else ()


def _after_new_prefix(view: View, model: Model, request: Request) -> View:
    """The view without the history's thinking, where that is signed against a prefix that we are about to change."""
    turns = len(request.history)
    return replace(view, bare=turns) if turns > 1 and request.wire.binds_thinking(model.name) else view
