"""Writing the request that goes upstream."""

import asyncio
from dataclasses import replace

from bili_addon.call.context import CallState, Role
from bili_addon.transport.call import Call
from bili_addon.wire import encoding
from bili_addon.wire.render import PLAIN, Extras, render


async def upstream_call(state: CallState, extras: Extras = PLAIN) -> Call:
    """The client's call with the state's view applied, in the encoding that the client used."""
    context = state.context
    call = context.call
    if context.role is Role.STANDALONE and not state.view.patches:
        return call
    body = render(context.request, state.view, context.tools, replace(extras, output_limit=state.output_limit))
    if call.content_encoding:
        body = await asyncio.to_thread(encoding.encoded, body, call.content_encoding)
    headers = call.headers
    if extras != PLAIN:  # a provider would answer a repeated key with the first reply
        headers = headers.copy()
        headers.popall("Idempotency-Key", None)
    return replace(call, headers=headers, body=body)
