"""Hermes Agent. Its requests bear no name, and it names its session only to OpenRouter and to ChatGPT."""

from bili_addon.dialects.client import Client, Compaction, Markup, Session
from bili_addon.fold.actions import Verb

_INTERJECTION = r"\[OUT-OF-BAND USER MESSAGE[^\]\n]*\]"
_INTERJECTION_END = "/OUT-OF-BAND USER MESSAGE]"

CLIENT = Client(
    "hermes",
    session=lambda sent: Session(sent.field("session_id") or sent.header("session_id")),
    tools={"todo.todos": Verb.PLAN, "skill_view": Verb.SKILL, "clarify": Verb.ASK},
    markup=Markup(
        tags=("memory-context",),
        notices=(
            r"\[IMPORTANT: (?:Background process|MCP servers have been reloaded)",
            r"\[ASYNC DELEGATION ",
            r"\[System: (?:Continue now|The previous response|Your previous|You edited code)",
        ),
        handovers=(r"\[CONTEXT COMPACTION", r"\[Your active task list was preserved"),
        closing_quotes=(rf"\n{_INTERJECTION}((?:(?!OUT-OF-BAND).)*)\[{_INTERJECTION_END}(?=\s*(?:\Z|\[OUT-OF-BAND))",),
        appendices=(_INTERJECTION,),
        appendix_ends=(_INTERJECTION_END,),
    ),
    compaction=Compaction(share=0.75, large=(512_000, Compaction(share=0.5))),
    resume="--resume {session}",
    resume_last="--continue",
)
