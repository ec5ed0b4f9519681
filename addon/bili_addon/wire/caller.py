"""What a request says about who sends it and why."""

import json
import re
from collections.abc import Mapping
from hashlib import blake2b

from bili_addon.fold.history import Json, encode
from bili_addon.wire.request import Request

# Codex shares `session-id` with its sub-agents, so its `thread-id` comes first.
_SESSION_HEADERS = (
    *("x-claude-code-session-id", "thread-id", "x-opencode-session-id", "x-grok-session-id", "x-grok-conv-id"),
    *("x-mavis-session-id", "x-session-affinity", "x-session-id", "x-opencode-session", "session-id", "session_id"),
)
_COUNTING = re.compile(r"(/count_tokens|/input_tokens|:countTokens|count-tokens:rawPredict)/?$")
_COMPACTION = re.compile(r'"(step_reason|request_kind)":\s*"compact')
_SIGNED = re.compile(r"AWS4-|HMAC|^Signature ", re.IGNORECASE)
_BODY_DIGESTS = ("x-amz-content-sha256", "content-digest", "content-md5", "digest")
_LONG_CONTEXT = 1_000_000


def conversation(request: Request, headers: Mapping[str, str], session_header: str) -> str | None:
    """A hash of the client's session id, and of the sub-agent's where there is one."""
    fields = request.wire.inner(request.envelope.fields)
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
        agent = request.history.spans[0].hash.hex()
    return blake2b(encode(json.dumps([session, agent])), digest_size=6).hexdigest()


def counts_tokens(url: str) -> bool:
    return bool(_COUNTING.search(url.partition("?")[0]))


def generates(url: str) -> bool:
    return not counts_tokens(url) and not url.partition("?")[0].rstrip("/").endswith("/responses/compact")


def is_aside(request: Request, headers: Mapping[str, str]) -> bool:
    """Whether the reply will not become part of the history: a classifier, a probe, the client's own compaction."""
    return (
        headers.get("x-claude-code-request-class") in ("auxiliary", "compaction")
        or headers.get("x-interaction-type") == "conversation-compaction"
        or any(_COMPACTION.search(headers.get(name, "")) for name in ("x-msh-client-metadata", "x-codex-turn-metadata"))
        or any(part.tool == "compaction_trigger" for part in request.history[len(request.history) - 1].parts)
        or "compaction" in request.envelope.fields
        or (request.envelope.output_limit == 1 and not request.wire.reserves_output)
    )


def signs_body(headers: Mapping[str, str]) -> bool:
    return bool(_SIGNED.search(headers.get("authorization", ""))) or any(name in headers for name in _BODY_DIGESTS)


def continues_thread(fields: Json) -> bool:
    return isinstance(thread := fields.get("thread"), dict) and thread.get("type") == "continue"


def declared_window(headers: Mapping[str, str]) -> int | None:
    return _LONG_CONTEXT if "context-1m" in headers.get("anthropic-beta", "") else None
