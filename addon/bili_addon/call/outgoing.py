"""Writing the request that goes upstream."""

import asyncio
import uuid
from dataclasses import replace

from multidict import CIMultiDict

from bili_addon.call.context import CallState
from bili_addon.fold.history import Kind
from bili_addon.transport.addresses import is_private
from bili_addon.transport.call import Call
from bili_addon.wire import encoding
from bili_addon.wire.render import PLAIN, Extras, Traits, render

_REQUEST_IDS = ("x-request-id", "x-client-request-id", "x-ms-client-request-id", "request-id")
_CHATGPT_BACKEND = "/backend-api/codex"  # takes only the fields that Codex sends
_LEAST_SUMMARY_TOKENS = 4096


async def upstream_call(state: CallState, extras: Extras = PLAIN) -> Call:
    """The client's call with the state's view applied, in the encoding that the client used."""
    context = state.context
    call = context.call
    if state.sent_as_written:
        return call
    headers = call.headers if extras == PLAIN else _own_headers(call.headers)
    extras = replace(extras, output_limit=state.output_limit)
    if extras.instruction:
        extras = replace(extras, output_limit=_summary_limit(state), instruction_apart=_wants_a_message(state))
    body = render(context.request, state.view, context.tools, extras, _traits(state))
    if call.content_encoding:
        body = await asyncio.to_thread(encoding.encoded, body, call.content_encoding)
    return replace(call, headers=headers, body=body)


def _traits(state: CallState) -> Traits:
    """What the request's form depends on, of this model at this host."""
    name = state.model.name_parts
    takes_breakpoints = name.is_gpt(5, 6) and _CHATGPT_BACKEND not in state.context.call.url
    return Traits(name.keeps_thinking, takes_breakpoints)


def _own_headers(headers: CIMultiDict[str]) -> CIMultiDict[str]:
    """The client's headers, for a request that we make by ourselves: a hidden round or a summary call."""
    own = headers.copy()
    own.popall("Idempotency-Key", None)  # a provider would answer a repeated key with the first reply
    if "x-initiator" in own:  # Copilot bills each request that says "user"
        own["x-initiator"] = "agent"
    for name in _REQUEST_IDS:
        if name in own and not _names_the_session(headers, own[name]):
            own[name] = str(uuid.uuid4())
    return own


def _names_the_session(headers: CIMultiDict[str], request_id: str) -> bool:
    """Whether a request id is really the session's, as in Codex. The provider finds the cache by that one."""
    return any(value == request_id for name, value in headers.items() if "session" in name.lower() or "thread" in name)


def _summary_limit(state: CallState) -> int | None:
    """A higher output limit for a summary call, if the client's own would cut the summary off."""
    asked = state.output_limit or state.context.request.envelope.output_limit
    room = min(_LEAST_SUMMARY_TOKENS, (state.limits.window - state.tokens()) // 2)
    return room if 0 < asked < room else state.output_limit


def _wants_a_message(state: CallState) -> bool:
    """Whether the summary instruction is to be a message of its own, rather than the end of the last tool result.

    The result keeps the cached prefix under more chat templates. But GPT and the newer Claudes lose nothing by a
    message, and may distrust orders in a result. An older Claude loses only its thinking, and where it has none, the
    message leaves the last result in the cache. After a failure, the other place is tried.
    """
    context, name = state.context, state.model.name_parts
    has_thought = any(context.history[turn].of(Kind.THINKING) for turn in state.view.shown(len(context.history)))
    loses_nothing = name.keeps_thinking or (name.family == "claude" and not has_thought)
    may_have_a_template = context.wire.notices_in_results and is_private(context.call.url)
    after_a_failure = state.meter.summaries.failures % 2 == 1
    return (loses_nothing and not may_have_a_template) or after_a_failure
