"""Cline. Its tools may be written in text, and most of what the user types after the task comes in a tool's result."""

from bili_addon.dialects.client import Client, Markup
from bili_addon.fold.actions import Verb

_TAG = "(?:feedback|answer|user_message)"
# The client may add its own details, or the files that the user mentioned, after the words.
_QUOTED = rf"<{_TAG}>\n?(.*?)\n?</{_TAG}>"
_INTRODUCTION = r"(?:The user (?:also |has )?(?:provided|denied|approved)|You seem to be having trouble)[^\n]{0,250}\n"

CLIENT = Client(
    "cline",
    user_agent="Cline/",
    # Each of these waits for the user, and its result is what they then typed.
    tools=dict.fromkeys(("ask_followup_question", "attempt_completion", "plan_mode_respond"), Verb.ASK),
    markup=Markup(
        notices=(r"\[ERROR\] You did not use a tool", r"\[TASK RESUMPTION\]", r"# (?:TODO LIST|task_progress) "),
        headings=(r"\[\w+(?: (?:for|in|to) .{0,4000}?)?\] Result:",),
        wrappers=(
            r"<task>((?:(?!</task>).)*+)</task>",
            rf"(?:{_INTRODUCTION})?<{_TAG}>((?:(?!</{_TAG}>).)*+)</{_TAG}>",
            r"\[TASK RESUMPTION\].*?<user_message>((?:(?!</?user_message>).)*+)</user_message>",
        ),
        quotes=(rf"(?:\[The user has switched to ACT MODE[^\n]*\s*)?(?:{_INTRODUCTION})?{_QUOTED}",),
        closing_quotes=(rf"\n{_INTRODUCTION}<feedback>((?:(?!</?feedback>).)*+)</feedback>\s*\Z",),
    ),
)
