"""GitHub Copilot CLI. With the user's own key it sends no session id."""

from bili_addon.dialects.client import Client, Markup, Session

CLIENT = Client(
    "copilot",
    sent_it=lambda sent: sent.header("x-interaction-type").startswith("conversation-"),
    session=lambda sent: Session(is_aside=sent.header("x-interaction-type") == "conversation-compaction"),
    markup=Markup(tags=("system_notification", "reminder")),
    resume_last="--continue",
)
