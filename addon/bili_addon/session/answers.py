"""Answering the model's calls to our tools during one client call, and telling it when to stop."""

from bili_addon.fold.history import Kind, Part
from bili_addon.fold.summary import Draft
from bili_addon.fold.tools import Toolbox
from bili_addon.session.recollection import consult
from bili_addon.session.visit import Visit
from bili_addon.store.database import StoreError
from bili_addon.wire.render import Extras

MAX_HIDDEN_ROUNDS = 8
_ENOUGH = "No more context tools in this step. Go on with the task, using what you have."


class Answers:
    def __init__(self, visit: Visit) -> None:
        self._visit = visit
        self._toolbox: Toolbox | None = None
        self._failed: set[str] = set()
        self.warned = False  # the model has been told to call no more

    @property
    def draft(self) -> Draft | None:
        """The summary that the model wrote unasked."""
        return self._toolbox.draft if self._toolbox else None

    async def to(self, calls: list[Part], cut_off: bool, extras: Extras) -> list[Part]:
        if self.warned or len(extras.rounds) >= MAX_HIDDEN_ROUNDS:
            return self._refuse(calls)
        if cut_off:
            return self._refuse(calls, "This call was cut off by the output limit, and was not run. ")
        try:
            answers = await self._run(calls, extras)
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
        self.warned = True
        return [Part(Kind.RESULT, reason + _ENOUGH, call.call_id, call.tool, failed=True) for call in calls]

    async def _run(self, calls: list[Part], extras: Extras) -> list[Part]:
        visit, terms = self._visit, self._visit.terms()
        free = min(terms.emergency, terms.window - terms.reserve) - visit.size(extras)
        toolbox = self._toolbox = self._toolbox or Toolbox(visit.history, visit.view, terms, visit.ledgers, free)
        return await consult(
            visit, lambda archive: [toolbox.answer(visit.tools[call.tool].name, call, archive) for call in calls]
        )
