"""Kimi Code, and the older kimi-cli."""

import re

from bili_addon.dialects.client import Client, Compaction, Markup, Sent, Session
from bili_addon.fold.actions import Verb

_SUBAGENT = re.compile(r'"agent_role":\s*"subagent"')
_COMPACTS = re.compile(r'"step_reason":\s*"compact')


def _session(sent: Sent) -> Session:
    """A sub-agent sends its parent's id and none of its own."""
    step = sent.header("x-msh-client-metadata")
    return Session(
        key=sent.field("metadata", "user_id") or sent.field("prompt_cache_key"),
        is_subagent=bool(_SUBAGENT.search(step)),
        is_aside=bool(_COMPACTS.search(step)),
    )


CLIENT = Client(
    "kimi",
    user_agent="kimi-code|KimiCLI/",
    sent_it=lambda sent: bool(sent.header("x-msh-client-metadata")),
    session=_session,
    tools={"TodoList.todos": Verb.PLAN, "SetTodoList": Verb.PLAN},
    markup=Markup(
        notices=('<notification id="', '<cron-fire jobId="'),
        handovers=("The conversation so far has been compacted",),
        side_requests=("You are about to run out of context",),
        skills=(r"Skill tool loaded [^\n]*\s+<skill-loaded [^\n]*",),
        quotes=(
            r'(?:<system>[^<]*</system>\s*)?Tool "[^"]*" was not run because [^\n]*? (?:User feedback|Reason): (.+)',
            r"User rejected the plan\. Feedback:\s*(.+)",
            r"(?:<system>ERROR: )?The tool call is rejected by the user\. User feedback: (.+?)(?:</system>)?\Z",
        ),
    ),
    compaction=Compaction(share=0.85, reserve=50_000),
    resume="--session {session}",
    resume_last="--continue",
)
