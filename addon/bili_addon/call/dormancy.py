"""Dormant tools: large tools of the client's that have long been unused, and so are declared in short.

A view names its dormant tools. The set is chosen when a conversation begins and at a fold, since changing it changes
the whole prefix. When the model calls one, we answer with its definition in a hidden round. From then on, for as long
as that answer is in view, the tool is awake and its calls reach the client.
"""

import re
import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from bili_addon.accounting import dormant_tools
from bili_addon.call.context import CallContext, CallState, Role
from bili_addon.fold.history import Kind, Part
from bili_addon.fold.view import LAYOUT, Round
from bili_addon.store import tool_uses
from bili_addon.store.database import StoreError
from bili_addon.store.workers import Store
from bili_addon.wire import schemas

_PRODUCT = re.compile(r"[\w.-]{1,40}(?=/)")  # of a User-Agent. Nothing else of it is stored, since it may hold anything
_WORTH_A_NEW_PREFIX = 12_000  # bytes: about what repays writing the tools, the system prompt and the head again
_UNRECORDED_TURNS, _UNWRITTEN_TURNS = 200, 20  # searched for uses: of a history that is new to us, and of any other


def client_of(context: CallContext) -> str:
    """The name under which a client's use of its tools is recorded."""
    product = _PRODUCT.match(context.call.headers.get("User-Agent", ""))
    return context.identity.client or context.lane.client or (product[0].lower() if product else "unknown")


async def with_new_prefix(state: CallState, store: Store, folded: bool) -> CallState:
    """The state with the dormant tools and the layout that it should have from this call on.

    Between folds that changes nothing, unless the user's settings now keep a dormant tool awake.
    """
    view, context = state.view, state.context
    if state.meter.fallback.plain:  # the provider has refused both
        return state
    begins = not context.earlier.meter.turns
    dormant = view.dormant
    if context.role is Role.TURN and (begins or folded):
        dormant = await _chosen(state, store, begins)
    if context.role is Role.TURN:
        dormant = tuple(name for name in dormant if not dormant_tools.kept_awake(name, state.model.settings))
    layout = LAYOUT if folded else view.layout
    if (dormant, layout) == (view.dormant, view.layout):
        return state
    voids_thinking = state.limits.binds_thinking and len(context.history) > 1
    bare = len(context.history) if voids_thinking else view.bare
    now, when_idle = (
        request and replace(request, view=replace(request.view, dormant=dormant, layout=layout, bare=bare))
        for request in (state.summary_request, state.idle_request)
    )
    view = replace(view, dormant=dormant, layout=layout, bare=bare)
    return replace(state, view=view, summary_request=now, idle_request=when_idle)


def asleep(state: CallState, rounds: Iterable[Round] = ()) -> set[str]:
    """The dormant tools whose definitions the model cannot see. `rounds` are those of the reply in progress."""
    view, context = state.view, state.context
    names = set(context.request.dormant_among(view.dormant))
    if not names:
        return names
    in_view = [
        round_
        for index, patch in view.patches.items()
        if patch.protocol == context.wire.name and (view.cut <= index < len(context.history) or index in view.kept)
        for round_ in patch.rounds
    ]
    answers = [answer for round_ in (*in_view, *rounds) for answer in round_.answers if answer.tool in names]
    return names - {answer.tool for answer in answers if answer.text == _definition(context, answer.tool)}


def wake(call: Part, context: CallContext, again: bool) -> Part:
    """The answer to a call of a sleeping tool. `again` says that the same reply has called it before."""
    text = (
        f"This call was not run either. `{call.tool}` is defined above." if again else _definition(context, call.tool)
    )
    return Part(Kind.RESULT, text, call.call_id, call.tool)


def _definition(context: CallContext, name: str) -> str:
    """The text that wakes a tool. It is also how a tool is known to be awake."""
    return (
        f"This call was not run: `{name}` was dormant. It is awake now, and its full definition follows. "
        f"To use it, call it again with the arguments that it takes.\n\n"
        f"{schemas.in_full(context.request.plain_functions[name])}"
    )


async def _chosen(state: CallState, store: Store, begins: bool) -> tuple[str, ...]:
    """The tools that should be dormant. At a fold the old set stays, unless one was used or much more can be saved."""
    request, before = state.context.request, state.view.dormant
    # Where requests are counted and not tokens, waking a tool would cost and its sleep would save nothing.
    if not state.model.settings.dormant_tools or state.model.counts_requests:
        return ()
    large = [name for name in request.plain_functions if request.dormant_saving(name) >= dormant_tools.LEAST_SAVING]
    if not large:
        return ()
    with suppress(StoreError):
        await store.caught_up()
        idle = await store.read(lambda db: _idle(db, state, large))
        idle -= _recently_called(state.context, _UNRECORDED_TURNS if begins else _UNWRITTEN_TURNS)
        gain = sum(map(request.dormant_saving, idle.difference(before)))
        if begins or gain >= _WORTH_A_NEW_PREFIX or not idle.issuperset(before):
            return tuple(name for name in large if name in idle)
    return before


def _idle(db: sqlite3.Connection, state: CallState, names: list[str]) -> set[str]:
    """Those of these tools that the client has long left unused."""
    client = client_of(state.context)
    records, imported = tool_uses.of_client(db, client), tool_uses.imported_calls(db, client)
    known = (records.get(name) or tool_uses.ToolRecord(client, name) for name in names)
    wanted = (tool for tool in known if not dormant_tools.kept_awake(tool.name, state.model.settings))
    return {tool.name for tool in wanted if dormant_tools.long_unused(tool, imported, state.context.at)}


def _recently_called(context: CallContext, turns: int) -> set[str]:
    """The tools that the newest turns call. The record lags behind, and lacks what happened without us."""
    history = context.history
    newest = range(len(history))[-turns:]
    return {call.tool for index in newest for call in history[index].of(Kind.CALL)}
