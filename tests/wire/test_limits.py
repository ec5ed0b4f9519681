"""Past a limit there is a clear refusal; and what we cannot read goes on as it came."""

import json
import subprocess
import sys
import zlib

import brotli
import pytest
import zstandard

from bili_addon.fold.nesting import MAX_DEPTH, depth_of
from bili_addon.transport.limits import MAX_BODY_BYTES
from bili_addon.wire import sse
from bili_addon.wire.base import TooDeep, Unreadable
from bili_addon.wire.encoding import TooLarge, decoded, encoded
from tests.mock import Provider, Reply
from tests.wire.samples import HEADERS, PATHS, conversation, history, read
from tests.wire.shapes import ENCODERS, HTTP

MB = 2**20
UNDER_A_CAP = """
import resource, sys
from bili_addon.wire.encoding import TooLarge, decoded
resource.setrlimit(resource.RLIMIT_DATA, (128 * 2**20,) * 2)
try:
    decoded(sys.stdin.buffer.read(), sys.argv[1], int(sys.argv[2]))
except TooLarge:
    print("refused")
"""


def bomb(encoding, size):
    """Blocks that each stand alone are repeated, since compressing so much would take seconds."""
    piece, count = bytes(MB), size // MB
    if encoding == "br":
        packer = brotli.Compressor(quality=1)
        return b"".join([*(packer.process(piece) for _ in range(count)), packer.finish()])
    if encoding == "deflate":
        packer = zlib.compressobj()
        first, next_ = (packer.compress(piece) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
        return first + next_ * (count - 1)
    return ENCODERS[encoding](piece) * count


@pytest.fixture
def post(eager_proxy):
    def send(protocol, content, **headers):
        url = f"{eager_proxy.url}/bili/{send.provider.url}{PATHS[protocol]}"
        return HTTP.post(url, content=content, headers=HEADERS | headers)

    with Provider(signatures=False) as send.provider:
        yield send


def nested(protocol, depth, place):
    """A request whose innermost value, in a call's arguments or outside the history, is at exactly this depth."""
    body = conversation(protocol, 1)
    body = {"request": body} if place == "envelope of Code Assist" else body
    holder = body if place == "settings" else history(body.get("request", body))[-1]
    if protocol == "anthropic" and place != "settings":
        holder = body["messages"][1]["content"][-1]["input"]
    holder["deep"] = inner = []
    for _ in range(20):
        inner.append(inner := [])
    for _ in range(depth - depth_of(body)):
        inner.append(inner := [])
    return body


@pytest.mark.parametrize("encoding", ENCODERS)
def test_a_bomb_is_refused_in_a_quarter_of_the_memory_that_the_limit_allows(encoding):
    command = [sys.executable, "-c", UNDER_A_CAP, encoding, str(MAX_BODY_BYTES)]
    done = subprocess.run(command, input=bomb(encoding, MAX_BODY_BYTES + MB), capture_output=True, check=False)
    assert (done.stdout.strip(), done.stderr) == (b"refused", b"")


def test_the_client_is_told_of_a_bomb_and_the_provider_is_not(post):
    reply = post("chat", zstandard.compress(bytes(MB)) * 10_000, **{"content-encoding": "zstd"})
    assert (reply.status_code, reply.json()["error"]["message"]) == (413, "bili: the request is larger than 512 MB")
    assert not post.provider.prompts + post.provider.rejections


@pytest.mark.parametrize("encoding", ENCODERS)
@pytest.mark.parametrize("size", [3 * MB, 33 * MB])
def test_the_limit_after_decompression_is_exact(encoding, size):
    body = b"0123456789abcdef" * (size // 16)
    packed = encoded(body, encoding)
    assert decoded(packed, encoding, size) == body
    with pytest.raises(TooLarge):
        decoded(packed, encoding, size - 1)


@pytest.mark.parametrize("encoding", [*ENCODERS, "compress"])
def test_a_body_that_is_not_in_its_encoding_is_unreadable(encoding):
    with pytest.raises(Unreadable):
        decoded(b"\xff\xff not compressed", encoding, MB)


@pytest.mark.parametrize(
    ("protocol", "place"),
    [*((name, "history") for name in PATHS), ("chat", "settings"), ("gemini", "envelope of Code Assist")],
)
def test_the_limit_on_depth_is_exact(protocol, place):
    assert len(read(protocol, nested(protocol, MAX_DEPTH, place)).history) == 2
    with pytest.raises(TooDeep, match="more than 256 levels"):
        read(protocol, nested(protocol, MAX_DEPTH + 1, place))


def test_the_deepest_request_is_served_and_a_deeper_one_is_refused(post):
    assert post("anthropic", json.dumps(nested("anthropic", MAX_DEPTH, "history"))).status_code == 200
    for body in (json.dumps(nested("anthropic", MAX_DEPTH + 1, "history")), '{"messages":' + "[" * 10**6):
        reply = post("anthropic", body)
        assert reply.status_code == 400
        assert "JSON is nested" in reply.json()["error"]["message"]
    assert len(post.provider.prompts + post.provider.rejections) == 1


@pytest.mark.parametrize("ending", [b"", b"\n\n"], ids=["endless", "ended"])
def test_an_event_over_the_limit_is_refused(ending):
    decoder = sse.Decoder()
    for _ in range(sse.MAX_EVENT_BYTES // MB):
        assert decoder.feed(b"x" * MB) == []
    with pytest.raises(sse.EventTooLarge, match="64 MB"):
        decoder.feed(b"x" + ending)


def test_a_body_that_cannot_be_parsed_goes_upstream_byte_for_byte(post, protocol):
    whole = json.dumps(conversation(protocol, 1)).encode()
    bodies = [
        whole[:-1],
        whole[: len(whole) // 2],
        whole.replace(b"task", b"\xff"),
        b"[]",
        b'{"messages":[7],"input":[7]}',
    ]
    for body in bodies:
        assert post(protocol, body).status_code == 400
    assert [rejection.raw for rejection in post.provider.rejections] == bodies


def test_an_unstreamed_reply_over_the_limit_is_refused(post):
    post.provider.model = lambda prompt: Reply("x" * (sse.MAX_EVENT_BYTES + 1))
    reply = post("chat", json.dumps(conversation("chat", 1) | {"stream": False, "stream_options": None}))
    assert (reply.status_code, "larger than 64 MB" in reply.text) == (502, True)


def test_the_stream_of_a_request_that_we_left_alone_ends_as_its_server_ended_it(post):
    post.provider.model = lambda prompt: Reply("Hello there.", cut_after=2)
    body = {"model": "any", "stream": True, "messages": [{"role": "user", "content": "Hello."}]}
    reply = post("chat", json.dumps(body))
    assert (reply.text.count("data:"), "error" in reply.text) == (2, False)
