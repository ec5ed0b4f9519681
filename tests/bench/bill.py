"""What the same conversations cost with no proxy, with bili and with each peer, and under other prices."""

from dataclasses import replace
from functools import partial
from itertools import accumulate
from statistics import fmean, median

from tests.bench.bodies import Anthropic, Chat, Responses
from tests.bench.client import WINDOW, Client, Failed, Route
from tests.bench.invented import invent
from tests.bench.model import Tally
from tests.bench.rig import Bili, Clock
from tests.bench.upstream import Upstream

LENGTHS, QUICK_LENGTHS = (90, 110, 140, 170, 240, 450), (100,)
SHORT_HISTORIES = (6000, 12_000, 20_000, 24_000, 26_000, 27_000)  # tokens, on top of a fixed prompt of 12K
MOST_REREADS = 5.6
# All are held to one window, so that only the prices differ.
REGIMES = (
    ("cache reads at 0.025", Anthropic, "claude-fable-5-1"),
    ("cache reads at 0.05", Anthropic, "claude-sonnet-5-5"),
    ("cache reads at 0.1", Anthropic, "claude-sonnet-4-5"),
    ("cache reads at 0.2", Chat, "grok-build-0.1"),
    ("no cache", Responses, "gpt-5-pro"),
    ("a price step at 100K", Anthropic, "claude-haiku-5-5"),
)
CALLS_BETWEEN_BREAKS, BREAK_SECONDS = 15, 1200


def run(report, options):
    conversations = options.traces or [invent(calls, calls) for calls in (QUICK_LENGTHS if options.quick else LENGTHS)]
    if options.chain:
        conversations = [[step for steps in conversations for step in steps]]
    with Upstream(options.port) as upstream:
        _compare(report, upstream, conversations, options.peers)
        _short(report, upstream)
        _regimes(report, upstream, invent("prices", 80 if options.quick else 300))


def _replay(upstream, route, conversations, body=Anthropic, clock=None):
    tally = Tally()
    for steps in conversations:
        client = Client(upstream, route, body(), tally=tally, clock=clock)
        for step in steps:
            client.play(step)
        client.model.write_summaries()
    return tally


def _alone(upstream, conversations, body=Anthropic):
    return _replay(upstream, Route(upstream.url), conversations, body)


def _through_bili(upstream, conversations, body=Anthropic, sees_pauses=True):
    clock = Clock()
    with Bili(WINDOW, env=clock.env) as bili:
        return _replay(upstream, bili.route(upstream), conversations, body, clock if sees_pauses else None)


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


def _regimes(report, upstream, steps):
    def paused(every):
        return [[replace(step, pause=0 if number % every else BREAK_SECONDS) for number, step in enumerate(steps, 1)]]

    def row(regime, model, alone, ours):
        figures = {"no proxy M": alone.bill / 1e6, "bili M": ours.bill / 1e6, "share": ours.bill / alone.bill}
        return {
            "prices": regime,
            "model": model,
            **figures,
            "summaries": ours.summaries,
            "re-reads %": ours.reread_percent,
        }

    rows, steady, broken = [], paused(len(steps) + 1), paused(CALLS_BETWEEN_BREAKS)
    for regime, protocol, model in REGIMES:
        body = partial(protocol, model)
        rows.append(row(regime, model, _alone(upstream, steady, body), _through_bili(upstream, steady, body)))
    alone = _alone(upstream, broken)
    for regime, sees_pauses in (
        (f"expiry every {CALLS_BETWEEN_BREAKS} calls", True),
        ("the same, unseen by bili", False),
    ):
        rows.append(row(regime, Anthropic.model, alone, _through_bili(upstream, broken, sees_pauses=sees_pauses)))
    report.table(f"One invented conversation of {len(steps)} calls", rows)
    report.figure("Bill as a share of no proxy's, at the worst prices", max(row["share"] for row in rows), "<", 1)
    report.figure("Bill when expiry is seen, M tokens, against unseen", rows[-2]["bili M"], "<=", rows[-1]["bili M"])
