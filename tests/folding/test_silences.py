"""Streams whose first or last events the client would not otherwise get."""

import threading

import httpx2
import pytest

from tests.mock import Call, Reply, responses
from tests.mock.exchange import typed
from tests.proxy import Proxy
from tests.reliability.raw import next_request


@pytest.fixture(scope="module")
def proxy():
    with Proxy({"network": {"streamKeepAliveMs": 20}}) as proxy:
        yield proxy


def streamed(rig, request, reply):
    rig.provider.rules.needs_key = False
    rig.queue(reply)
    return httpx2.stream("POST", rig.url + request.path, headers=request.headers, content=request.body, trust_env=False)


@pytest.mark.parametrize(("protocol", "unseen_events"), [("responses", 1), ("gemini", 1), ("chat", 0)])
def test_the_client_gets_signs_of_life_before_the_first_event_that_it_may_see(rig_for, proxy, protocol, unseen_events):
    rig, gate = rig_for(protocol, proxy), threading.Event()
    looking = Reply(calls=[Call("acp_status")], gate=gate, gate_after=unseen_events)
    with streamed(rig, next_request(rig), looking) as answer:
        pieces = answer.iter_bytes()
        assert (answer.status_code, bool(next(pieces))) == (200, True)
        gate.set()
        assert b"bash" in b"".join(pieces)


def test_a_failure_that_follows_an_error_event_reaches_the_client_too(rig_for, proxy, monkeypatch):
    error = {"code": "rate_limit_exceeded", "message": "Please try again in 20s."}
    events = [
        typed("response.created", response={"id": "resp_1", "output": []}),
        typed("error", error=error),
        typed("response.failed", response={"id": "resp_1", "status": "failed", "error": error}),
    ]
    rig, gate = rig_for("responses", proxy), threading.Event()
    request = next_request(rig)
    monkeypatch.setattr(responses.Responses, "events", lambda *_: events)
    threading.Timer(0.3, gate.set).start()
    with streamed(rig, request, Reply("Never said.", gate=gate, gate_after=2)) as answer:
        assert b"response.failed" in answer.read()
