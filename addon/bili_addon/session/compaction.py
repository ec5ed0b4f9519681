"""The request in which a client asks for a summary of its whole history, flattened into one text."""

from bili_addon.fold import handover
from bili_addon.fold.history import Kind
from bili_addon.fold.view import Treatment
from bili_addon.session.visit import Role, Visit
from bili_addon.wire import caller

_SHORTEST_TRANSCRIPT = 1500


async def shorten_transcript(visit: Visit, limit: int | None) -> None:
    """Let the client compact a history that has long outgrown the window."""
    history = visit.history
    part = max(history[0].of(Kind.SAID), key=lambda part: part.weight, default=None)
    if len(history) > 1 or not part or part.weight < _SHORTEST_TRANSCRIPT or not caller.generates(visit.call.url):
        return
    if visit.named and visit.size() < (limit or visit.model.window) // 2:
        return
    named = visit.conversation if visit.named else None
    visit.transcript_of = visit.transcript_of or await visit.services.succession.flattened_in(part.text, named)
    if not visit.transcript_of or not limit:
        return
    visit.prior_ratio = visit.transcript_of.meter.bytes_per_token(visit.model.usual_bytes_per_token)
    if (excess := visit.size() - limit) > 0:
        present = visit.view.treatment(0).edits.get(part.key)
        weight = (len(present) if present else part.weight) - visit.terms().weight(excess)
        text = handover.shortened(part.text, visit.transcript_of.view, max(weight, _SHORTEST_TRANSCRIPT))
        visit.view, visit.role = visit.view.treating(0, Treatment({part.key: text})), Role.ASIDE
