"""Codex."""

import re

from bili_addon.dialects.client import Client, Compaction, Markup, Sent, Session
from bili_addon.fold.actions import Verb

_AGENT_NAME = re.compile(r'"agent_name":\s*"([^"]*)"')
# A title is asked for in a thread of its own, with all the tools.
_ASIDE = re.compile(r'"request_kind":\s*"compact|"thread_source":\s*"(?:thread_title|\w*(?:recap|guardian))')


def _session(sent: Sent) -> Session:
    """Sub-agents share `session-id` and the cache key with their parent, so the thread comes first."""
    parent = sent.header("x-codex-parent-thread-id")
    turn = sent.header("x-codex-turn-metadata")
    name = _AGENT_NAME.search(turn) if parent else None
    return Session(
        key=sent.header("thread-id") or sent.header("session-id") or sent.field("prompt_cache_key"),
        is_subagent=bool(parent or sent.header("x-openai-subagent")),
        shares_key=False,
        agent_name=name[1] if name else "",
        parent_key=parent,
        is_aside=bool(_ASIDE.search(turn)),
    )


CLIENT = Client(
    "codex",
    user_agent="(?i)codex",
    sent_it=lambda sent: bool(sent.header("thread-id") or sent.header("x-codex-turn-metadata")),
    session=_session,
    tools={"update_plan": Verb.PLAN, "request_user_input": Verb.ASK},
    markup=Markup(
        tags=("subagent_notification", "user_shell_command", "hook_prompt"),
        notices=(r"# AGENTS\.md instructions\b.*</INSTRUCTIONS>\s*\Z", r"</?image(?: name=[^<>]*)?>\s*\Z"),
        handovers=("Another language model started to solve this problem",),
        skills=(r"<skill>\s*<name>[^<]*</name>",),
        topics={"^<environment_context>": "environment", "^NEW_TASK from .*": ""},
    ),
    compaction=Compaction(share=0.9, largest_window=272_000),
    drops_unfinished_items=True,
    resume="resume {session}",
    resume_last="resume --last",
)
