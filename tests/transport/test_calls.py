"""A call and its reply cross the proxy intact, by every way in."""

import gzip
import http.client
import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.proxy import wait_for
from tests.transport.conftest import MODEL_HOST, tunnel

both_kinds = pytest.mark.parametrize("path", ["/v1/messages", "/api/other"])


@both_kinds
def test_path_query_headers_and_body_arrive_as_sent(way, path):
    body = gzip.compress(random.Random(1).randbytes(3_000_000))
    headers = {"X-Api-Key": "k", "Content-Encoding": "gzip", "Proxy-Authorization": "Basic eDp5"}
    path = f"/a%2Fb/../c{path}?beta=true&q=a%20b+c%7e&&x=[1]"

    assert way.ask(path, body, headers).read() == b'{"ok":true}'

    seen = way.origin.seen[-1]
    assert (seen.path, seen.body) == (path, body)
    assert seen.headers["Host"] in (MODEL_HOST, f"127.0.0.1:{way.origin.port}")
    assert {name.lower() for name in seen.headers} == {
        *("host", "accept-encoding", "content-length", "x-api-key", "content-encoding")
    }


def test_only_model_calls_are_counted_as_such(way, proxy):
    before = proxy.get("stats")["modelCalls"]
    way.ask("/v1/messages").read()
    way.ask("/v1/models?key=marker", None, method="GET").read()

    stats = proxy.get("stats")
    assert stats["modelCalls"] == before + 1
    assert any(path.endswith("/v1/models") for path in stats["unrecognizedPaths"])
    assert "marker" not in json.dumps(stats) + proxy.log.read_text()


def test_a_chunked_body_that_waits_to_be_asked_for_arrives_whole(way):
    way.ask("/v1/messages", iter([b"one ", b"two"]), {"Expect": "100-continue"}).read()
    assert way.origin.seen[-1].body == b"one two"


def test_connections_are_kept_and_cookies_are_not(way):
    for _ in range(40):
        way.ask("/v1/messages").read()
    assert len({seen.peer for seen in way.origin.seen[-40:]}) < 40
    assert "Cookie" not in way.origin.seen[-1].headers


def test_model_calls_and_other_requests_share_a_connection(way):
    for path in ["/api/other", "/v1/messages"] * 3:
        assert way.ask(path).read() == b'{"ok":true}'
        assert way.origin.seen[-1].path == path


@both_kinds
def test_each_event_arrives_before_the_next_is_sent(way, path):
    reply = way.ask(f"{path}?do=stream")
    assert reply.read(9) == b"data: 1\n\n"
    way.origin.go_on.release()
    assert reply.read() == b"data: 2\n\n"


def test_an_error_keeps_its_status_body_and_retry_header(way):
    reply = way.ask("/v1/messages?do=busy")
    assert (reply.status, reply.headers["Retry-After"], json.load(reply)) == (429, "7", {"error": "slow down"})


def test_a_redirect_is_left_to_the_client(way):
    reply = way.ask("/v1/messages?do=moved")
    assert (reply.status, reply.headers["Location"]) == (307, "/elsewhere")


def test_a_compressed_reply_has_headers_that_match_its_bytes(way):
    reply = way.ask("/v1/messages?do=gzip", headers={"Accept-Encoding": "gzip, sdch;q=0.5"})
    assert (reply.read(), reply.headers["Content-Encoding"]) == (b'{"ok":true}', None)
    assert way.origin.seen[-1].headers["Accept-Encoding"] == "gzip"


def test_a_cut_stream_is_cut_for_the_client_too(way):
    reply = way.ask("/v1/messages?do=cut")
    with pytest.raises(http.client.IncompleteRead) as cut:
        reply.read()
    assert cut.value.partial == b"data: 1\n\n"


def test_hanging_up_closes_the_upstream_request(way, proxy):
    seen, hung_up = len(way.origin.seen), len(way.origin.hung_up)
    way.send("/v1/messages?do=silence")
    wait_for(lambda: len(way.origin.seen) > seen)
    way.connection.close()
    wait_for(lambda: len(way.origin.hung_up) > hung_up)
    assert proxy.get("stats")["inFlight"] == 0


def test_a_websocket_on_a_model_path_is_declined_at_once(way, proxy):
    before = len(way.origin.seen), proxy.get("stats")["declinedWebSockets"]
    reply = way.ask("/v1/responses", None, {"Connection": "Upgrade", "Upgrade": "websocket"}, "GET")
    assert reply.status == 426
    assert (len(way.origin.seen), proxy.get("stats")["declinedWebSockets"] - 1) == before


def test_an_oversized_body_is_refused_before_it_is_sent(way):
    reply = way.ask("/v1/messages", b"{", {"Content-Length": str(600 * 2**20)})
    assert reply.status == 413
    assert "512 MB" in json.load(reply)["error"]["message"]


def test_many_streams_run_at_once(proxy, far_end):
    def first_event(_):
        connection = tunnel(proxy.port, MODEL_HOST, 443, proxy.ca)
        connection.request("POST", "/v1/messages?do=stream", b"")
        reply = connection.getresponse()
        assert reply.read(9) == b"data: 1\n\n"
        return connection, reply

    with ThreadPoolExecutor(32) as pool:
        streams = list(pool.map(first_event, range(32)))
    far_end.secure.go_on.release(32)
    assert [reply.read() for _, reply in streams] == [b"data: 2\n\n"] * 32
