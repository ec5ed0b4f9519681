"""One conversation of 12,000 calls in a 100K window, through the real proxy."""

import re
import time
from itertools import accumulate
from statistics import fmean, median

from tests.bench.bodies import Anthropic
from tests.bench.client import Client, Route
from tests.bench.invented import invent
from tests.bench.rig import Bili, Clock
from tests.bench.steps import Step
from tests.bench.text import Writer, vocabulary
from tests.bench.upstream import Upstream
from tests.mock import Call
from tests.mock.exchange import Overflow

CALLS, WINDOW, STRETCHES = 12_000, 100_000, 12
TOKENS_PER_CALL = 1000
TIMED_CALLS = 100  # at the end of each stretch, where the body has about the size of the one that is carried
NOISE_MS = 5


def run(report, options):
    steps = invent("month", options.calls or (360 if options.quick else CALLS))
    ends = {len(steps) * (stretch + 1) // STRETCHES for stretch in range(STRETCHES)}
    clock, rows, contexts, start = Clock(), [], [], 0
    with Upstream() as upstream, Bili(WINDOW, env=clock.env) as bili, Bili(flags=["--passthrough"]) as passthrough:
        client = Client(upstream, bili.route(upstream), Anthropic(), WINDOW, clock=clock)
        for number, step in enumerate(steps, 1):
            client.play(step)
            contexts.append(client.tally.contexts[-1])
            if number in ends:
                carriers = {"passthrough ms": passthrough.route(upstream), "bare ms": Route(upstream.url)}
                rows.append({"calls": number} | _stretch(client, start, carriers) | {"peak MB": bili.peak_bytes / 1e6})
                start = len(client.tally.contexts)
                report.progress(f"{number:,} of {len(steps):,} calls, at {rows[-1]['call ms']:.0f} ms")
            if number == len(steps) // 2:
                _restart(report, client, bili)
        report.table("By stretch", rows)
        _recall(report, client, steps)
        peak = max(bili.peak_bytes / 1e6, *(row["peak MB"] for row in rows))
        report.figure("Peak memory, MB", peak, "<", 150 + 4 * len(client.body) / 1e6)
        bili.stop()
        report.figure("Store, MB, against the raw history", bili.store_bytes / 1e6, "<", len(client.body) / 1e6)
        report.figure("Start-up with that store, s", bili.timed_restart())
    raw = list(accumulate(step.tokens for step in steps))
    _judge(report, client.tally, rows, raw)
    if options.plot:
        from tests.bench.plot import draw  # Slow to import.

        draw(options.plot, raw, contexts, WINDOW)


def _stretch(client, start, carriers):
    tally = client.tally
    return {
        "request MB": len(client.body) / 1e6,
        "mean context": round(fmean(tally.contexts[start:])),
        "mean head": round(fmean(tally.heads[start:])),
        "call ms": median(tally.delays[start:][-TIMED_CALLS:]),
        "worst ms": max(tally.delays[start:]),
    } | {name: median(route.carry(client.body) for _ in range(9)) for name, route in carriers.items()}


def _restart(report, client, bili):
    client.body.tell("Where do we stand?")
    step = Step(text="Half-way.")
    client.call(step)
    before = client.model.prompt.raw
    time.sleep(0.2)  # for any summary request to arrive
    client.model.write_summaries()
    client.route.close()
    report.figure("Peak memory before the restart, MB", bili.peak_bytes / 1e6, "<", 150 + 4 * len(client.body) / 1e6)
    bili.restart()
    milliseconds = client.call(step)
    report.figure("A restart half-way changes no upstream byte", client.model.prompt.raw == before, "=", True)
    report.figure("The first call after it, ms", milliseconds)
    client.resume([step])
    client.body.tell("Go on.")


def _recall(report, client, steps):
    """The model searches and restores through the proxy's own tools, and the proxy's time over each is taken."""
    first = steps[0].results[0]
    line, answers = max(first.splitlines(), key=len).strip(), []

    def answer_in(prompt):
        answers.append(prompt.results[-1].text)
        return answers[-1]

    def restore(prompt):
        refs = re.findall(r"^m\d+", answer_in(prompt).partition(line)[0], re.MULTILINE)
        return Call("decompress", {"blockId": refs[-1] if refs else "none"})

    _ask(client, _search(line), restore)
    report.figure("The first tool result is found by search_context", line in answers[0], "=", True)
    report.figure("and restored exactly by decompress", answer_in(client.model.prompt) == first, "=", True)

    writer, common = Writer("queries"), vocabulary()[0][:3]
    outputs = [result for step in steps for result in step.results]
    queries = [writer.choice(writer.choice(outputs).splitlines()) for _ in range(10)]
    queries += [*(" ".join(writer.words(2)) for _ in range(8)), common[0], " ".join(common)]
    client.model.detour_seconds.clear()
    for query in queries:
        _ask(client, _search(query))
    report.figure("Search, median ms", median(client.model.detour_seconds) * 1000, "<", 50)
    report.figure(f"Search, worst ms of {len(queries)}", max(client.model.detour_seconds) * 1000, "<", 50)


def _search(query):
    return lambda _: Call("search_context", {"query": query})


def _ask(client, *detours):
    client.model.detours = list(detours)
    client.play(Step(["Look it up."], f"Looked up at {len(client.body)}."))


def _judge(report, tally, rows, raw):
    report.figure("Raw history, M tokens", raw[-1] / 1e6, ">=", len(raw) * TOKENS_PER_CALL / 1e6)
    overflows = sum(isinstance(refusal, Overflow) for refusal in tally.refusals)
    report.figure("Overflows", overflows, "=", 0)
    report.figure("Other refused requests", len(tally.refusals) - overflows, "=", 0)
    report.figure("Stalls", tally.stalls, "=", 0)
    report.figure("Summaries", tally.summaries)
    report.figure("Edits that needed a re-read, %", tally.reread_percent)
    report.figure("Largest context", max(tally.contexts), "<", WINDOW)
    report.level("Mean context", [row["mean context"] for row in rows])
    report.level("Mean head", [row["mean head"] for row in rows])
    # Passing through moves the bytes in and out again, and a bare server only reads them. Folding lies between.
    report.figure("A call beyond a bare server, last stretch, ms", rows[-1]["call ms"] - rows[-1]["bare ms"])
    first, last = (row["call ms"] - row["passthrough ms"] for row in (rows[0], rows[-1]))
    report.figure("A call beyond --passthrough, first stretch, ms", first)
    report.figure("A call beyond --passthrough, last stretch, ms", last, "<=", first + NOISE_MS)
