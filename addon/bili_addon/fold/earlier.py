"""How a model is shown the project's other conversations, and how that is taken back when it changes provider.

Our tools' answers stay in a conversation's view. So all that comes from other conversations stands under a heading that
names their provider, and a call to any other provider goes without it.
"""

import re
from dataclasses import replace

from bili_addon.fold.history import Part
from bili_addon.fold.prompts import FROM_US
from bili_addon.fold.view import Round, View

_OPENING = "[From other conversations of this project"
_HEADING = re.compile(re.escape(_OPENING) + r", held with (?P<provider>\S+?)[:;] ")
_WITHHELD = "[What was found in other conversations is left out, as they were held with another provider.]"


def with_notice(view: View, search_tool: str) -> View:
    """A new conversation's view, with one line that says what it can search. It quotes nothing, not even a title."""
    notice = f"{FROM_US} This project has earlier conversations, which {search_tool} searches too.]"
    return view if notice in view.patch(0).notices else view.with_notice(0, notice)


def heading(provider: str, detail: str) -> str:
    """Goes above all text from other conversations. `provider` is empty if any may see them."""
    return f"{_OPENING}, held with {provider}: {detail}]" if provider else f"{_OPENING}: {detail}]"


def for_provider(view: View, provider: str) -> View:
    """The view without what was found in conversations that were held with another provider."""
    for index, patch in view.patches.items():
        if any(_cut_at(answer, provider) is not None for round_ in patch.rounds for answer in round_.answers):
            rounds = tuple(_withholding(round_, provider) for round_ in patch.rounds)
            view = view.with_patch(index, replace(patch, rounds=rounds))
    return view


def _withholding(round_: Round, provider: str) -> Round:
    answers = list(round_.answers)
    for position, answer in enumerate(answers):
        if (cut := _cut_at(answer, provider)) is not None:
            answers[position] = replace(answer, text=answer.text[:cut] + _WITHHELD, media=())
    return replace(round_, answers=tuple(answers))


def _cut_at(answer: Part, provider: str) -> int | None:
    """Where the first heading for another provider begins."""
    if _OPENING not in answer.text:
        return None
    return next((found.start() for found in _HEADING.finditer(answer.text) if found["provider"] != provider), None)
