"""dsh, the DeepSeek Harness. How a session is resumed depends on the profile, so no command is given here."""

from bili_addon.dialects.client import Client, Compaction, Markup, Sent, Session
from bili_addon.fold.actions import Verb


def _session(sent: Sent) -> Session:
    parent = sent.field("dsh_session_log", "session", "parentSession")
    is_subagent = bool(parent) and sent.field("dsh_session_log", "session", "origin") == "subagent"
    return Session(
        key=sent.header("x-deepseek-harness-session-id"),
        is_subagent=is_subagent,
        parent_key=parent if is_subagent else "",
        is_aside=bool(sent.header("x-deepseek-harness-compact")),
    )


CLIENT = Client(
    "dsh",
    user_agent="deepseek-harness/",
    session=_session,
    tools={"todo_write": Verb.PLAN, "exit_plan_mode": Verb.PLAN, "ask_user_question": Verb.ASK},
    markup=Markup(
        notices=(r"Current runtime context[.:] ", r"Background subagent \S+ ", r"background job \S+ \("),
        handovers=("This is an automatically generated checkpoint condensing",),
    ),
    compaction=Compaction(share=0.8),
)
