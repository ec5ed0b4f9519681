"""omp (Oh My Pi), which began as pi. On the Anthropic protocol it names its session as Claude Code does."""

from bili_addon.dialects.client import Client, Compaction, Markup, Sent, Session
from bili_addon.fold.actions import Verb

_SESSION_HEADERS = ("x-claude-code-session-id", "x-session-affinity", "session_id")


def _session(sent: Sent) -> Session:
    keys = (*map(sent.header, _SESSION_HEADERS), sent.field("prompt_cache_key"))
    return Session(next(filter(None, keys), ""))


CLIENT = Client(
    "omp",
    user_agent="omp/",
    session=_session,
    tools={"todo.op": Verb.PLAN, "ask.questions": Verb.ASK},
    markup=Markup(
        tags=("system-notice", "system-notification", "system-interrupt", "system-injection", "irc"),
        handovers=(
            "Prior model work/tool state available",
            "Context replaced. The <handoff> below",
            "Branch-return summary:",
        ),
    ),
    compaction=Compaction(share=0.85, reserve=16_384),
    resume="--resume {session}",
    resume_last="--continue",
)
