"""The scripted model of one conversation, and the tally of what it was sent."""

import itertools
import json
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass, field, replace

from bili_addon.models.catalogue import lookup
from tests.bench.summaries import compress_arguments
from tests.bench.text import Writer
from tests.mock import Call, Reply, Rules
from tests.mock.cache import PrefixCache

CALLS_PER_SUMMARY = 2  # client calls that pass while a summary is written
_call_numbers = itertools.count(1)


@dataclass
class Tally:
    tokens: int = 0  # every prompt, summary calls and hidden rounds included
    bill: float = 0  # in uncached tokens. Of output only summaries count, since the rest is the same for everyone
    summaries: int = 0
    stalls: int = 0
    edits: int = 0
    rereads: int = 0
    contexts: list = field(default_factory=list)
    heads: list = field(default_factory=list)  # tokens between the task and the first turn still in view
    delays: list = field(default_factory=list)  # milliseconds of each call spent outside the provider
    refusals: list = field(default_factory=list)

    @property
    def reread_percent(self):
        return 100 * self.rereads / max(self.edits, 1)


def reply_of(step):
    return Reply(step.text, calls=[replace(call, id=f"call_{next(_call_numbers):012}") for call in step.calls])


class Model:
    """Plays `step`, after any `detours`, which are functions from the last prompt to a call of the proxy's tools."""

    def __init__(self, name, window, tally):
        self.rules, self.cache, self.tally = Rules(window=window, signatures=False), PrefixCache(), tally
        self.step, self.detours, self.deltas, self.pace = None, [], 3, 0
        self.played = self.reply = self.prompt = None
        self.unsummarised = 0  # tokens
        self.busy = 0  # seconds spent in the provider
        self.detour_seconds = []  # that the proxy took over each
        self._listing, self._writer = lookup(name, ""), Writer(name)
        self._held, self._lock = {}, threading.Lock()  # summaries being written: the calls that each still needs
        self._detoured_at = self._summarised_step = None

    def answer(self, prompt, arrived):
        """The reply, and for a summary a future that says when it is written."""
        last = prompt.items[-1]
        # A proxy that asks in the live conversation may ask again in its next round.
        asked = last.text if last.kind == "text" and self._summarised_step is not self.step else ""
        if arguments := compress_arguments(prompt.instruction or asked, self._writer, self.unsummarised):
            self.tally.summaries += 1
            self.unsummarised, self._summarised_step, ready = 0, self.step, Future()
            with self._lock:
                self._held[ready] = CALLS_PER_SUMMARY
            return Reply(calls=[Call("compress", arguments)]), ready
        self.prompt = prompt
        if self._detoured_at:
            self.detour_seconds.append(arrived - self._detoured_at)
            self._detoured_at = None
        if self.detours:
            return Reply(calls=[self.detours.pop(0)(prompt)]), None
        self.played = self.step if _in_view(self.step.quotes, prompt) else self.step.reread
        self.reply = replace(reply_of(self.played), deltas=self.deltas)
        return self.reply, None

    def answered(self, prompt, arrived):
        usage, tally, tools = prompt.usage, self.tally, [call.name for call in prompt.reply.calls]
        tally.tokens += usage.input
        self.charge(usage._replace(output=usage.output if tools == ["compress"] else 0))
        now = time.perf_counter()
        self.busy += now - arrived
        if tools in (["search_context"], ["decompress"]):
            self._detoured_at = now

    def charge(self, usage, context=None):
        rates = self._listing.rates(context or usage.input)
        fresh = usage.input - usage.cached - usage.written
        prompt = fresh * rates.input + usage.cached * rates.cache_read + usage.written * rates.cache_write
        self.tally.bill += (prompt + usage.output * rates.output) / self._listing.bands[0].input

    def write_summaries(self, calls=CALLS_PER_SUMMARY):
        """Let the time of so many client calls pass. Returns whether that finished a summary."""
        with self._lock:
            written = [ready for ready, left in self._held.items() if left <= calls]
            self._held = {ready: left - calls for ready, left in self._held.items() if left > calls}
        written = [ready for ready in written if ready.set_running_or_notify_cancel()]
        for ready in written:
            ready.set_result(None)
        return bool(written)


def _in_view(lines, prompt):
    def shown(line):
        escaped = json.dumps(line, ensure_ascii=False)[1:-1]
        return any((escaped if item.kind == "call" else line) in item.text for item in reversed(prompt.items))

    return all(map(shown, lines))
