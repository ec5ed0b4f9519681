"""Answering the model's hidden calls during one client call, and telling it when to stop."""

from bili_addon.call import dormancy
from bili_addon.call.archive import consult
from bili_addon.call.context import CallState
from bili_addon.fold import tools
from bili_addon.fold.archive import Archive
from bili_addon.fold.history import Kind, Part
from bili_addon.fold.summary import PendingSummary
from bili_addon.fold.tools.base import ToolInput
from bili_addon.store.database import StoreError
from bili_addon.store.workers import Store
from bili_addon.wire.render import Extras

MAX_HIDDEN_ROUNDS = 8
_ENOUGH = "No more context tools in this step. Go on with the task, using what you have."


class ToolAnswers:
    """Runs our tools and wakes the client's dormant ones."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._failed: set[str] = set()
        self._rounds = 0  # in which our own tools were called
        self.warned = False  # the model has been told to call no more
        self.summary: PendingSummary | None = None  # that the model wrote unasked

    async def to(self, calls: list[Part], state: CallState, extras: Extras, cut_off: bool) -> list[Part]:
        """One result for each call. `cut_off` says that the reply hit its output limit, so a call may be incomplete."""
        context = state.context
        ours = [call for call in calls if call.tool in context.tools]
        results = iter(await self._to_ours(ours, state, extras, cut_off) if ours else ())
        answers: list[Part] = []
        for call in calls:
            again = any(answer.tool == call.tool for answer in answers)
            answers.append(next(results) if call.tool in context.tools else dormancy.wake(call, context, again))
        return answers

    async def _to_ours(self, calls: list[Part], state: CallState, extras: Extras, cut_off: bool) -> list[Part]:
        """The results of calls to our own tools."""
        self._rounds += 1
        if self.warned or self._rounds > MAX_HIDDEN_ROUNDS:
            return self._refuse(calls)
        if cut_off:
            return self._refuse(calls, "This call was cut off by the output limit, and was not run. ")
        try:
            answers = await consult(state, self._store, lambda archive: self._run(calls, state, extras, archive))
        except StoreError:
            return self._refuse(calls, "The stored history cannot be read just now. ")
        for call, answer in zip(calls, answers, strict=True):
            if answer.failed and call.content in self._failed:
                answer.text += f"\nThe same call failed before. {_ENOUGH}"
                self.warned = True
            elif answer.failed:
                self._failed.add(call.content)
        return answers

    def _refuse(self, calls: list[Part], reason: str = "") -> list[Part]:
        """Results that run nothing, and tell the model to go on without our tools."""
        self.warned = True
        return [Part(Kind.RESULT, reason + _ENOUGH, call.call_id, call.tool, failed=True) for call in calls]

    def _run(self, calls: list[Part], state: CallState, extras: Extras, archive: Archive) -> list[Part]:
        """Run these calls in turn, each with the room that the others have left."""
        context, limits = state.context, state.limits
        free_tokens = min(limits.emergency, limits.window - limits.reserve) - state.tokens(extras)
        given = ToolInput(context.history, state.view, limits, state.ledgers, archive, free_tokens, self.summary)
        answers = []
        for call in calls:
            answer, given = tools.answer(context.tools[call.tool].name, call, given)
            answers.append(answer)
        self.summary = given.summary
        return answers
