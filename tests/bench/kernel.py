"""The fold kernel alone, with no proxy, store or JSON, for far longer than any real session."""

import time
from dataclasses import replace
from itertools import cycle, pairwise
from statistics import fmean

from bili_addon.dialects import ANY_CLIENT
from bili_addon.fold import policy, summary, tools
from bili_addon.fold.history import Kind, Part, numbered_turn
from bili_addon.fold.limits import Limits
from bili_addon.fold.meter import Meter
from bili_addon.fold.prompts import PACKS
from bili_addon.fold.view import View
from bili_addon.wire.parts import user_part
from tests.bench.client import CACHE_SECONDS, WINDOW
from tests.bench.invented import invent
from tests.bench.model import CALLS_PER_SUMMARY
from tests.bench.summaries import compress_arguments
from tests.bench.text import Writer
from tests.mock.prompt import BYTES_PER_TOKEN

GOAL = 30e9
FIXED_BYTES = 35_000
SECONDS = 600  # allowed for reaching the goal in tokens sent
STRETCHES = 10


class History:
    """Holds only the turns that are still in view or await a summary."""

    def __init__(self):
        self._turns, self._refs, self._bytes = {}, [1], [0]

    def __len__(self):
        return len(self._refs) - 1

    def __getitem__(self, index):
        return self._turns[index]

    def ref_at(self, index):
        return self._refs[index]

    def bytes_before(self, index):
        return self._bytes[index]

    def add(self, parts):
        self._turns[len(self)], next_ref = numbered_turn(parts, ANY_CLIENT, self._refs[-1])
        self._bytes.append(self._bytes[-1] + self._turns[len(self)].nbytes)
        self._refs.append(next_ref)

    def forget(self, view):
        oldest = min(view.cut, view.covered, len(self) - 100)
        self._turns = {at: turn for at, turn in self._turns.items() if at >= oldest or at in (0, *view.kept)}


class Session:
    def __init__(self):
        self.history, self.meter = History(), Meter()
        self.view = View(PACKS["default"], tools.definitions(PACKS["default"]))
        self.raw, self.cumulative_raw, self.sent = FIXED_BYTES / BYTES_PER_TOKEN, 0, 0
        self.contexts, self.heads, self.seconds, self.waits = [], [], [], 0
        self._writer, self._reply, self._draft, self._due = Writer("kernel"), [], None, 0

    def play(self, step):
        history = self.history
        history.add([*self._reply, *map(user_part, step.said)])
        self._reply = [Part(Kind.PROSE, step.text)] if step.text else []
        for call, result in zip(step.calls, step.results, strict=True):
            self._reply += [Part(Kind.CALL, "", "id", call.name, call.arguments), Part(Kind.RESULT, result, "id")]
        limits = Limits(WINDOW, int((FIXED_BYTES + history[0].nbytes) / BYTES_PER_TOKEN))
        pending = len(history) < self._due
        draft, cold = None if pending else self._draft, step.pause > CACHE_SECONDS
        started = time.perf_counter()
        plan = policy.plan(policy.PlanInput(history, self.view, self.meter, limits, FIXED_BYTES, draft, pending, cold))
        self.seconds.append(time.perf_counter() - started)
        self._send(plan, limits)
        if plan.ask:
            self._draft = summary.accept(
                plan.ask, compress_arguments(plan.ask.instruction("compress"), self._writer, 0)
            )
            self._due, self.meter = (
                len(history) + CALLS_PER_SUMMARY + 1,
                replace(self.meter, summaries=replace(self.meter.summaries, asked="summary")),
            )
        if plan.fold:
            history.forget(self.view)

    def _send(self, plan, limits):
        self.view, turns = plan.view, len(self.history)
        nbytes = FIXED_BYTES + self.view.nbytes(self.history)
        self.meter = replace(
            plan.meter,
            count=plan.meter.count.after_report(nbytes, limits.to_tokens(nbytes), measured=True),
            turns=turns,
        )
        self.contexts.append(limits.to_tokens(nbytes))
        self.heads.append(limits.to_tokens(sum(map(len, [*self.view.head_texts(), *self.view.desk]))))
        self.raw += limits.to_tokens(self.history[turns - 1].nbytes)
        self.cumulative_raw += self.raw
        self.sent += self.contexts[-1]
        self.waits += plan.wait


def run(report, options):
    session, steps = Session(), cycle(invent("kernel", 8000))
    while session.cumulative_raw < GOAL:
        session.play(next(steps))
    report.figure(
        f"Raw input over {len(session.contexts):,} calls, billion tokens", session.cumulative_raw / 1e9, ">=", 30
    )
    if not options.quick:
        deadline = time.monotonic() + SECONDS
        while session.sent < GOAL and time.monotonic() < deadline:
            session.play(next(steps))
    calls = len(session.contexts)
    report.figure(f"Sent over {calls:,} calls, billion tokens (it stops at 30, or in ten minutes)", session.sent / 1e9)
    rows = [
        {
            "calls": end,
            "mean context": round(fmean(session.contexts[start:end])),
            "largest context": max(session.contexts[start:end]),
            "mean head": round(fmean(session.heads[start:end])),
            "plan ms": fmean(session.seconds[start:end]) * 1000,
        }
        for start, end in pairwise(calls * stretch // STRETCHES for stretch in range(STRETCHES + 1))
    ]
    report.table("By stretch", rows)
    report.figure("Largest context", max(session.contexts), "<", WINDOW)
    report.figure("Stalls", session.waits, "=", 0)
    report.level("Mean context", [row["mean context"] for row in rows])
    report.level("Mean head", [row["mean head"] for row in rows])
