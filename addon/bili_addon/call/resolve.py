"""Finding the conversation that a request belongs to, or beginning one.

A request continues the state whose history it holds, whatever id it bears. Failing that, it may hold an edited or a
respelled copy of one. Otherwise its history is new, and is a sub-agent's, the sequel to a client's compaction, a
hand-off, or a stranger to all others. Nothing is joined across projects unless the request itself holds the history.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from bili_addon.call import classify
from bili_addon.call.context import CallContext, Role
from bili_addon.config import Config, ConfigError
from bili_addon.config.packs import load_pack
from bili_addon.conversations import edits
from bili_addon.conversations.edits import Edits
from bili_addon.conversations.lineage import Lineage
from bili_addon.conversations.owners import Owner, Owners, is_of_session, subagent_id
from bili_addon.conversations.replies import RecentReplies
from bili_addon.conversations.succession import Succession, first_state, following
from bili_addon.dialects import Identity
from bili_addon.fold import tools
from bili_addon.fold.history import Kind
from bili_addon.fold.prompts import PACKS, Pack
from bili_addon.fold.view import Tool, View
from bili_addon.lane import Lane
from bili_addon.models.registry import Model
from bili_addon.store import states
from bili_addon.store.states import State, StateKey
from bili_addon.store.workers import Store
from bili_addon.transport.call import Call
from bili_addon.wire.fingerprint import has_unique_id
from bili_addon.wire.request import Request

_NO_CONVERSATION = first_state(None, View(PACKS["default"], ()))
_TURNS_BEYOND_CHANCE = 10  # two projects may share a shorter history, as two runs of one script do


@dataclass(frozen=True)
class _Arrival:
    """A request, with what is known of it before its conversation is."""

    call: Call
    request: Request
    model: Model
    identity: Identity
    project: str
    named: str | None  # the conversation that the client's id stands for in this project


class Resolver:
    def __init__(
        self,
        config: Config,
        lane: Lane,
        store: Store,
        lineage: Lineage,
        succession: Succession,
        replies: RecentReplies,
        warn: Callable[[str], None],
    ) -> None:
        self._config, self._lane, self._store, self._warn = config, lane, store, warn
        self._lineage, self._succession, self._replies = lineage, succession, replies
        self._owners = Owners(store)
        self._edits = Edits(store, replies)
        self._hand_off = lane.continues  # until the conversation that took it up has gone on

    async def resolve(self, call: Call, request: Request, model: Model) -> CallContext:
        """The call's role, and the stored state that it goes on from."""
        identity, project = classify.identity_of(self._config, self._lane, call, request), str(call.folder or "")
        named = identity.conversation and self._owners.id_within(project, identity.conversation)
        arrival = _Arrival(call, request, model, identity, project, named)
        earlier, shifting = await self._continued(arrival)
        role = classify.role_of(call, request, model, earlier)
        if role is Role.STANDALONE:
            nobody = replace(_NO_CONVERSATION, key=StateKey(named or "", b"", b""))
            return CallContext(call, request, self._lane, role, identity, nobody)
        if earlier is None:
            earlier, parent = await self._begun(arrival)
        else:
            earlier, parent = self._resumed(arrival, earlier)
        if shifting:
            earlier = replace(earlier, meter=edits.quiet(earlier.meter, len(request.history)))
        if role is Role.TURN:
            self._owners.note(earlier.key.conversation, Owner(project, parent))
        request.history.number_from(earlier.base_ref)
        return CallContext(call, request, self._lane, role, identity, earlier, parent)

    async def _continued(self, arrival: _Arrival) -> tuple[State | None, bool]:
        """The state that the history continues, and whether the client shifts it in a way that we cannot follow."""
        request, named = arrival.request, arrival.named
        history = request.history
        found = await self._unchanged(arrival)
        known_turns = found.meter.turns if found else 0
        if len(history) <= known_turns + 1:
            return found, False
        edited = await self._edits.find(history, named, found)
        if edited and edited.followed:
            return edited.followed, False
        if (
            request.tools
            and len(history) > 2
            and (heir := await self._succession.respelled(history, named, known_turns))
        ):
            return replace(heir, view=_after_new_prefix(heir.view, arrival.model, request)), False
        return found, edited is not None

    async def _unchanged(self, arrival: _Arrival) -> State | None:
        """The state whose history this one holds as it was. Another project's counts only if that is no coincidence."""
        history, named = arrival.request.history, arrival.named
        if named != arrival.identity.conversation and named and not self._owners.of(named):
            named = arrival.identity.conversation  # the session may have been resumed in another folder
        found = await self._lineage.find(history, named)
        if not found or not self._owners.is_foreign(found.key.conversation, arrival.project):
            return found
        turns = found.meter.turns
        calls = [call for turn in range(min(turns + 1, len(history)))[-2:] for call in history[turn].of(Kind.CALL)]
        return found if turns >= _TURNS_BEYOND_CHANCE or has_unique_id(calls) else None

    def _resumed(self, arrival: _Arrival, earlier: State) -> tuple[State, str]:
        """The state under the id that it goes on with, which at a fork is a new one, and its parent."""
        conversation, request = earlier.key.conversation, arrival.request
        ids = (arrival.named, arrival.identity.conversation)
        if arrival.named and not any(is_of_session(conversation, named) for named in ids):
            earlier = _named(earlier, arrival.named)
        if len(request.history) >= earlier.meter.for_model(arrival.model.name).fallback.paused_until:
            earlier = replace(earlier, view=with_our_tools(earlier.view, request, arrival.model))
        owner = self._owners.of(earlier.key.conversation)
        parent = self._declared_parent(arrival) or (owner.parent if owner else "")
        if not parent and len(request.history) > 1:
            self._hand_off = ""
        return earlier, parent

    async def _begun(self, arrival: _Arrival) -> tuple[State, str]:
        """The state before the first call of a new history, and its parent if it is a sub-agent's."""
        history, named = arrival.request.history, arrival.named
        view = self._first_view(arrival.call, arrival.request, arrival.model)
        before = await self._succession.predecessor(history, named)
        if before and self._owners.is_foreign(before.state.key.conversation, arrival.project):
            before = None
        parent = self._declared_parent(arrival) or self._delegator(arrival)
        if before and before.compacted and not (parent and is_of_session(parent, named)):
            heir = following(before.state, view, before.state.meter.notices.recall_from)
            owner = self._owners.of(heir.key.conversation)
            return heir, parent or (owner.parent if owner else "")
        if before:
            state = following(before.state, view, before.state.next_ref)
            if not parent and self._replies.awaits_a_tool(before.state):
                parent = state.key.conversation
            if named and is_of_session(parent, named):
                state = _named(state, subagent_id(named, history.spans[0].hash))
            return state, parent
        if not parent and not arrival.identity.is_subagent and (source := await self._handed_off(arrival)):
            return _named(following(source, view, recall_from=0), first_state(named, view).key.conversation), ""
        return first_state(named, view), parent

    def _declared_parent(self, arrival: _Arrival) -> str:
        parent = arrival.identity.parent
        return self._owners.id_within(arrival.project, parent) if parent else ""

    def _delegator(self, arrival: _Arrival) -> str:
        """The conversation of this project that has just handed the history's first message to a tool, if one has."""
        history = arrival.request.history
        callers = (state.key.conversation for state in self._replies.delegating(history[0]) if len(history) == 1)
        return next((caller for caller in callers if not self._owners.is_foreign(caller, arrival.project)), "")

    async def _handed_off(self, arrival: _Arrival) -> State | None:
        """The newest state of the conversation that `--from` named, if this one is to start from it."""
        source = self._hand_off
        if not source or arrival.call.folder != self._lane.project:
            return None
        return await self._store.read(lambda db: states.latest(db, source))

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


def _named(state: State, conversation: str) -> State:
    return replace(state, key=replace(state.key, conversation=conversation))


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
    return replace(view, bare=turns) if turns > 1 and model.binds_thinking_on(request.wire) else view
