"""Finding the conversation that a request belongs to, or beginning one.

A request continues the state whose history it holds, whatever id it bears. Failing that, it may hold an edited or a
respelled copy of one. Otherwise its history is new, and `begin.py` takes over. Nothing is joined across projects
unless the request itself holds the history.
"""

from collections.abc import Callable
from dataclasses import replace

from bili_addon.call import classify
from bili_addon.call.begin import Arrival, Beginnings, after_new_prefix, renamed, with_our_tools
from bili_addon.call.context import CallContext, Role
from bili_addon.config import Config
from bili_addon.conversations import edits
from bili_addon.conversations.edits import Edits
from bili_addon.conversations.lineage import Lineage
from bili_addon.conversations.owners import Owner, Owners, is_of_session
from bili_addon.conversations.replies import RecentReplies
from bili_addon.conversations.succession import Succession, first_state
from bili_addon.fold.history import Kind
from bili_addon.fold.prompts import PACKS
from bili_addon.fold.view import View
from bili_addon.lane import Lane
from bili_addon.models.registry import Model
from bili_addon.store.states import State, StateKey
from bili_addon.store.workers import Store
from bili_addon.transport.call import Call
from bili_addon.wire.fingerprint import has_unique_id
from bili_addon.wire.request import Request
from bili_addon.wire.transcript import Transcript

_NO_CONVERSATION = first_state(None, View(PACKS["default"], ()))
_TURNS_BEYOND_CHANCE = 10  # two projects may share a shorter history, as two runs of one script do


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
        self._config, self._lane = config, lane
        self._lineage, self._succession = lineage, succession
        self._owners = Owners(store)
        self._edits = Edits(store, replies)
        self._beginnings = Beginnings(lane, store, self._owners, succession, replies, warn)

    async def resolve(self, call: Call, request: Request, model: Model) -> CallContext:
        """The call's role, and the stored state that it goes on from."""
        identity, project = classify.identity_of(self._config, self._lane, call, request), str(call.folder or "")
        named = identity.conversation and self._owners.id_within(project, identity.conversation)
        parent = self._owners.id_within(project, identity.parent) if identity.parent else ""
        arrival = Arrival(call, request, model, identity, project, named, parent)
        earlier, shifting = await self._continued(arrival)
        role = classify.role_of(call, request, model, earlier, identity)
        if role is Role.STANDALONE:
            nobody = replace(_NO_CONVERSATION, key=StateKey(named or "", b"", b""))
            return CallContext(call, request, self._lane, role, identity, nobody)
        if earlier is None:
            earlier, parent = await self._beginnings.begin(arrival, shifting)
        else:
            earlier, parent = self._resumed(arrival, earlier)
        if shifting:
            earlier = replace(earlier, meter=edits.quiet(earlier.meter, len(request.history)))
        if role is Role.TURN:
            self._owners.note(earlier.key.conversation, Owner(project, parent))
        request.history.number_from(earlier.base_ref)
        return CallContext(call, request, self._lane, role, identity, earlier, parent)

    async def _continued(self, arrival: Arrival) -> tuple[State | None, bool]:
        """The state that the history continues, and whether the client shifts it in a way that we cannot follow."""
        request, named = arrival.request, arrival.named
        history = request.history
        found = await self._unchanged(arrival)
        known_turns = found.meter.turns if found else 0
        if len(history) <= known_turns + 1:
            return found, False
        edited = await self._edits.find(history, named, found)
        if edited and edited.followed and not self._is_foreign(edited.followed, arrival):
            return edited.followed, False
        if request.tools and len(history) > 2:
            heir = await self._succession.respelled(history, named, known_turns)
            # Under another id it holds all of the results too, which is proof enough where no project was recorded.
            if heir and (not self._is_foreign(heir, arrival) or self._owners.is_of_no_project(heir.key.conversation)):
                return replace(heir, view=after_new_prefix(heir.view, request, arrival.model)), False
        return found, edited is not None

    async def _unchanged(self, arrival: Arrival) -> State | None:
        """The state whose history this one holds as it was. Another project's counts only if that is no coincidence."""
        history, named = arrival.request.history, arrival.named
        if named != arrival.identity.conversation and named and not self._owners.of(named):
            named = arrival.identity.conversation  # the session may have been resumed in another folder
        found = await self._lineage.find(history, named)
        if found and self._is_foreign(found, arrival) and not _holds_beyond_chance(history, found):
            return None
        return found

    def _is_foreign(self, state: State, arrival: Arrival) -> bool:
        return self._owners.is_foreign(state.key.conversation, arrival.project)

    def _resumed(self, arrival: Arrival, earlier: State) -> tuple[State, str]:
        """The state under the id that it goes on with, which at a fork is a new one, and its parent."""
        conversation, request = earlier.key.conversation, arrival.request
        ids = (arrival.named, arrival.identity.conversation)
        if arrival.named and not any(is_of_session(conversation, named) for named in ids):
            earlier = renamed(earlier, arrival.named)
        if len(request.history) >= earlier.meter.for_model(arrival.model.name).fallback.paused_until:
            earlier = replace(earlier, view=with_our_tools(earlier.view, request, arrival.model))
        parent = arrival.declared_parent or self._owners.parent_of(earlier.key.conversation)
        if not parent and len(request.history) > 1:
            self._beginnings.handed_off = True
        return earlier, parent


def _holds_beyond_chance(history: Transcript, state: State) -> bool:
    """Whether the history holds all of the state's exactly, and that is long or has a provider's random call id."""
    turns = state.meter.turns
    if history.spans[turns - 1].hash != state.key.hash:
        return False
    newest = range(turns - 1, min(turns + 1, len(history)))
    return turns >= _TURNS_BEYOND_CHANCE or has_unique_id([call for at in newest for call in history[at].of(Kind.CALL)])
