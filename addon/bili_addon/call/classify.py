"""The one place that decides what a request is: no model call, one that must pass untouched, or which role it has."""

from bili_addon.call.context import Role
from bili_addon.config import Config
from bili_addon.dialects import Identity, identify, markup
from bili_addon.fold import tools
from bili_addon.fold.history import Kind
from bili_addon.lane import Lane
from bili_addon.models.registry import Model
from bili_addon.store.states import State
from bili_addon.transport.call import Call
from bili_addon.wire import WIRES, caller, wire_for
from bili_addon.wire.base import Unreadable, Wire
from bili_addon.wire.request import Request

_TURNS_SEARCHED_FOR_CALLS = 50
_CHAT_SHARE = 0.6  # of its ceiling, from which a chat with no tools is taken up, so that a summary comes in time


class AlreadyManaged(Unreadable):
    """The request already declares a compressor's tools."""

    def __init__(self) -> None:
        super().__init__("another compressor manages it")


class ThreadContinued(Exception):
    """The request holds only what is new in an Anthropic message thread."""


def wire_at(config: Config, url: str, intercepted: bool) -> Wire | None:
    """The protocol that is spoken at this URL, by the user's setting or else by its path."""
    _, provider = config.provider_for(url, intercepted) or ("", None)
    return WIRES[provider.protocol] if provider and provider.protocol else wire_for(url)


def wire_of(config: Config, call: Call) -> Wire | None:
    """The protocol of a model call. None for any other request."""
    if call.method != "POST":
        return None
    return WIRES[call.protocol] if call.protocol else wire_at(config, call.url, call.intercepted)


def check_editable(config: Config, call: Call) -> None:
    """Raises `Unreadable` for a model call that must not be changed, whatever its body holds."""
    _, provider = config.provider_for(call.url, call.intercepted) or ("", None)
    if config.passthrough or (provider and provider.passthrough):
        raise Unreadable("passthrough is set")
    if caller.signs_body(call.headers):
        raise Unreadable("its body is signed")


def check_foldable(request: Request) -> None:
    """Raises for a request that holds a history which is not ours to fold."""
    if tools.is_managed(request.tools):
        raise AlreadyManaged
    if caller.continues_thread(request.envelope.fields):
        raise ThreadContinued


def identity_of(config: Config, lane: Lane, call: Call, request: Request) -> Identity:
    """Which client sent a request, and for which of its sessions."""
    fields, opening_hash = request.wire.inner(request.envelope.fields), request.history.spans[0].hash
    return identify(call.headers, fields, config.session_header, opening_hash, lane.client)


def role_of(call: Call, request: Request, model: Model, earlier: State | None, identity: Identity) -> Role:
    """What a request is to its conversation. `earlier` is the state that its history continues, if there is one."""
    generates = caller.generates(call.url)
    declared_aside = identity.is_aside or caller.is_aside(request) or _ends_in_a_side_request(request)
    is_side_request = not generates or declared_aside or _looks_aside(request, earlier)
    if not is_side_request:
        is_taken_up = request.tools or earlier or _is_long(request, model, is_side_request)
        return Role.TURN if is_taken_up else Role.STANDALONE
    # It gets its conversation's view where that keeps the cached prefix, or where it might not fit without one.
    shares_the_view = earlier and (request.tools or earlier.view.folds)
    needs_a_view = generates and _is_long(request, model, is_side_request)
    return Role.ASIDE if shares_the_view or needs_a_view else Role.STANDALONE


def _ends_in_a_side_request(request: Request) -> bool:
    messages = request.history[len(request.history) - 1].of(Kind.SAID, Kind.REMINDER)
    return bool(messages) and markup.is_side_request(messages[-1].text)


def _looks_aside(request: Request, earlier: State | None) -> bool:
    """Whether its shape shows a side request: one lone forced tool, or an agent's history sent with no tools."""
    history = request.history
    if request.tools:
        lone = earlier is None and len(history) == 1 and len(request.tools) == 1
        return lone and request.wire.forces_a_tool(request.envelope.fields)
    if earlier and earlier.view.tools:
        return True
    newest = range(len(history))[-_TURNS_SEARCHED_FOR_CALLS:]
    return any(history[index].of(Kind.CALL) for index in newest)


def _is_long(request: Request, model: Model, is_side_request: bool) -> bool:
    """Whether a history that we would otherwise leave alone is nearing the window, or the user's budget."""
    ceiling = model.window * model.settings.max_context_limit
    if not is_side_request:
        if budget := model.settings.budget:
            ceiling = min(ceiling, budget.of(model.window))
        ceiling *= _CHAT_SHARE
    return len(request.history) > 1 and request.nbytes / model.usual_bytes_per_token >= ceiling
