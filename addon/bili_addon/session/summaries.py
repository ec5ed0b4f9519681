"""One summary call: the request that was just answered, sent again with an instruction at its end."""

from bili_addon.fold import summary
from bili_addon.fold.arguments import Refused, arguments_of
from bili_addon.fold.history import Kind
from bili_addon.fold.summary import Ask, Draft
from bili_addon.session import accounts, rounds
from bili_addon.session.visit import Visit
from bili_addon.store import ledger
from bili_addon.store.ledger import Purpose
from bili_addon.wire.render import Extras


async def summarise(visit: Visit, ask: Ask) -> Draft:
    services, wire = visit.services, visit.wire
    tool = next((name for name, tool in visit.tools.items() if tool.name == "compress"), None)
    call = await visit.upstream_call(Extras(turns=ask.turns, instruction=ask.instruction(tool)), ask.view)
    splicer = wire.splicer(())
    outcome = await rounds.exchange(services.upstream, call, wire, splicer)
    if outcome.status == 429:
        services.forks.throttled(visit.model)
    if not outcome.reply:
        raise Refused(f"the provider answered {outcome.status}")
    usage, measured = accounts.usage_of(visit, outcome.reply, visit.meter.sent_tokens)
    line = accounts.priced(visit, Purpose.SUMMARY, usage, measured)
    accounts.log(line, 1)
    services.store.write_eventually(lambda db: ledger.add(db, line))
    if outcome.reply.cut_off or outcome.broken or outcome.refusal:
        raise Refused("the reply was cut off")
    parts = rounds.parts_of(wire, outcome.reply, Kind.CALL if tool else Kind.PROSE)
    if not parts or any(part.tool != (tool or "") for part in parts):
        raise Refused("the model did not answer with a summary")
    return summary.accept(ask, *map(arguments_of, parts))
