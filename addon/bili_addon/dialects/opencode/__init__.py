"""opencode."""

from bili_addon.dialects.client import Client, Compaction, Markup, Sent, Session
from bili_addon.fold.actions import Verb

_SESSION_HEADERS = ("x-opencode-session-id", "x-session-affinity", "x-session-id", "x-opencode-session")


def _session(sent: Sent) -> Session:
    parent = sent.header("x-opencode-parent-session-id") or sent.header("x-parent-session-id")
    key = next(filter(None, map(sent.header, _SESSION_HEADERS)), "")
    return Session(key, is_subagent=bool(parent), parent_key=parent)


CLIENT = Client(
    "opencode",
    user_agent="opencode/",
    sent_it=lambda sent: bool(sent.header("x-opencode-session-id") or sent.header("x-opencode-session")),
    session=_session,
    tools={"todowrite": Verb.PLAN, "todoread": Verb.PLAN, "skill": Verb.SKILL, "question": Verb.ASK},
    markup=Markup(
        notices=(
            r"ERROR: Cannot read [^\n]*\(this model does not support ",
            r'<task id="[^"]*" state="',
            r"The following tool was executed by the user\Z",
            r"What did we do so far\?\Z",
            r"Continue if you have next steps, or stop and ask",
            r"Summarize the task tool output above",
        ),
        headings=("Attached media from tool result:", r"Called the Read tool with the following input: [^\n]*"),
        quotes=(r"(?:Error: )?The user rejected permission to use this [^\n:]{0,80}feedback: (.+)",),
        instructions=("Instructions from: ",),
        topics={"(?i:operational mode has changed)": "mode"},
    ),
    compaction=Compaction(reserve=32_000),
    drops_unfinished_items=True,
    resume="--session {session}",
    resume_last="--continue",
)
