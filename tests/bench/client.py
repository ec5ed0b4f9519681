"""A coding agent that resends its whole history, and compacts it by itself near the window as real ones do."""

import http.client
import select
import ssl
import time
from dataclasses import replace
from itertools import takewhile
from urllib.parse import urlsplit

from tests.bench.model import CALLS_PER_SUMMARY, Model, Tally, reply_of
from tests.bench.steps import Step
from tests.bench.summaries import usual_length
from tests.bench.text import Writer
from tests.bench.upstream import DISCARD
from tests.mock import Usage

WINDOW = 200_000
COMPACTS_AT = 0.83
CACHE_SECONDS = 300
PATIENCE = 1  # seconds of silence, and as many for each 10 MB sent, after which a call is waiting for a summary
LONGEST_CALL = 180


class Failed(Exception):
    pass


class Route:
    """A kept-alive connection to a base URL, directly or through a proxy's port."""

    def __init__(self, url, trust=None, proxy_port=None):
        url = urlsplit(url)
        self._prefix = url.path.rstrip("/")
        address = ("127.0.0.1", proxy_port) if proxy_port else (url.hostname, url.port)
        if url.scheme == "https":
            context = ssl.create_default_context(cafile=trust)
            self._connection = http.client.HTTPSConnection(*address, timeout=LONGEST_CALL, context=context)
        else:
            self._connection = http.client.HTTPConnection(*address, timeout=LONGEST_CALL)
        if proxy_port:
            self._connection.set_tunnel(url.hostname, url.port)

    def __del__(self):
        self.close()

    def close(self):
        self._connection.close()

    def get(self, path):
        self._connection.request("GET", self._prefix + path)
        return self.response()

    def post(self, body, headers=()):
        headers = body.headers | {"content-length": len(body)} | dict(headers)
        self._connection.request("POST", self._prefix + body.path, body.pieces, headers)

    def is_silent_for(self, seconds):
        return not select.select([self._connection.sock], [], [], seconds)[0]

    def response(self):
        response = self._connection.getresponse()
        if response.status != 200:
            raise Failed(f"{response.status} {response.read()[:300].decode(errors='replace')}")
        return response

    def carry(self, body):
        """Milliseconds to move the body to a provider that drops it."""
        started = time.perf_counter()
        self.post(body, {DISCARD: "1"})
        self.response().read()
        return (time.perf_counter() - started) * 1000


class Client:
    def __init__(self, upstream, route, body, window=WINDOW, tally=None, clock=None, summary_calls=None):
        self.route, self.body, self.tally = route, body, tally or Tally()
        self.model = upstream.models[body.model] = Model(body.model, window, self.tally)
        self._window, self._clock = window, clock
        self._summary_speed = CALLS_PER_SUMMARY / (summary_calls or CALLS_PER_SUMMARY)

    def resume(self, steps):
        """Take these steps as already in the history."""
        for step in steps:
            self._tell(step)
            self._record(step, reply_of(step))

    def play(self, step):
        if self.model.prompt and self.model.prompt.tokens > self._window * COMPACTS_AT:
            self._compact()
        if step.pause > CACHE_SECONDS:
            self.model.write_summaries()
            self.model.cache.expire()
        if self._clock:
            self._clock.advance(step.pause)
        self._tell(step)
        self.tally.edits += bool(step.quotes)
        if self._turn(step) is not step:
            self.tally.rereads += 1
            self._turn(replace(step, quotes=[]))

    def call(self, step):
        """Send the history as it is. Returns the milliseconds spent outside the provider."""
        model = self.model
        model.step, model.played = step, None
        started, busy, waited = time.perf_counter(), model.busy, 0
        self.route.post(self.body)
        patience = PATIENCE * (1 + len(self.body) / 1e7)
        while self.route.is_silent_for(patience):
            if not model.played and model.write_summaries():
                self.tally.stalls += 1
                waited += patience
            if time.perf_counter() - started > LONGEST_CALL:
                raise Failed("no answer")
        answer = self.route.response().read()
        seconds = time.perf_counter() - started - waited - (model.busy - busy)
        if not model.played or not all(call.id.encode() in answer for call in model.reply.calls):
            raise Failed(f"the model's reply did not arrive: {answer[-300:].decode(errors='replace')}")
        return seconds * 1000

    def _turn(self, step):
        model, tally = self.model, self.tally
        tally.delays.append(self.call(step))
        opening = takewhile(lambda item: item.role != "assistant", model.prompt.items)
        tally.heads.append(sum([item.tokens for item in opening if item.role != "system"][1:]))
        tally.contexts.append(model.prompt.tokens)
        self._record(model.played, model.reply)
        model.write_summaries(calls=self._summary_speed)
        return model.played

    def _tell(self, step):
        for text in step.said:
            self.body.tell(text)

    def _record(self, step, reply):
        self.body.record(reply, list(zip(reply.calls, step.results, strict=True)))
        self.model.unsummarised += step.tokens

    def _compact(self):
        context = self.model.prompt.tokens
        summary = Step(text=Writer(context).prose(usual_length(context)))
        self.body.tell("Sum up the work so far.")
        self.call(summary)
        self.model.charge(Usage(output=summary.tokens), context)
        self.tally.summaries += 1
        self.tally.stalls += 1
        self.body.clear()
        self.body.tell(summary.text)
