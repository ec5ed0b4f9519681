"""What clients say about a request: which session it belongs to, and whether it is a step of the conversation."""

import json
import re
from collections.abc import Mapping
from hashlib import blake2b

from bili_addon.fold.history import Json, encode

# Codex shares `session-id` with its sub-agents, so its `thread-id` comes first.
_SESSION_HEADERS = (
    *("x-claude-code-session-id", "thread-id", "x-opencode-session-id", "x-grok-session-id", "x-grok-conv-id"),
    *("x-mavis-session-id", "x-session-affinity", "x-session-id", "x-opencode-session", "session-id", "session_id"),
)
_COMPACTION = re.compile(r'"(step_reason|request_kind)":\s*"compact')


def conversation_id(fields: Json, headers: Mapping[str, str], session_header: str, opening_hash: bytes) -> str | None:
    """A hash of the client's session id, and of the sub-agent's where there is one."""
    metadata = fields["metadata"] if isinstance(fields.get("metadata"), dict) else {}
    # Elsewhere `user_id` names a person, not a session.
    user = metadata.get("user_id") if "session" in str(metadata.get("user_id")) else None
    ids = (
        *(headers.get(name) for name in (session_header, *_SESSION_HEADERS)),
        *(fields.get("session_id"), metadata.get("session_id"), metadata.get("sessionId"), user),
        fields.get("prompt_cache_key"),
    )
    if not (session := next(filter(None, ids), None)):
        return None
    agent = headers.get("x-claude-code-agent-id", "")
    if '"agent_role":"subagent"' in headers.get("x-msh-client-metadata", ""):
        agent = opening_hash.hex()
    return blake2b(encode(json.dumps([session, agent])), digest_size=6).hexdigest()


def is_aside(headers: Mapping[str, str]) -> bool:
    """Whether the client says that the reply will not join the history: a classifier, or its own compaction."""
    return (
        headers.get("x-claude-code-request-class") in ("auxiliary", "compaction")
        or headers.get("x-interaction-type") == "conversation-compaction"
        or any(_COMPACTION.search(headers.get(name, "")) for name in ("x-msh-client-metadata", "x-codex-turn-metadata"))
    )
