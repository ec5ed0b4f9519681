"""OpenHands. For models with no native tools, it returns output in the user's role."""

from bili_addon.dialects.client import Client, Markup
from bili_addon.fold.actions import Verb

CLIENT = Client(
    "openhands",
    tools={"task_tracker": Verb.PLAN},
    markup=Markup(
        tags=("REPOSITORY_INFO", "REPOSITORY_INSTRUCTIONS", "RUNTIME_INFORMATION", "EXTRA_INFO"),
        headings=(r"EXECUTION RESULT of \[[^\]\n]*\]:",),
    ),
)
