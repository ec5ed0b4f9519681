"""The time that users can feel: calls, streams, tunnels and commands."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import pairwise, takewhile
from statistics import median

from tests.bench.bodies import BODIES, Anthropic, Chat
from tests.bench.client import Client, Route
from tests.bench.invented import Project, invent
from tests.bench.rig import Bili
from tests.bench.steps import Step
from tests.bench.text import Writer
from tests.bench.upstream import Upstream
from tests.proxy import BILI, BILI_LAUNCH

HISTORIES = {"small": 20, "large": 1300}  # steps: about 0.1 and 4.5 MB
WARM_UP = 4
STREAMS, STREAM_PACE, HUGE_BYTES = 32, 0.05, 50_000_000
HELD_UP_MS = 100  # about the shortest pause that shows in streaming text
HEALTH_CHECK = """
import http.client, os
connection = http.client.HTTPConnection(os.environ["BILLION_CONTEXT_PROXY"].removeprefix("http://"))
connection.request("GET", "/__bili/health")
assert connection.getresponse().status == 200
"""


def run(report, options):
    repeats = 1 if options.quick else 5
    with (
        Upstream(tls=True) as upstream,
        Bili(flags=["--mitm-domain", "localhost"], env={"SSL_CERT_FILE": upstream.ca_file}) as bili,
    ):
        _commands(report, bili, repeats)
        empty = median(bili.timed_restart() for _ in range(repeats))
        _calls(report, upstream, bili, 10 * repeats, 200 * repeats)
        _tunnel(report, upstream, bili, 100 * repeats)
        _crowd(report, upstream, bili)
        large = median(bili.timed_restart() for _ in range(repeats))
        report.figure("Start-up with an empty store, s", empty)
        report.figure(f"Start-up with a store of {bili.store_bytes / 1e6:.0f} MB, s", large, "<=", empty * 1.2)


def _commands(report, bili, repeats):
    def seconds(*command, **env):
        def once():
            started = time.perf_counter()
            subprocess.run(command, env=bili.env | env, stdin=subprocess.DEVNULL, capture_output=True, check=True)
            return time.perf_counter() - started

        once()
        return median(once() for _ in range(repeats))

    report.figure("bili --help, ms", seconds(BILI, "--help") * 1000, "<", 150)
    client = (sys.executable, "-c", HEALTH_CHECK)
    overhead = seconds(BILI_LAUNCH, "--", *client) - seconds(*client, BILLION_CONTEXT_PROXY=bili.url)
    report.figure("Launch overhead, s: start, the proxy's first answer and exit", overhead, "<", 1)


def _ways(upstream, bili):
    return {"intercepted": Route(upstream.url, bili.ca, bili.port), "/bili/": bili.route(upstream)}


def _calls(report, upstream, bili, calls, events):
    rows, direct = [], Route(upstream.url, upstream.ca_file)
    histories = {size: invent(size, length + WARM_UP + calls) for size, length in HISTORIES.items()}
    for protocol, body in BODIES.items():
        for way, route in _ways(upstream, bili).items():
            row = {"protocol": protocol, "way": way}
            for size, steps in histories.items():
                client = Client(upstream, route, body(), window=10**7)
                client.body.tell(f"This is {protocol}, {way}.")  # so that no history has been seen before
                client.resume(steps[: HISTORIES[size]])
                for step in steps[HISTORIES[size] :]:
                    client.play(step)
                client.model.write_summaries()
                first, *delays = client.tally.delays
                floor = median(direct.carry(client.body) for _ in range(5))
                row |= {f"{size} MB": len(client.body) / 1e6, f"{size} ms": median(delays[WARM_UP:]) - floor}
            rows.append(
                row | {"first sight ms": first, "CPU ms/event": _event_cost(upstream, bili, route, body, events)}
            )
    report.table("Added to a direct call over TLS, on a small and a large history", rows)
    report.figure("CPU a streamed event, ms, at worst", max(row["CPU ms/event"] for row in rows), "<", 0.3)


def _streaming(upstream, route, body, events, pace):
    """A client whose next reply is a text in so many events, each sent by itself."""
    client = Client(upstream, route, body)
    client.model.deltas, client.model.pace = events, pace
    client.model.step = Step(text=Writer(events).prose(events * 12)[: events * 12])
    body.tell(f"Talk, {body.headers['x-session-id']}.")
    return client


def _event_cost(upstream, bili, route, body, events):
    client = _streaming(upstream, route, body(), events, pace=0.001)
    time.sleep(0.3)  # for the store to finish with earlier calls
    before = bili.cpu_seconds
    client.call(client.model.step)
    return (bili.cpu_seconds - before) * 1000 / events


def _tunnel(report, upstream, bili, megabytes):
    def speed(proxy_port):
        # By its address the provider is no model host, so it is tunnelled unread.
        route = Route(f"https://127.0.0.1:{upstream.port}", upstream.ca_file, proxy_port)
        started, response, size = time.perf_counter(), route.get(f"/megabytes/{megabytes}"), 0
        while piece := response.read(2**20):
            size += len(piece)
        return size / 1e6 / (time.perf_counter() - started)

    report.figure("A download with no proxy, MB/s", speed(None))
    report.figure("A download through the tunnel, MB/s", speed(bili.port), ">=", 100)


def _crowd(report, upstream, bili):
    """The streams are timed first by themselves, and then beside a huge history that bili has never seen."""
    huge = Client(upstream, _ways(upstream, bili)["intercepted"], Anthropic())
    huge.body.tell("This will be long.")
    huge.resume(takewhile(lambda _: len(huge.body) < HUGE_BYTES, Project("huge").steps()))
    huge.body.tell("Go on.")
    quiet = _beside(upstream, bili, lambda: time.sleep(3))
    busy = _beside(
        upstream, bili, lambda: report.figure("A 50 MB request, first sight, ms", huge.call(Step(text="Yes.")))
    )
    huge.model.write_summaries()
    for name, alone, beside in zip(("gap in any of 32 streams", "health check"), quiet, busy, strict=True):
        report.figure(f"Worst {name}, ms", alone)
        report.figure(f"Worst {name} beside that request, ms", beside, "<=", alone + HELD_UP_MS)


def _beside(upstream, bili, work):
    """The longest gap between a stream's events and the slowest health check while `work` runs, in milliseconds."""
    done, flowing = threading.Event(), threading.Barrier(STREAMS + 1, timeout=60)
    # One model answers them all, so all are made before any of them asks.
    clients = [
        _streaming(upstream, _ways(upstream, bili)["intercepted"], Chat(), 4000, STREAM_PACE) for _ in range(STREAMS)
    ]

    def listen(client):
        with closing(client.route) as route:
            route.post(client.body)
            response = route.response()
            flowing.wait()
            times = []
            while not done.is_set() and response.read1():
                times.append(time.perf_counter())
        return max(later - earlier for earlier, later in pairwise(times))

    def check_health():
        route, slowest = Route(bili.url), 0
        while not done.wait(STREAM_PACE):
            started = time.perf_counter()
            route.get("/__bili/health").read()
            slowest = max(slowest, time.perf_counter() - started)
        return slowest

    with ThreadPoolExecutor(STREAMS + 1) as pool:
        try:
            gaps = pool.map(listen, clients)
            flowing.wait()
            health = pool.submit(check_health)
            work()
        finally:
            done.set()
        return max(gaps) * 1000, health.result() * 1000
