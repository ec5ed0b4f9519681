"""What the same conversations cost with no proxy, with bili and with each peer, and over a grid of other conditions."""

from dataclasses import replace
from itertools import accumulate
from statistics import fmean, median

from tests.bench import grid
from tests.bench.bodies import Anthropic
from tests.bench.client import WINDOW, Client, Failed, Route
from tests.bench.invented import invent
from tests.bench.model import Tally
from tests.bench.rig import Bili, Clock
from tests.bench.upstream import Upstream

LENGTHS, QUICK_LENGTHS = (90, 110, 140, 170, 240, 450), (100,)
SHORT_HISTORIES = (6000, 12_000, 20_000, 24_000, 26_000, 27_000)  # tokens, on top of a fixed prompt of 12K
MOST_REREADS = 5.6
CALLS_BETWEEN_BREAKS, BREAK_SECONDS = 15, 1200


def run(report, options):
    conversations = options.traces or [invent(calls, calls) for calls in (QUICK_LENGTHS if options.quick else LENGTHS)]
    if options.chain:
        conversations = [[step for steps in conversations for step in steps]]
    with Upstream(options.port) as upstream:
        _compare(report, upstream, conversations, options.peers)
        _short(report, upstream)
        _pauses(report, upstream, invent("prices", 80 if options.quick else 300))
    grid.run(report, options)


def _replay(upstream, route, conversations, clock=None):
    tally = Tally()
    for steps in conversations:
        client = Client(upstream, route, Anthropic(), tally=tally, clock=clock)
        for step in steps:
            client.play(step)
        client.model.write_summaries()
    return tally


def _alone(upstream, conversations):
    return _replay(upstream, Route(upstream.url), conversations)


def _through_bili(upstream, conversations, sees_pauses=True):
    clock = Clock()
    with Bili(WINDOW, env=clock.env) as bili:
        return _replay(upstream, bili.route(upstream), conversations, clock if sees_pauses else None)


def _compare(report, upstream, conversations, peers):
    tallies = {"no proxy": _alone(upstream, conversations), "bili": _through_bili(upstream, conversations)}
    for name, template in peers.items():
        try:
            tallies[name] = _replay(upstream, Route(template.replace("{upstream}", upstream.url)), conversations)
        except (Failed, OSError) as error:
            report.figure(f"{name} did not finish", str(error))
    floor = median(tallies["no proxy"].delays)
    rows = [_row(name, tally, floor) for name, tally in tallies.items()]
    report.table(f"{len(conversations)} conversations, {sum(map(len, conversations)):,} calls", rows)
    alone, ours, *others = rows
    for other in (alone, *others):
        report.figure(f"Bill, M tokens, against {other['through']}", ours["bill M"], "<", other["bill M"])
        report.figure(f"Input, M tokens, against {other['through']}", ours["input M"], "<", other["input M"])
    for other in others:
        share = 0.2 if len(conversations) == 1 and len(conversations[0]) > 1000 else 0.5
        report.figure(
            f"Added delay as a share of {other['through']}'s", ours["added ms"] / other["added ms"], "<=", share
        )
    report.figure("Edits that needed a re-read, %", ours["re-reads %"], "<=", MOST_REREADS)
    report.figure("Stalls", ours["stalls"], "=", 0)
    report.figure("Refused requests", ours["refused"], "=", 0)


def _row(name, tally, floor):
    return {
        "through": name,
        "input M": tally.tokens / 1e6,
        "bill M": tally.bill / 1e6,
        "mean context": round(fmean(tally.contexts)),
        "re-reads %": tally.reread_percent,
        "summaries": tally.summaries,
        "stalls": tally.stalls,
        "refused": len(tally.refusals),
        "added ms": median(tally.delays) - floor,
    }


def _short(report, upstream):
    rows = []
    for tokens in SHORT_HISTORIES:
        work = invent(tokens, 100)
        steps = work[: sum(total <= tokens for total in accumulate(step.tokens for step in work))]
        alone, ours = _alone(upstream, [steps]), _through_bili(upstream, [steps])
        rows.append({"calls": len(steps), "ends at": alone.contexts[-1], "extra %": 100 * (ours.bill / alone.bill - 1)})
    report.table("Short conversations", rows)
    report.figure("Extra cost of one that ends below 40K, %, at worst", max(row["extra %"] for row in rows), "<=", 3)


def _pauses(report, upstream, steps):
    """What it is worth to know that the cache has expired, when a fold is free."""
    paused = [replace(step, pause=0 if n % CALLS_BETWEEN_BREAKS else BREAK_SECONDS) for n, step in enumerate(steps, 1)]
    alone = _alone(upstream, [paused]).bill
    seen, unseen = (_through_bili(upstream, [paused], sees_pauses).bill / alone for sees_pauses in (True, False))
    report.figure(f"Share of no proxy's bill when the cache expires every {CALLS_BETWEEN_BREAKS} calls", seen, "<", 1)
    report.figure("The same, against a bili that does not see the pauses", seen, "<=", unseen)
