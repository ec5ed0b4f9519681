"""What Anthropic's Messages API refuses."""

import re
from itertools import groupby

from tests.mock.content import parts_of
from tests.mock.exchange import Refusal, require, require_unique

ATTRIBUTION = "x-anthropic-billing-header"
BINDING_BETA = "thinking-binding-controls-2026-08-01"
IDENTIFIER = re.compile(r"[a-zA-Z0-9_-]+")
MAX_MARKS = 4


def generation(model):
    found = re.search(r"claude-[a-z]+-(\d+)(?:[-.](\d)(?!\d))?", model)
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)


def binds_thinking(model):
    return generation(model) >= (5, 1)


def keeps_thinking(model):
    """Older models leave out all thinking before the user's last words. Other makers' are left to `Rules`."""
    return generation(model) == (0, 0) or generation(model) >= ((4, 5) if "opus" in model else (4, 6))


def check_scopes(body):
    """A cache entry for all users can only follow Claude Code's own tools, whose names are capitalised."""
    scopes = [(block.get("cache_control") or {}).get("scope") for block in parts_of(body.get("system") or [])]
    added = [tool for tool in body.get("tools", []) if tool.get("name", "").islower() and not tool.get("defer_loading")]
    require("global" not in scopes or not added, 'system: cache_control.scope "global" must not follow custom tools')


def check_citations(messages):
    blocks = [block for message in messages for block in parts_of(message["content"])]
    titles = [block.get("title") for block in blocks if block["type"] == "document"]
    for citation in (each for block in blocks if block["type"] == "text" for each in block.get("citations") or ()):
        if "document_index" in citation:
            cited = titles[citation["document_index"] :][:1]
            require(cited == [citation["document_title"]], "messages: citations: invalid document index")


def check_settings(body, headers, model):
    version = headers.get("anthropic-version") or body.get("anthropic_version")
    require(version, "anthropic-version: header is required")
    sampling = body.keys() & {"temperature", "top_p", "top_k"}
    require(version != "2026-10-21" or not sampling, f"{sorted(sampling)}: not supported in this API version")
    thinking = body.get("thinking") or {}
    if "block_binding" in thinking:
        require(BINDING_BETA in headers.get("anthropic-beta", ""), "thinking.block_binding: Extra inputs not permitted")
        allowed = ("adaptive",) if re.search("sonnet|haiku", model) else ("adaptive", "enabled")
        require(thinking.get("type") in allowed, "thinking.block_binding: not supported with this type of thinking")
    forced = (body.get("tool_choice") or {}).get("type") in ("any", "tool")
    always_thinks = binds_thinking(model) and re.search("opus|fable", model)
    require(not (forced and (always_thinks or thinking.get("type") == "enabled")), "tool_choice: cannot be forced")
    require(not (always_thinks and thinking.get("type") == "disabled"), "thinking: cannot be disabled on this model")
    for block in parts_of(body.get("system") or [])[1:]:
        require(not block["text"].startswith(ATTRIBUTION), "system: the attribution block must come first")


def check_tools(tools):
    require_unique([tool["name"] for tool in tools if "name" in tool], "tools: Tool names")
    require(not tools or not all(tool.get("defer_loading") for tool in tools), "tools: all tools are deferred")
    for tool in tools:
        require(not (tool.get("defer_loading") and tool.get("cache_control")), "tools: a deferred tool has a mark")
        if tool.get("type", "custom") == "custom":
            require(IDENTIFIER.fullmatch(tool["name"]), f"tools: invalid name {tool['name']!r}")
            require(tool["input_schema"].get("type") == "object", "tools: input_schema.type must be 'object'")


def check_marks(lifetimes):
    require(len(lifetimes) <= MAX_MARKS, f"A maximum of 4 blocks with cache_control may be provided: {len(lifetimes)}")
    require(lifetimes == sorted(lifetimes), "a ttl='1h' cache_control block must not come after a ttl='5m' one")


def check_block(role, block):
    kind = block["type"]
    if kind == "text":
        require(block["text"].strip(), "messages: text content blocks must contain non-whitespace text")
    if kind in ("thinking", "redacted_thinking"):
        require("cache_control" not in block, "messages: thinking blocks cannot have cache_control")
    if kind in ("thinking", "redacted_thinking", "tool_use"):
        require(role == "assistant", f"messages: `{kind}` blocks can only be in `assistant` messages")
    if kind == "tool_use":
        require(IDENTIFIER.fullmatch(block["id"]), f"messages: tool_use.id {block['id']!r} does not match the pattern")
        require(isinstance(block["input"], dict), "messages: tool_use.input must be a dictionary")
    if kind == "tool_result":
        require(role == "user", "messages: `tool_result` blocks can only be in `user` messages")


def check_turns(messages, model, open_ended):
    require(messages, "messages: at least one message is required")
    first = parts_of(messages[0]["content"])
    leads = messages[0]["role"] == "user" or (first and first[0]["type"] == "compaction")
    require(leads, 'messages: the first message must use the "user" role')
    roles = [role for role, _ in groupby(message["role"] for message in messages)]
    require(set(roles) <= {"user", "assistant", "system"}, f"messages: unexpected role among {set(roles)}")
    if "system" in roles:
        takes_them = generation(model) >= (4, 8) and ("sonnet" not in model or binds_thinking(model))
        require(takes_them, 'messages: role "system" is not supported on this model')
    for before, role, after in zip(roles, roles[1:], [*roles[2:], "assistant"], strict=False):
        placed = role != "system" or (before, after) == ("user", "assistant")
        require(placed, "messages: a system message must follow a user turn, and be last or precede an assistant turn")
    prefill = roles[-1] == "assistant" and generation(model) >= (4, 6)
    require(open_ended or not prefill, "This model does not support assistant message prefill.")


def check_pairs(items):
    """The items are those of `messages`, in which neighbours of one role count as one message."""
    require_unique([item.call_id for item in items if item.kind == "call"], "messages: `tool_use` ids")
    waiting, answering = [], False
    for item in items:
        if item.kind == "result":
            if item.call_id not in waiting:
                raise Refusal(f"messages: unexpected `tool_use_id` found in `tool_result` blocks: {item.call_id}")
            waiting.remove(item.call_id)
            answering = bool(waiting)
        elif waiting and item.role != "tool" and (answering or item.role != "assistant"):
            break
        elif item.kind == "call":
            waiting.append(item.call_id)
    require(
        not waiting, f"messages: `tool_use` ids were found without `tool_result` blocks immediately after: {waiting}"
    )
