"""The request in which a client asks for a summary of its whole history, flattened into one text.

That history may have outgrown the window long ago, so the text is shortened with our own summaries.
"""

from dataclasses import replace

from bili_addon.call.context import CallState
from bili_addon.conversations.succession import Succession
from bili_addon.fold import handover
from bili_addon.fold.history import Kind, byte_size
from bili_addon.fold.units import Tokens
from bili_addon.fold.view import TurnPatch
from bili_addon.wire import caller

_SHORTEST_TRANSCRIPT = 1500  # bytes


async def with_short_transcript(state: CallState, succession: Succession, limit: int | None) -> CallState:
    """The state with the transcript cut to `limit` tokens, if the request is one. With no limit, it is only noted."""
    context = state.context
    part = max(context.history[0].of(Kind.SAID), key=lambda part: part.nbytes, default=None)
    if len(context.history) > 1 or not part or part.nbytes < _SHORTEST_TRANSCRIPT:
        return state
    fits_easily = state.tokens() < (limit or state.model.window) // 2
    if not caller.generates(context.call.url) or (context.has_session_id and fits_easily):
        return state
    named = context.conversation if context.has_session_id else None
    source = state.transcript_of or await succession.flattened_in(part.text, named)
    if not source or not limit:
        return replace(state, transcript_of=source)
    ratio = source.meter.count.bytes_per_token(state.model.usual_bytes_per_token)
    state = replace(state, transcript_of=source, prior_ratio=ratio)
    excess = state.tokens() - limit
    if excess <= 0:
        return state
    present = state.view.patch(0).edits.get(part.key)
    nbytes = (byte_size(present) if present else part.nbytes) - state.limits.to_bytes(Tokens(excess))
    text = handover.shortened(part.text, source.view, max(nbytes, _SHORTEST_TRANSCRIPT))
    return replace(state, view=state.view.with_patch(0, TurnPatch({part.key: text})))
