"""pi. It names its session only on the Responses protocol, and to hosts that route by session."""

from bili_addon.dialects.client import Client, Compaction, Markup, Sent, Session


def _session(sent: Sent) -> Session:
    return Session(sent.header("x-session-affinity") or sent.header("session-id") or sent.field("prompt_cache_key"))


CLIENT = Client(
    "pi",
    user_agent=r"pi[/ ]",
    sent_it=lambda sent: sent.header("originator") == "pi",
    session=_session,
    markup=Markup(
        notices=(r"Ran `.*?`\n(?:```\n|\(no output\))",),
        handovers=(
            "The conversation history before this point was compacted into the following summary:",
            "The following is a summary of a branch that this conversation came back from:",
        ),
        headings=(r"Attached image\(s\) from tool result:",),
    ),
    compaction=Compaction(reserve=16_384),
    drops_unfinished_items=True,
    resume="--session {session}",
    resume_last="--continue",
)
