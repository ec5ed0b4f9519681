"""Deciding what a request is to us: a step of a conversation, a side request that needs its view, or neither."""

from dataclasses import replace
from pathlib import Path

from bili_addon.config import ConfigError
from bili_addon.config.packs import load_pack
from bili_addon.fold import tools
from bili_addon.fold.history import Kind
from bili_addon.fold.meter import Meter
from bili_addon.fold.prompts import PACKS, Pack
from bili_addon.fold.view import Tool, View
from bili_addon.session.models import Model
from bili_addon.session.services import Services
from bili_addon.session.visit import Role, Visit
from bili_addon.store.states import Mark, State
from bili_addon.transport.call import Call
from bili_addon.wire import caller
from bili_addon.wire.request import Request

_NOBODY = State(Mark("", b"", b""), b"", 1, 1, b"", View(PACKS["default"], ()), Meter())
_TURNS_SEARCHED_FOR_CALLS = 50
_CHAT_SHARE = 0.6  # of its ceiling, from which a chat with no tools is taken up, so that a summary comes in time


async def admit(services: Services, call: Call, request: Request) -> Visit:
    wire, history, fields = request.wire, request.history, request.envelope.fields
    name = wire.model(fields, call.url)
    model = await services.models.describe(call, name, services.config.compress_for(call.url, call.intercepted, name))
    named = caller.conversation(request, call.headers, services.config.session_header)
    earlier = await _earlier(services, request, model, named)
    role = _role(call, request, model, earlier)
    if role is Role.UNTOUCHED:
        nobody = replace(_NOBODY, mark=Mark(named or "", b"", b""))
        return Visit(services, call, request, model, nobody, role, bool(named))
    if earlier is None:
        earlier = await services.succession.begin(history, named, _first_view(services, model, request))
    elif not earlier.view.tools and (ours := _our_tools(earlier.view.pack, request)):
        view = replace(earlier.view, tools=ours)
        earlier = replace(earlier, view=_after_new_prefix(view, model, request))
    history.number_from(earlier.base_ref)
    if role is Role.TURN:
        services.reader.remember(request)
    return Visit(services, call, request, model, earlier, role, bool(named))


async def _earlier(services: Services, request: Request, model: Model, named: str | None) -> State | None:
    history = request.history
    found = await services.lineage.find(history, named)
    known_turns = found.meter.turns if found else 1
    if not request.tools or len(history) <= known_turns + 1:
        return found
    heir = await services.succession.respelled(history, named, known_turns)
    return replace(heir, view=_after_new_prefix(heir.view, model, request)) if heir else found


def _role(call: Call, request: Request, model: Model, earlier: State | None) -> Role:
    generates = caller.generates(call.url)
    aside = not generates or caller.is_aside(request, call.headers) or _looks_aside(request, earlier)
    if not aside and (request.tools or earlier):
        return Role.TURN
    if earlier and (request.tools or earlier.view.folds):
        return Role.ASIDE
    if not generates or not _is_long(request, model, aside):
        return Role.UNTOUCHED
    return Role.ASIDE if aside else Role.TURN


def _looks_aside(request: Request, earlier: State | None) -> bool:
    """For clients that do not say so: a lone request for structured output, or an agent's history with no tools."""
    history = request.history
    if request.tools:
        lone = earlier is None and len(history) == 1 and len(request.tools) == 1
        return lone and request.wire.forces_a_tool(request.envelope.fields)
    newest = range(len(history))[-_TURNS_SEARCHED_FOR_CALLS:]
    return bool(earlier and earlier.view.tools) or any(history[index].of(Kind.CALL) for index in newest)


def _is_long(request: Request, model: Model, aside: bool) -> bool:
    ceiling = model.window * model.settings.max_context_limit
    if not aside:
        budget = model.settings.budget
        ceiling = min(ceiling, budget.of(model.window) if budget else ceiling) * _CHAT_SHARE
    return len(request.history) > 1 and request.weight / model.usual_bytes_per_token >= ceiling


def _first_view(services: Services, model: Model, request: Request) -> View:
    pack = _pack(services, model.settings.prompt_pack)
    view = View(pack, _our_tools(pack, request))
    return _after_new_prefix(view.noting(0, pack.guide) if pack.guide else view, model, request)


def _our_tools(pack: Pack, request: Request) -> tuple[Tool, ...]:
    return tools.fitting(tools.definitions(pack), request.room_for_tools) if request.tools else ()


def _after_new_prefix(view: View, model: Model, request: Request) -> View:
    """Adding our tools to an existing history voids its thinking, as a fold would."""
    turns = len(request.history)
    return replace(view, bare=turns) if turns > 1 and request.wire.binds_thinking(model.name) else view


def _pack(services: Services, name: str) -> Pack:
    try:
        return load_pack(name, services.lane.project or Path.cwd())
    except ConfigError as error:
        services.activity.warn(f"{error}. New conversations use the default pack")
        return PACKS["default"]
