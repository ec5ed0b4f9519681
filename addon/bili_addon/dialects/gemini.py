"""Gemini CLI. It names its session only under a Google login."""

from bili_addon.dialects.client import Client, Compaction, Markup, Session
from bili_addon.fold.actions import Verb

CLIENT = Client(
    "gemini",
    user_agent="GeminiCLI",
    session=lambda sent: Session(sent.field("session_id")),
    tools={"write_todos": Verb.PLAN, "activate_skill": Verb.SKILL, "load_skill": Verb.SKILL, "ask_user": Verb.ASK},
    markup=Markup(
        notices=(r"System: (?:Please continue|Potential loop detected)", r"I ran the following shell command:\n```"),
        handovers=(r"(?:<summary>\s*)?<state_snapshot>",),
        appendices=("--- Newly Discovered Project Context",),
        appendix_ends=("--- End Project Context ---",),
    ),
    compaction=Compaction(share=0.5),
    resume="--resume {session}",
    resume_last="--resume latest",
)
