"""What a call leaves behind: the state that the next one continues, and the status that the user sees."""

from dataclasses import replace

from bili_addon.fold.history import Kind
from bili_addon.fold.injections import own_words
from bili_addon.fold.stubs import clip
from bili_addon.fold.view import Block
from bili_addon.session.recorder import Record, turn_key
from bili_addon.session.visit import Visit
from bili_addon.store.conversations import Conversation, Status
from bili_addon.store.states import Mark

_LONGEST_TITLE = 120


def record_of(visit: Visit, reply: str = "", blocks: tuple[Block, ...] = (), status: Status | None = None) -> Record:
    history, earlier, lane = visit.history, visit.earlier, visit.services.lane
    state = replace(
        earlier,
        mark=Mark(visit.conversation, history.spans[-1].outline, history.spans[-1].hash, reply),
        next_ref=history.ref_at(len(history)),
        tip=turn_key(earlier.line, history, len(history) - 1),
        view=visit.view,
        meter=replace(visit.meter, turns=len(history)),
    )
    conversation = Conversation(
        id=visit.conversation,
        named=visit.named,
        lane=lane.name,
        client=lane.client or "",
        project=str(lane.project or ""),
        protocol=visit.wire.name,
        model=visit.model.name,
        title=clip(" ".join(own_words(part.text[:4000]) for part in history[0].of(Kind.SAID)), _LONGEST_TITLE),
        started_at=visit.at,
        seen_at=visit.at,
        status=status,
    )
    return Record(state, earlier, history, conversation, blocks)


def status_of(visit: Visit) -> Status:
    view, meter, terms = visit.view, visit.meter, visit.terms()
    raw_tokens = terms.tokens(visit.request.weight)
    return Status(
        ledgers=visit.ledgers(),
        window_source=visit.model.source,
        context=meter.sent_tokens,
        measured=meter.measured,
        raw_tokens=raw_tokens,
        folds=view.folds,
        blocks=view.next_block - 1,
        pack=view.pack.name,
        summary_failures=meter.failures,
        loop=visit.loop,
        needs_compaction=bool(view.folds) and raw_tokens > terms.pressure,
    )
