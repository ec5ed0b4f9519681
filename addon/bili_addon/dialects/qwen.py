"""Qwen Code. It names its session only to DashScope."""

from bili_addon.dialects.client import Client, Compaction, Markup, Sent, Session
from bili_addon.fold.actions import Verb


def _session(sent: Sent) -> Session:
    """A prompt's id is `SESSION########N`, or `SESSION#AGENT#N` for a sub-agent."""
    _, _, rest = sent.field("metadata", "promptId").partition("#")
    agent = rest.partition("#")[0]
    return Session(sent.field("metadata", "sessionId"), is_subagent=bool(agent), agent=agent, agent_name=agent)


CLIENT = Client(
    "qwen",
    user_agent="QwenCode/",
    sent_it=lambda sent: bool(sent.field("metadata", "sessionId") and sent.field("metadata", "promptId")),
    session=_session,
    tools={"todo_write": Verb.PLAN},
    markup=Markup(
        side_requests=(r"\[SUGGESTION MODE: ", "You are the component that summarizes"),
        instructions=("--- Rule from: ",),
    ),
    compaction=Compaction(share=0.85),
    resume="--resume {session}",
    resume_last="--continue",
)
