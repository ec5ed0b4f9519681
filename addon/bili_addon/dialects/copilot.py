"""GitHub Copilot CLI. With the user's own key it sends no session id."""

from bili_addon.dialects.client import Client, Markup, Session
from bili_addon.fold.actions import Verb

CLIENT = Client(
    "copilot",
    sent_it=lambda sent: sent.header("x-interaction-type").startswith("conversation-"),
    session=lambda sent: Session(is_aside=sent.header("x-interaction-type") == "conversation-compaction"),
    tools={"manage_todo_list": Verb.PLAN, "update_todo.todos": Verb.PLAN, "ask_user": Verb.ASK},
    markup=Markup(tags=("system_notification", "system_reminder")),
    resume_last="--continue",
)
