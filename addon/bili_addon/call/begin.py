"""Beginning a history that continues no stored state.

The history                        is hung under     and is shown of it
opens on the client's summary      the old history   rules, task log, checkpoint, the user's words
is a sub-agent's, or a new task    the old history   nothing, though it may search
is the first of `--from`           that one          the same, with its summaries and its last exchange
is any other                       nothing
"""

import sqlite3
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from bili_addon.config import ConfigError
from bili_addon.config.packs import load_pack
from bili_addon.conversations.owners import Owners, is_of_session, subagent_id
from bili_addon.conversations.replies import RecentReplies
from bili_addon.conversations.succession import Succession, first_state, following
from bili_addon.dialects import ANY_CLIENT, Identity
from bili_addon.fold import tools
from bili_addon.fold.carry import carried_over, without_compaction_request
from bili_addon.fold.history import Kind, Part, Turn
from bili_addon.fold.limits import Limits
from bili_addon.fold.prompts import PACKS, Pack
from bili_addon.fold.view import Tool, View
from bili_addon.lane import Lane
from bili_addon.models.registry import Model
from bili_addon.store import answers, states
from bili_addon.store.database import StoreError
from bili_addon.store.originals import Originals
from bili_addon.store.states import State
from bili_addon.store.workers import Store
from bili_addon.transport.call import Call
from bili_addon.wire.request import Request

_MOST_TURNS_CARRIED = 2000  # that are read for it; an imported conversation has never been folded


@dataclass(frozen=True)
class Arrival:
    """A request, with what is known of it before its conversation is."""

    call: Call
    request: Request
    model: Model
    identity: Identity
    project: str
    named: str | None  # the conversation that the client's id stands for in this project
    declared_parent: str  # likewise, if the client says that this is a sub-agent


@dataclass
class Beginnings:
    lane: Lane
    store: Store
    owners: Owners
    succession: Succession
    replies: RecentReplies
    warn: Callable[[str], None]
    handed_off: bool = False  # a conversation has taken up `--from`, and gone on

    async def begin(self, arrival: Arrival, shifting: bool) -> tuple[State, str]:
        """The state before the history's first call, and its parent if it is a sub-agent's.

        A `shifting` history is an edited copy of a known one, and so has lost nothing that must be carried over.
        """
        history, named, view = arrival.request.history, arrival.named, self._first_view(arrival)
        parent = arrival.declared_parent or self._delegator(arrival)
        before = await self.succession.predecessor(history, named)
        if before is None or self.owners.is_foreign(before.state.key.conversation, arrival.project):
            state = first_state(named, view)
            is_main = not parent and not arrival.identity.is_subagent
            return await self._from_hand_off(arrival, state) if is_main else state, parent
        old = before.state
        if before.compacted and not is_of_session(parent, named):
            state = following(old, view, old.meter.notices.recall_from)
            if not shifting and len(history) < max(old.meter.turns, 2):
                state = await self._carrying(arrival, old, state, hand_off=False)
            return state, parent or self.owners.parent_of(old.key.conversation)
        state = following(old, view, recall_from=old.next_ref)
        if not parent and self.replies.awaits_a_tool(old):
            parent = old.key.conversation
        if named and is_of_session(parent, named):
            state = renamed(state, subagent_id(named, history.spans[0].hash))
        return state, parent

    def _first_view(self, arrival: Arrival) -> View:
        try:
            pack = load_pack(arrival.model.settings.prompt_pack, arrival.call.folder or Path.cwd())
        except ConfigError as error:
            self.warn(f"{error}. New conversations use the default pack")
            pack = PACKS["default"]
        view = View(pack, _our_tools(pack, arrival.request))
        if pack.guide:
            view = view.with_notice(0, pack.guide)
        return after_new_prefix(view, arrival.request, arrival.model)

    def _delegator(self, arrival: Arrival) -> str:
        """The conversation of this project that has just handed the history's first message to a tool, if one has."""
        history = arrival.request.history
        if len(history) > 1:
            return ""
        callers = (state.key.conversation for state in self.replies.delegating(history[0]))
        return next((caller for caller in callers if not self.owners.is_foreign(caller, arrival.project)), "")

    async def _from_hand_off(self, arrival: Arrival, fresh: State) -> State:
        """The state that starts from the conversation which `--from` named, or `fresh` if this one is not to."""
        if self.handed_off or not self.lane.continues or arrival.call.folder != self.lane.project:
            return fresh
        with suppress(StoreError):
            if source := await self.store.read(lambda db: states.latest(db, self.lane.continues)):
                state = renamed(following(source, fresh.view, recall_from=0), fresh.key.conversation)
                return await self._carrying(arrival, source, state, hand_off=True)
        self.warn("the conversation that --from names could not be read, so this one starts without it")
        return fresh

    async def _carrying(self, arrival: Arrival, old: State, new: State, hand_off: bool) -> State:
        """The new state with what is still in force of the old."""

        def carry(db: sqlite3.Connection) -> View:
            opening, *later = old.view.shown(old.meter.turns)
            turns = list(Originals(db, old.tip).at([opening, *later[-_MOST_TURNS_CARRIED:]]).values())
            answer = answers.load(db, old.key.conversation, old.tip)
            if not hand_off:
                turns = without_compaction_request(turns, answer, arrival.request.history)
            elif answer:
                turns.append(Turn([Part(Kind.PROSE, answer, ref=old.next_ref - 1)], ANY_CLIENT))
            return carried_over(old.view, turns, new.view, Limits(arrival.model.window), hand_off)

        with suppress(StoreError):
            view = await self.store.read(carry)
            return replace(new, view=view, meter=replace(new.meter, calendar=old.meter.calendar))
        return new


def renamed(state: State, conversation: str) -> State:
    return replace(state, key=replace(state.key, conversation=conversation))


def with_our_tools(view: View, request: Request, model: Model) -> View:
    """The view with our tools, if it has none so far and the request has room for them."""
    if view.tools or not (ours := _our_tools(view.pack, request)):
        return view
    return after_new_prefix(replace(view, tools=ours), request, model)


def after_new_prefix(view: View, request: Request, model: Model) -> View:
    """The view without the history's thinking, where that is signed against a prefix that we are about to change."""
    turns = len(request.history)
    return replace(view, bare=turns) if turns > 1 and model.binds_thinking_on(request.wire) else view


def _our_tools(pack: Pack, request: Request) -> tuple[Tool, ...]:
    return tools.fitting(tools.definitions(pack), request.room_for_tools) if request.tools else ()
